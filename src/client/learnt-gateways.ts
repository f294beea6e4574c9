/**
 * Gateways that a client was not told of, as masters were added or replaced since. They are kept on
 * disk for its next run, by when those that it was told of may be dead.
 */
import { createHash } from "node:crypto";
import { mkdir, readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { replaceFile } from "../runtime/files.ts";
import { type Endpoint, xdgDir } from "./locate.ts";

function pathFor({ urls, ca }: Endpoint): string {
  const name = createHash("sha256").update(`${urls} ${ca}`).digest("hex").slice(0, 32);
  return join(xdgDir(process.env, "XDG_CACHE_HOME", ".cache"), "allot", "gateways", name);
}

/** A list as in the header `allot-gateways`, or an empty one. */
export function recallGateways(endpoint: Endpoint): Promise<string> {
  return readFile(pathFor(endpoint), "utf8").catch(() => "");
}

/** A home that is missing or read-only costs only the knowledge. */
export async function keepGateways(endpoint: Endpoint, list: string): Promise<void> {
  if ((await recallGateways(endpoint)) === list) return;
  const path = pathFor(endpoint);
  await mkdir(dirname(path), { recursive: true, mode: 0o700 })
    .then(() => replaceFile(path, list, { sync: "nothing" }))
    .catch(() => {});
}
