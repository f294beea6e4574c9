/**
 * A folder for a machine that takes a dead master's place and names. Its NATS server starts empty,
 * and so has forgotten what the dead one promised. That is safe only if both others hold it all.
 */
import { messageOf, silentLogger } from "../../runtime/log.ts";
import { listStreams } from "../../runtime/nats/copy.ts";
import { readMasterList, writeMasterList } from "../../runtime/nats/masters.ts";
import { ServiceError } from "../settings/options.ts";
import { requireCluster } from "../state/folder.ts";
import { withLock } from "../state/processes.ts";
import { connectSystem } from "../trust/system.ts";
import { readConfiguration } from "./configuration.ts";
import { noteMasters } from "./known.ts";
import { checkNewHosts, type Machine, requireHead, writeMachine } from "./machines.ts";
import { ELECTIONS_MS, using } from "./move.ts";
import { readPlan } from "./plan.ts";
import { connectOwner, holdingsOf, patiently } from "./servers.ts";

export interface Replacement {
  readonly state: "prepared";
  readonly machines: readonly Machine[];
  readonly urls: readonly string[];
}

/** `dead` is a machine, or its master's name. By default the new machine has the same address. */
export function replaceMaster(dir: string, dead: string, host?: string): Promise<Replacement> {
  requireHead(dir);
  return withLock(dir, "operation", async () => {
    const { access } = requireHead(dir);
    if (access.servers.length === 1 || readPlan(dir)) {
      throw new ServiceError(
        "usage",
        readPlan(dir)
          ? 'The cluster has not finished growing. Run "allot grow --host …" on the head again.'
          : "--replace: this cluster has one master. Restore its backup on the new machine.",
      );
    }
    const connect = () => connectOwner(dir, access.servers);
    const listed = await orFail(() => using(connect(), readMasterList));
    const before = listed ?? requireHead(dir).hosts;
    const at = placeOf(dir, before, dead, host);
    const heir = host ?? before[at] ?? "";
    const hosts = before.with(at, heir);
    checkNewHosts(hosts);
    await checkSurvivors(dir, access.servers, before, at);
    const configuration = readConfiguration(dir);
    const machine = await writeMachine(dir, { host: heir, hosts, configuration });
    await orFail(() => using(connect(), (cluster) => writeMasterList(cluster, hosts)));
    await noteMasters(dir, hosts);
    const urls = Object.values(requireCluster(dir).gateways);
    return { state: "prepared", machines: [machine], urls };
  });
}

/** A run that was cut off may have put the new machine in its place already. */
function placeOf(dir: string, hosts: readonly string[], dead: string, host?: string): number {
  const byName = hosts.findIndex((each, at) => dead === each || dead === `master-${at + 1}`);
  const at = byName === -1 ? hosts.indexOf(host ?? dead) : byName;
  if (at === -1) {
    const problem = `${dead} is no master's machine. Those are ${hosts.join(", ")}`;
    throw new ServiceError("usage", `--replace: ${problem}.`);
  }
  if (hosts[at] !== requireCluster(dir).host) return at;
  throw new ServiceError("usage", `--replace: ${hosts[at]} is this machine. Name the dead one.`);
}

function orFail<Result>(attempt: () => Promise<Result>): Promise<Result> {
  return patiently(ELECTIONS_MS, attempt).catch((error: unknown) => {
    if (error instanceof ServiceError) throw error;
    throw new ServiceError(
      "failed",
      `To replace a master, NATS must work on both other machines: ${messageOf(error)}. ` +
        'If two machines are gone for good, make a new cluster and "allot restore" a backup.',
    );
  });
}

async function checkSurvivors(
  dir: string,
  servers: readonly string[],
  hosts: readonly string[],
  at: number,
): Promise<void> {
  const dead = `nats-${at + 1}`;
  const answering = await orFail(() => using(connectSystem(dir, silentLogger), holdingsOf));
  if (answering.has(dead)) {
    throw new ServiceError(
      "usage",
      `--replace: the nats-server on ${hosts[at]} still runs. Stop that machine for good first.`,
    );
  }
  for (const account of ["bus", "blobs"] as const) {
    await orFail(async () => {
      for (const { config, cluster } of await using(
        connectOwner(dir, servers, account),
        listStreams,
      )) {
        const followers = (cluster?.replicas ?? []).filter(({ current }) => current);
        const whole = [cluster?.leader, ...followers.map(({ name }) => name)];
        if (whole.filter((name) => name && name !== dead).length === 2) continue;
        throw new Error(`one of them is behind in ${config.name}`);
      }
    });
  }
}
