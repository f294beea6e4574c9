import { createMaster } from "../../actors/master/master.ts";
import { MASTER_DEFAULTS, type MasterSettings } from "../../actors/settings.ts";
import { openKeyring } from "../../gateway/access/keyring.ts";
import type { Limits } from "../../gateway/access/limits.ts";
import { type Gateway, startGateway } from "../../gateway/gateway.ts";
import type { Rotator } from "../../gateway/rotator.ts";
import { ownUser } from "../../host/launch/users.ts";
import { startImageCollector } from "../../images/collect.ts";
import { codeOf } from "../../protocol/errors.ts";
import type { Joining } from "../../protocol/joining.ts";
import { lackOf, roomOf } from "../../runtime/disk-room.ts";
import { type Logger, messageOf } from "../../runtime/log.ts";
import type { NatsConnection } from "../../runtime/nats/connection.ts";
import type { Blobs, Bus, Journal, Lease } from "../../runtime/ports.ts";
import { runActor } from "../../runtime/shell/shell.ts";
import { type MasterOptions, ServiceError } from "../settings/options.ts";
import { newInstance, readToken, requireCluster, updateCluster } from "../state/folder.ts";
import { keepReserve, makeRoom, withReserve } from "../state/reserve.ts";
import { startCheckpointCollector } from "./checkpoint-collector.ts";
import { type Exposure, exposureOf, watchExpiry } from "./exposure.ts";
import { serveGateways } from "./gateways.ts";
import { startNotifier } from "./notifier.ts";
import { startOutputCollector } from "./output-collector.ts";
import { type RunningService, serviceOf } from "./running-service.ts";
import { serveTunnels } from "./tunnel.ts";
import { answerRollCalls, deploymentOf } from "./vitals.ts";

interface MasterSetup {
  readonly dir: string;
  readonly name: string;
  readonly options: MasterOptions;
  readonly joining?: Joining | undefined;
  readonly rotator?: Rotator | undefined;
  readonly bus: Bus;
  /** Missing in an embedded cluster. */
  readonly connection?: NatsConnection;
  readonly blobs: Blobs;
  readonly journal: Journal;
  readonly lease: Lease;
  readonly log: Logger;
}

function masterSettings(options: MasterOptions): MasterSettings {
  const given = Object.entries(options).filter(
    ([key, value]) => value !== undefined && key in MASTER_DEFAULTS,
  );
  return { ...MASTER_DEFAULTS, ...Object.fromEntries(given) };
}

function limitsOf(options: MasterOptions): Partial<Limits> {
  const { maxRequestsPerSecond: requestsPerSecond, maxRequestsAtOnce: requestsAtOnce } = options;
  return {
    requestsPerSecond,
    requestsAtOnce,
    streams: options.maxStreams,
    frameworks: options.maxFrameworks,
  };
}

/** What both APIs are started with. */
function commonOf(setup: MasterSetup, exposure: Exposure, instance: string) {
  const { dir, name, bus, lease, log } = setup;
  const owner = { token: readToken(dir), user: ownUser().name };
  const keyring = openKeyring({ bus, lease, name, instance, owner, log });
  const deployment = deploymentOf(dir, { name, instance }, exposure, setup.connection);
  const limits = limitsOf(setup.options);
  return { ...exposure, bus, name, instance, log, keyring, deployment, limits };
}
type Common = ReturnType<typeof commonOf>;

