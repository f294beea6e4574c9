/**
 * Some releases of nats-server send the trace of a message to whichever subject its sender names,
 * whatever that sender's permissions. An agent could so write to a journal, or purge it, and nothing
 * in the server's configuration turns that off. So no machine is let onto such a bus.
 */
import { HttpError } from "../../gateway/http/errors.ts";
import type { Joining } from "../../protocol/joining.ts";
import { silentLogger } from "../../runtime/log.ts";
import { ServiceError } from "../settings/options.ts";
import { connectAs } from "./connecting.ts";
import { credentialsOf } from "./credentials.ts";

/** For each release line that has the fault, its first release without. */
const MENDED_IN = new Map([
  ["2.11", 15],
  ["2.12", 6],
]);
/** A server may be replaced while a master runs. */
const RECHECK_MS = 10_000;

export function tracingProblem(version: string): string | undefined {
  const [, line = "", patch] = /^(\d+\.\d+)\.(\d+)/.exec(version) ?? [];
  const mended = MENDED_IN.get(line) ?? 0;
  if (!(Number(patch) < mended)) return undefined;
  return (
    `nats-server ${version} lets any agent erase the cluster's journals, as its message tracing ` +
    `skips permissions. Upgrade it to ${line}.${mended} or later`
  );
}

/** Of each server that answers, as an agent may connect to any. */
async function findProblem(dir: string): Promise<string | undefined> {
  const credentials = credentialsOf(dir, { kind: "master" });
  const ask = async (server: string): Promise<string | undefined> => {
    const only = { ...credentials, servers: [server] };
    const connection = await connectAs(only, "bus", "allot check", silentLogger);
    const problem = tracingProblem(connection.info?.version ?? "");
    await connection.close();
    return problem && `${problem}, at ${server}.`;
  };
  const problems = credentials.servers.map((server) => ask(server).catch(() => undefined));
  return (await Promise.all(problems)).find((problem) => problem !== undefined);
}

export async function requireSafeServers(dir: string): Promise<void> {
  const problem = await findProblem(dir);
  if (problem !== undefined) throw new ServiceError("failed", problem);
}

/** Issues and renews no credentials while a server has the fault. */
export function onSafeServers(dir: string, joining: Joining): Joining {
  let last: { problem: Promise<string | undefined>; atMs: number } | undefined;
  return {
    ...joining,
    async admit(...args) {
      if (last === undefined || performance.now() > last.atMs + RECHECK_MS)
        last = { problem: findProblem(dir), atMs: performance.now() };
      const problem = await last.problem;
      if (problem !== undefined) throw new HttpError("conflict", problem);
      return joining.admit(...args);
    },
  };
}
