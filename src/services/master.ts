import { userInfo } from "node:os";
import { createMaster } from "../actors/master/master.ts";
import { ownerAuthenticator } from "../gateway/auth.ts";
import { type Gateway, startGateway } from "../gateway/gateway.ts";
import { startImageCollector } from "../images/collect.ts";
import { type Logger, messageOf } from "../runtime/log.ts";
import type { Blobs, Bus, Journal, Lease } from "../runtime/ports.ts";
import { runActor } from "../runtime/shell.ts";
import { startCheckpointCollector } from "./checkpoint-collector.ts";
import { newInstance, readToken, requireCluster, updateCluster } from "./folder.ts";
import { type Scheduling, ServiceError } from "./options.ts";
import { type Part, partOf } from "./part.ts";
import { LOOPBACK, masterSettings } from "./settings.ts";

export interface MasterSetup {
  readonly dir: string;
  readonly name: string;
  readonly scheduling: Scheduling;
  readonly port: number;
  readonly bus: Bus;
  readonly blobs: Blobs;
  readonly journal: Journal;
  readonly lease: Lease;
  readonly log: Logger;
}

/** A container may run as a user id that has no name. */
function ownerName(): string {
  try {
    return userInfo().username;
  } catch {
    return String(process.getuid?.());
  }
}

/** Port 0 prefers the port of last time, which clients may still hold. */
async function listen(
  setup: MasterSetup,
  instance: string,
  mesosUrl: string | undefined,
): Promise<Gateway> {
  const { dir, name, bus, log } = setup;
  const cluster = requireCluster(dir);
  const start = (port: number): Promise<Gateway> =>
    startGateway({
      bus,
      blobs: setup.blobs,
      name,
      instance,
      host: LOOPBACK,
      port,
      log,
      authenticate: ownerAuthenticator(readToken(dir), ownerName()),
      describe: () => ({ bus: cluster.bus, ...(mesosUrl && { mesosUrl }) }),
    });
  const last = Number(URL.parse(cluster.gateways[name] ?? "")?.port ?? 0);
  try {
    return await (setup.port === 0 ? start(last).catch(() => start(0)) : start(setup.port));
  } catch (error) {
    throw cannotListen(setup.port, "--port", error);
  }
}

function cannotListen(port: number, flag: string, error: unknown): ServiceError {
  const isTaken = (error as NodeJS.ErrnoException).code === "EADDRINUSE";
  const problem = isTaken ? "another program has it" : messageOf(error);
  return new ServiceError(
    "failed",
    `cannot listen on port ${port}: ${problem}. Choose another with ${flag}.`,
  );
}

async function listenForMesos(setup: MasterSetup, instance: string): Promise<Gateway | undefined> {
  const {
    dir,
    name,
    bus,
    log,
    scheduling: { mesosPort: port, mesosNoAuth },
  } = setup;
  if (port === undefined) return undefined;
  const { startMesos } = await import("../gateway/mesos/server.ts");
  const user = ownerName();
  const authenticate = mesosNoAuth
    ? { user, admin: true }
    : ownerAuthenticator(readToken(dir), user);
  return startMesos({ bus, name, instance, host: LOOPBACK, port, authenticate, log }).catch(
    (error) => {
      throw cannotListen(port, "--mesos-port", error);
    },
  );
}

/** The gateway, and the Mesos API if it is asked for. */
async function listenForAll(setup: MasterSetup, instance: string): Promise<Gateway> {
  const mesos = await listenForMesos(setup, instance);
  try {
    const { url, close } = await listen(setup, instance, mesos?.url);
    return { url, close: async () => void (await Promise.all([close(), mesos?.close()])) };
  } catch (error) {
    await mesos?.close();
    throw error;
  }
}

/** A master and its gateway, whose URL it notes in the folder. */
export async function startMaster(setup: MasterSetup): Promise<Part & { url: string }> {
  const { dir, name, bus, journal, lease, log } = setup;
  const instance = newInstance();
  const gateway = await listenForAll(setup, instance);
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
  const master = createMaster({ ...masterSettings(setup.scheduling), name, instance });
  const { blobs } = setup;
  const collectors = [
    startCheckpointCollector(bus, blobs, log),
    startImageCollector({ bus, blobs, instance, log }),
  ];
  const release = (): Promise<void> => {
    for (const stop of collectors) stop();
    return gateway.close();
  };
  return { ...partOf(runActor(master, { bus, journal, lease, log }), release), url };
}
