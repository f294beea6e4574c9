/** Each service as a process of its own. A process loads only the actor that it runs. */
import type { Logger } from "../../runtime/log.ts";
import type { Mark } from "../../runtime/mark.ts";
import type { Journal } from "../../runtime/ports.ts";
import { launch, serviceCommand, serviceEnvironment } from "../local/launch.ts";
import type { MasterOptions } from "../settings/options.ts";
import {
  type AgentFile,
  agentFolder,
  type BusAccess,
  markOf,
  readAgentFile,
  readBusAccess,
  readCluster,
  writeAgentFile,
} from "../state/folder.ts";
import { claim, register, type Service, unregister } from "../state/processes.ts";
import { makeRoom, withReserve } from "../state/reserve.ts";
import { agentCredentials, type Credentials, credentialsOf } from "../trust/credentials.ts";
import type { Renewals } from "../trust/renewals.ts";
import type { ExecutorOrder } from "../wiring/executor.ts";
import { closingGently, type RunningService, serviceOf } from "../wiring/running-service.ts";
import { type JoinedBus, joinBus } from "./bus.ts";

export interface ServiceContext {
  readonly dir: string;
  readonly name: string;
  readonly log: Logger;
  /** Where it is not the folder's. */
  readonly access?: BusAccess | undefined;
  /** Aborts when the process is told to stop. */
  readonly signalled: AbortSignal;
}

/** Joins the bus, and leaves it when the service ends. */
async function onBus(
  kind: Service["kind"],
  { dir, name, log, signalled }: ServiceContext,
  credentials: Credentials,
  start: (joined: JoinedBus) => Promise<RunningService>,
): Promise<RunningService> {
  // An address that a user has typed may be wrong, so it gets an answer at once.
  const patience = credentials.hasAccounts ? signalled : undefined;
  const joined = await joinBus(dir, `allot ${kind} ${name}`, { log, credentials, patience });
  try {
    return serviceOf(await start(joined), joined.close);
  } catch (error) {
    await joined.close();
    throw error;
  }
}

async function journalOn(
  { connection, storeOptions }: JoinedBus,
  name: string,
  mark?: Mark,
): Promise<Journal> {
  const { natsJournal } = await import("../../runtime/nats/journal.ts");
  return natsJournal(connection, name, storeOptions(), mark);
}

export async function masterOverNats(
  context: ServiceContext,
  options: MasterOptions,
): Promise<RunningService> {
  const { dir, access } = context;
  const { startMaster } = await import("../wiring/master.ts");
  const { natsLease } = await import("../../runtime/nats/lease.ts");
  const { keepKeys } = await import("../rotation/keeping.ts");
  const { onSafeServers, requireSafeServers } = await import("../trust/safe-servers.ts");
  await claim(dir, "master", context.name);
  const hasOwnKeys = !access && readBusAccess(dir)?.secret !== undefined;
  await (await import("../rotation/files.ts")).writeCertificates(dir);
  return onBus(
    "master",
    context,
    credentialsOf(dir, { kind: "master" }, access),
    async (joined) => {
      const { bus, blobs, connection } = joined;
      // A cluster on loopback may start on any server, as only a machine that joins gains by the fault.
      if (hasOwnKeys && readCluster(dir)?.host !== undefined) await requireSafeServers(dir);
      const journal = await journalOn(joined, "registry", markOf(dir, "registry"));
      const lease = natsLease(connection, joined.storeOptions());
      const ports = { connection, bus, blobs, journal, lease };
      if (hasOwnKeys && connection.info?.cluster) {
        void (await import("../growth/known.ts")).followMasters(dir, joined, context.log);
      }
      const keys = hasOwnKeys
        ? keepKeys({ ...context, bus, lease }, options.credentialLifetimeMs)
        : undefined;
      void connection.closed().then(keys?.close);
      const joining = keys?.joining && onSafeServers(dir, keys.joining);
      const rotator = keys?.rotator;
      return closingGently(await startMaster({ ...context, ...ports, options, joining, rotator }));
    },
  );
}