/** Port 0 prefers the port of last time, which clients may still hold. */
async function listen(setup: MasterSetup, common: Common, mesosUrl?: string): Promise<Gateway> {
  const { dir, name, blobs, joining, rotator } = setup;
  const { port: wanted = 0 } = setup.options;
  const cluster = requireCluster(dir);
  const canNotify = Boolean(setup.options.notifyCommand);
  const describe = () => ({ bus: cluster.bus, canNotify, ...(mesosUrl && { mesosUrl }) });
  const free = (): void => makeRoom(dir, cluster.bus === "nats");
  const store = {
    blobs,
    fileQuotaBytes: setup.options.fileQuotaBytes,
    isDiskLow: () => lackOf(roomOf(dir)) > 0,
  };
  const start = (port: number): Promise<Gateway> =>
    startGateway({ ...common, ...store, joining, rotator, port, describe, makeRoom: free });
  const last = Number(URL.parse(cluster.gateways[name] ?? "")?.port ?? 0);
  try {
    return await (wanted === 0 ? start(last).catch(() => start(0)) : start(wanted));
  } catch (error) {
    throw cannotListen(wanted, "--port", error);
  }
}

function cannotListen(port: number, flag: string, error: unknown): ServiceError {
  const code = codeOf(error);
  if (code === "EADDRNOTAVAIL" || code === "ENOTFOUND") {
    return new ServiceError(
      "usage",
      `--listen: not an address of this machine (${messageOf(error)}).`,
    );
  }
  const problem = code === "EADDRINUSE" ? "another program has it" : messageOf(error);
  return new ServiceError(
    "failed",
    `cannot listen on port ${port}: ${problem}. Choose another with ${flag}.`,
  );
}

async function listenForMesos(setup: MasterSetup, common: Common): Promise<Gateway | undefined> {
  const { mesosPort: port, mesosNoAuth } = setup.options;
  if (port === undefined) return undefined;
  const { startMesos } = await import("../../mesos/server.ts");
  const open = mesosNoAuth && { everyoneAs: { user: ownUser().name, admin: true } };
  return startMesos({ ...common, ...open, port }).catch((error) => {
    throw cannotListen(port, "--mesos-port", error);
  });
}

/** The gateway, and the Mesos API if it is asked for. */
async function listenForAll(setup: MasterSetup, common: Common): Promise<Gateway> {
  let mesos: Gateway | undefined;
  let gateway: Gateway | undefined;
  const close = async (): Promise<void> => {
    await Promise.all([gateway?.close(), mesos?.close()]);
    common.keyring.close();
  };
  try {
    mesos = await listenForMesos(setup, common);
    gateway = await listen(setup, common, mesos?.url);
    return { url: gateway.url, close };
  } catch (error) {
    await close();
    throw error;
  }
}

/** A master and its gateway, whose URL it notes in the folder. */
export async function startMaster(setup: MasterSetup): Promise<RunningService & { url: string }> {
  const { dir, name, bus, lease, log } = setup;
  const journal = withReserve(setup.journal, dir, "half");
  const instance = newInstance();
  const exposure = exposureOf(dir, setup.options);
  const common = commonOf(setup, exposure, instance);
  const gateway = await listenForAll(setup, common);
  const { url } = gateway;
  try {
    if (requireCluster(dir).gateways[name] !== url) {
      await updateCluster(dir, (cluster = requireCluster(dir)) => ({
        ...cluster,
        gateways: { ...cluster.gateways, [name]: url },
      }));
    }
  } catch (error) {
    await gateway.close();
    throw error;
  }
  log.info({ url }, "serving the API");
  const master = createMaster({ ...masterSettings(setup.options), name, instance });
  const { blobs } = setup;
  const chores = [
    watchExpiry(exposure, log),
    answerRollCalls(bus, "masters", common.deployment.own),
    serveTunnels(bus, master.address),
    serveGateways(bus, dir),
    startCheckpointCollector(bus, blobs, log),
    startOutputCollector(dir, blobs, log),
    keepReserve(dir, log),
    startImageCollector({ bus, blobs, instance, log }),
  ];
  const { notifyCommand } = setup.options;
  if (notifyCommand) chores.push(startNotifier(bus, notifyCommand, log));
  const release = (): Promise<void> => {
    for (const stop of chores) stop();
    return gateway.close();
  };
  return { ...serviceOf(runActor(master, { bus, journal, lease, log }), release), url };
}
