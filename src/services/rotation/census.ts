/** Which services are on the bus with an older key, by the servers' own lists of connections. */
import type { KeyRotation } from "../../api/rotation.ts";
import type { Logger } from "../../runtime/log.ts";
import type { KeyKind } from "../../statecharts/rotation.ts";
import { type Connected, parseConnectionName } from "../trust/connecting.ts";
import { askServer, askServers, connectSystem, serversOf } from "../trust/system.ts";

const PAGE = 4096;

export type Laggard = KeyRotation["behind"][number] & {
  /** Waiting will not help. */
  readonly isStuck: boolean;
};

interface Page {
  readonly total: number;
  readonly connections?: readonly { readonly name?: string }[] | null;
}

const PROBLEMS: Record<string, string> = {
  agent: "has not renewed its credentials: see its log",
  executor: "has no new credentials, which only its agent can fetch: start that agent",
};
const PROBLEMS_OF_OLD: Record<string, string> = {
  executor: "is of an older allot: upgrade its agent, and let its tasks end or drain it",
};

function laggardOf({ service, name, generations }: Connected): Laggard {
  const who = `${service === "framework" ? "scheduler" : service} ${name}`;
  const problem = generations
    ? (PROBLEMS[service] ?? "has not connected with the new key: see its log")
    : (PROBLEMS_OF_OLD[service] ?? "is of an older allot: upgrade it, and start it again");
  return { who, problem, isStuck: generations === undefined };
}

/** Throws if a server does not answer. */
export async function findLaggards(
  dir: string,
  kind: KeyKind,
  generation: number,
  log: Logger,
): Promise<Laggard[]> {
  const count = Object.values(serversOf(dir)).flat().length;
  const found = new Map<string, Laggard>();
  const system = await connectSystem(dir, log);
  const readList = async (server: string): Promise<void> => {
    for (let offset = 0, total = 1; offset < total; offset += PAGE) {
      const page = await askServer<Page>(system, server, "CONNZ", { offset, limit: PAGE });
      total = page.total;
      for (const { name = "" } of page.connections ?? []) {
        const connected = parseConnectionName(name);
        if (!connected || (connected.generations?.[kind] ?? 0) >= generation) continue;
        const laggard = laggardOf(connected);
        found.set(`${laggard.who} ${laggard.isStuck}`, laggard);
      }
    }
  };
  try {
    const servers = await askServers(system, "$SYS.REQ.SERVER.PING", "", count);
    if (servers.length < count) throw new Error(`only ${servers.length} of ${count} answer`);
    await Promise.all(servers.map(({ server }) => readList(server.id)));
  } finally {
    await system.close();
  }
  return [...found.values()].sort((a, b) => (a.who < b.who ? -1 : 1));
}
