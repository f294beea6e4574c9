import { isDigest } from "../protocol/digest.ts";
import type { OnTransfer } from "./transfers.ts";
import type { Transport } from "./transport.ts";

interface Sender {
  readonly send?: string | readonly string[];
  readonly components?: Readonly<Record<string, Sender>>;
}

/** The same job file, with digests in place of the paths that it sends. Most load no code for that. */
export async function withFilesSent(transport: Transport, job: object, tell?: OnTransfer) {
  const digests = new Map<string, string>();
  async function replace(part: Sender): Promise<Sender> {
    const send = [];
    for (const path of [part.send ?? []].flat()) {
      if (!isDigest(path) && !digests.has(path)) {
        digests.set(path, await (await import("./send.ts")).sendPath(transport, path, tell));
      }
      send.push(digests.get(path) ?? path);
    }
    return send.length > 0 ? { ...part, send } : part;
  }
  const top = await replace(job);
  const parts = Object.entries(top.components ?? {});
  if (!parts.some(([, part]) => part?.send)) return top;
  for (const entry of parts) entry[1] = await replace(entry[1]);
  return { ...top, components: Object.fromEntries(parts) };
}
