/** Each service as a process of its own. A process loads only the actor that it runs. */
import { join } from "node:path";
import type { Logger } from "../runtime/log.ts";
import { replicasFor } from "../runtime/nats-connection.ts";
import type { Journal } from "../runtime/ports.ts";
import { type JoinedBus, joinBus } from "./bus.ts";
import type { ExecutorOrder } from "./executor.ts";
import {
  type AgentFile,
  agentFolder,
  type BusAccess,
  readAgentFile,
  readBusAccess,
  requireCluster,
  writeAgentFile,
} from "./folder.ts";
import { launch, serviceCommand, serviceEnvironment } from "./launch.ts";
import type { Scheduling } from "./options.ts";
import { type Part, partOf } from "./part.ts";
import { claim, register, type Service, unregister } from "./processes.ts";

export interface Seat {
  readonly dir: string;
  readonly name: string;
  readonly log: Logger;
  /** Where it is not the folder's. */
  readonly access?: BusAccess | undefined;
}

/** Takes the service's name and joins the bus, and gives both up when the part ends. */
async function seated(
  kind: Service["kind"],
  { dir, name, log, access }: Seat,
  start: (joined: JoinedBus) => Promise<Part>,
): Promise<Part> {
  // The entry stays until the process has gone, as `down` waits for just that.
  if (kind === "executor") register(dir, kind, name, process.pid);
  else await claim(dir, kind, name);
  const joined = await joinBus(dir, `allot ${kind} ${name}`, log, access);
  try {
    return partOf(await start(joined), joined.close);
  } catch (error) {
    await joined.close();
    throw error;
  }
}

async function journalOn({ connection }: JoinedBus, seat: Seat, name: string): Promise<Journal> {
  const { natsJournal } = await import("../runtime/nats-journal.ts");
  const isLocal = requireCluster(seat.dir).ownsNats && !seat.access;
  const storeDir = isLocal ? join(seat.dir, "nats") : undefined;
  return natsJournal(connection, name, { replicas: replicasFor(connection), storeDir });
}

export function masterOverNats(seat: Seat, scheduling: Scheduling, port: number): Promise<Part> {
  return seated("master", seat, async (joined) => {
    const { bus, blobs, connection } = joined;
    const { natsLease } = await import("../runtime/nats-lease.ts");
    const { startMaster } = await import("./master.ts");
    const journal = await journalOn(joined, seat, "registry");
    const lease = natsLease(connection, { replicas: replicasFor(connection) });
    return startMaster({ ...seat, scheduling, port, bus, blobs, journal, lease });
  });
}

/** The seat's name starts with its framework's. */
export function frameworkOverNats(seat: Seat): Promise<Part> {
  const framework = seat.name.startsWith("apps") ? "apps" : "batch";
  return seated("framework", seat, async (joined) => {
    const { startFramework } = await import("./framework.ts");
    const journal = await journalOn(joined, seat, framework);
    return startFramework(framework, { bus: joined.bus, journal, log: seat.log });
  });
}

export function agentOverNats(seat: Seat, options: AgentFile): Promise<Part> {
  const { dir, name, log } = seat;
  return seated("agent", { ...seat, access: options.bus }, async ({ bus, blobs }) => {
    const { startAgent } = await import("./agent.ts");
    const { detectFeatures } = await import("../host/container/features.ts");
    const features = await detectFeatures();
    writeAgentFile(dir, name, options);
    let executor: Service | undefined;
    const startExecutor = ({ agentId, generation }: ExecutorOrder): Service => {
      if (executor) unregister(dir, executor);
      const command = [...serviceCommand(dir, "executor", name), agentId, String(generation)];
      const env = serviceEnvironment(options.bus ?? readBusAccess(dir));
      const launched = launch(dir, { kind: "executor", name }, env, command);
      launched.release();
      executor = launched.service;
      return executor;
    };
    return startAgent({ dir, name, options, features, bus, blobs, log, startExecutor });
  });
}

export function executorOverNats(seat: Seat, agentId: string, generation: number): Promise<Part> {
  const { dir, name, log } = seat;
  const { bus: access, host, imageCacheBytes: cacheBytes } = readAgentFile(dir, name);
  return seated("executor", { ...seat, access }, async ({ bus, blobs, connection }) => {
    const { startExecutor } = await import("./executor.ts");
    const { killLeftovers } = await import("./leftovers.ts");
    const agentDir = agentFolder(dir, name);
    const ports = { bus, blobs, log, host, towards: host ?? connection.getServer(), cacheBytes };
    const executor = startExecutor({ agentDir, agentId, generation }, ports);
    return partOf(executor, () => void killLeftovers(agentDir));
  });
}