export async function frameworkOverNats(context: ServiceContext): Promise<RunningService> {
  const { dir, name, access, log } = context;

  await claim(dir, "framework", name);
  return onBus(
    "framework",
    context,
    credentialsOf(dir, { kind: "batch" }, access),
    async (joined) => {
      const { startFramework } = await import("../wiring/framework.ts");
      const { readNatsJournal } = await import("../../runtime/nats/journal.ts");
      const mark = markOf(dir, "batch");
      const batch = { ...withReserve(await journalOn(joined, "batch", mark), dir, "half"), mark };
      const read = () => readNatsJournal(joined.connection, "apps");
      const apps = { ...(await journalOn(joined, "apps")), read };
      const { obtainStoreKey, sharedKey } = await import("../trust/store-key.ts");
      const shared = access ?? (readBusAccess(dir) as BusAccess);
      const keyFor = (id?: string) => obtainStoreKey(dir, sharedKey(shared, joined), id);
      // A standby's folder has the key too, for an admin to copy.
      if (shared.secret !== undefined) await keyFor();
      return closingGently(
        startFramework({ dir, name, bus: joined.bus, log }, batch, apps, keyFor),
      );
    },
  );
}

export async function agentOverNats(
  context: ServiceContext,
  options: AgentFile,
): Promise<RunningService> {
  const { dir, name, log, signalled } = context;
  await claim(dir, "agent", name);
  const { joinFile } = options;
  if (joinFile === undefined) return admittedAgent(context, options);
  const { asMember, tokenIdIn } = await import("../trust/membership.ts");
  const member = { dir, agentDir: agentFolder(dir, name), joinFile, log };
  return asMember(member, signalled, (renewals) =>
    admittedAgent(context, options, tokenIdIn(joinFile), renewals),
  );
}

function admittedAgent(
  context: ServiceContext,
  options: AgentFile,
  token?: string,
  renewals?: Renewals,
): Promise<RunningService> {
  const { dir, name, log } = context;
  const credentials = agentCredentials(dir, agentFolder(dir, name), options);
  return onBus("agent", context, credentials, async ({ bus, connection }) => {
    renewals?.listen({ bus, connection });
    const { startAgent } = await import("../wiring/agent.ts");
    const { detectFeatures } = await import("../../host/container/features.ts");
    const { surveyGpus } = await import("../../host/gpus/nvidia-smi.ts");
    const [features, survey] = await Promise.all([detectFeatures(), surveyGpus()]);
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
    const id = credentials.agentId;
    return startAgent({ dir, name, id, token, options, features, survey, bus, log, startExecutor });
  });
}

export function executorOverNats(
  context: ServiceContext,
  agentId: string,
  generation: number,
): Promise<RunningService> {
  const { dir, name, log } = context;
  // Its file in `run/` stays until the process has gone, as `down` waits for just that.
  register(dir, "executor", name, process.pid);
  const options = readAgentFile(dir, name);
  const agentDir = agentFolder(dir, name);
  const credentials = agentCredentials(dir, agentDir, options);
  return onBus("executor", context, credentials, async ({ bus, connection }) => {
    const { startExecutor } = await import("../wiring/executor.ts");
    const { killLeftovers } = await import("../wiring/leftovers.ts");
    const towards = options.host ?? connection.getServer();
    const { throughTunnels } = await import("../wiring/tunnel.ts");
    const taskBus = throughTunnels(bus, agentId);
    const { joinPeers } = await import("../../host/peers/peer-bus.ts");
    const peers = await joinPeers(bus, towards, log);
    const ports = {
      dir,
      bus: peers ?? bus,
      taskBus,
      log,
      options,
      towards,
      tls: credentials.tls,
    };
    const permits = { checksIn: true, peer: peers?.self };
    const executor = startExecutor(
      { agentDir, agentId, generation },
      { ...ports, permits, makeRoom: () => makeRoom(dir, false) },
    );
    return serviceOf(executor, () => {
      killLeftovers(agentDir);
      return peers?.close();
    });
  });
}
