/** What a master's folder knows of the masters' machines, and how it keeps up with `allot grow`. */
import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { replaceFileSync } from "../../runtime/files.ts";
import { type Logger, messageOf, throttledWarning } from "../../runtime/log.ts";
import { readMasterList } from "../../runtime/nats/masters.ts";
import { type JoinedBus, joinBus } from "../process/bus.ts";
import { ServiceError } from "../settings/options.ts";
import {
  type BusAccess,
  readBusAccess,
  requireCluster,
  updateCluster,
  writeBusAccess,
} from "../state/folder.ts";
import { gatewaysOf, natsServersOf } from "../state/masters.ts";
import { withLock } from "../state/processes.ts";
import { askToRenew } from "../trust/renewals.ts";
import { hostOf } from "../trust/system.ts";
import { readConfiguration, withRoutes } from "./configuration.ts";
import { growthFolder, readPlan } from "./plan.ts";

const LOOK_MS = 2000;
const WAITING_LOOK_MS = 250;
/** Agents that are away miss a call, so it is repeated after 1, 2, 4… looks, up to this many. */
const LAST_CALL = 512;
const SPREAD_MS = 5000;

export interface Known {
  readonly hosts: readonly string[];
  readonly port: number;
  readonly natsPort: number;
  readonly access: BusAccess;
}

const portOf = (url: string): number => Number(new URL(url).port || 443);

export function knownIn(dir: string): Known {
  const access = readBusAccess(dir);
  const [server] = access?.servers ?? [];
  const [gateway] = Object.values(requireCluster(dir).gateways);
  if (!access || !server || !gateway) {
    throw new ServiceError("failed", `${dir} names no master: bus.json or cluster.json is empty.`);
  }
  const hosts = access.servers.map(hostOf);
  return { hosts, port: portOf(gateway), natsPort: portOf(server), access };
}

/** Tells whether that was news. bus.json goes last, so a change that is cut off is made again. */
export async function noteMasters(dir: string, hosts: readonly string[]): Promise<boolean> {
  const known = knownIn(dir);
  const servers = natsServersOf(hosts, known.natsPort);
  if (String(servers) === String(known.access.servers)) return false;
  await updateCluster(dir, (cluster = requireCluster(dir)) => {
    const gateways = Object.entries(gatewaysOf(hosts, known.port)).map(([name, url], at) => [
      name,
      (known.hosts[at] === hosts[at] && cluster.gateways[name]) || url,
    ]);
    const settings = { ...cluster.settings, masters: 1 };
    return { ...cluster, settings, gateways: Object.fromEntries(gateways) };
  });
  await withLock(dir, "files", () => {
    // The server need not read it now: a new machine calls the others.
    replaceFileSync(join(dir, "nats.conf"), withRoutes(readConfiguration(dir), hosts));
    writeBusAccess(dir, { ...knownIn(dir).access, servers });
  });
  return true;
}

/** A master's chore, for as long as its connection is open. It also tells the agents. */
export async function followMasters(dir: string, { bus, connection }: JoinedBus, log: Logger) {
  const warn = throttledWarning(log, "could not note the masters' machines");
  let looks = 0;
  const look = async (): Promise<void> => {
    // It fails in every election, of which the master has its own say.
    const hosts = await readMasterList(connection).catch(() => undefined);
    if (hosts === undefined) return;
    if (await noteMasters(dir, hosts)) {
      log.info({ hosts }, "the masters' machines have changed");
      looks = 0;
    }
    if (++looks > LAST_CALL || !Number.isInteger(Math.log2(looks))) return;
    askToRenew(bus, { spreadMs: SPREAD_MS, servers: knownIn(dir).access.servers });
  };
  while (!connection.isClosed()) {
    await look().catch((error: unknown) => warn({ problem: messageOf(error) }));
    await sleep(LOOK_MS, undefined, { ref: false });
  }
}

/**
 * On a new master's machine, NATS is empty until the head has copied its store. A service that
 * started before then would begin another cluster there.
 */
export async function untilStateHasCome(dir: string, log: Logger, signal: AbortSignal) {
  const head = readPlan(dir)?.hosts[0];
  if (head === undefined || head === requireCluster(dir).host) return;
  log.info({ head }, 'waiting for the cluster\'s state: run "allot grow" on the head again');
  const { connection, close } = await joinBus(dir, "allot grow", { log, patience: signal });
  try {
    while (!(await readMasterList(connection).catch(() => undefined))) {
      await sleep(WAITING_LOOK_MS, undefined, { signal });
    }
  } finally {
    await close();
  }
  rmSync(growthFolder(dir), { recursive: true, force: true });
}
