/** One service in this process. Each logs JSON to stderr, handles signals, and throws ServiceError. */
import { hostname } from "node:os";
import { resolve } from "node:path";
import { createLogger, type Logger, messageOf } from "../../runtime/log.ts";
import { readPlan } from "../growth/plan.ts";
import { findNatsServer, parseNatsUrls } from "../local/nats-server.ts";
import { liftStoreLimit } from "../local/nats-store.ts";
import { Startup } from "../local/startup.ts";
import { checkName, checkSize, numbered, schedulerNames } from "../settings/apply.ts";
import {
  type AgentOptions,
  type FrameworkOptions,
  type MasterOptions,
  ServiceError,
} from "../settings/options.ts";
import {
  type BusAccess,
  DEFAULT_SETTINGS,
  prepareFolder,
  readBusAccess,
  readCluster,
  requireCluster,
  updateCluster,
  writeBusAccess,
} from "../state/folder.ts";
import { register, runningServices, type Service, withLock } from "../state/processes.ts";
import type { RunningService } from "../wiring/running-service.ts";
import {
  agentOverNats,
  frameworkOverNats,
  masterOverNats,
  type ServiceContext,
} from "./over-nats.ts";
import { serve } from "./serve.ts";

export async function runMaster(dir: string, options: MasterOptions): Promise<void> {
  const stored = readCluster(resolve(dir))?.settings ?? DEFAULT_SETTINGS;
  // Before anything is started.
  (await import("../wiring/exposure.ts")).exposureOf(dir, { ...stored, ...options });
  const names = (count: number): string[] => numbered("master", count);
  await run(dir, "master", options.name ?? names, options, (context) => {
    const freePorts = { port: 0, mesosPort: stored.mesosPort && 0 };
    const own = context.name === "master-1" ? stored : { ...stored, ...freePorts };
    return masterOverNats(context, { ...own, ...options });
  });
}

export async function runFramework(dir: string, options: FrameworkOptions): Promise<void> {
  await run(dir, "framework", schedulerNames, options, frameworkOverNats);
}

export async function runAgent(dir: string, options: AgentOptions): Promise<void> {
  const { name = hostname(), nats, ...machine } = options;
  checkSize(options);
  if (options.joinFile !== undefined) {
    if (nats !== undefined)
      throw new ServiceError("usage", "--join-file and --nats exclude each other.");
    (await import("../trust/membership.ts")).readJoinFile(options.joinFile);
  }
  // Only a lane needs the GPUs to be counted, which may take seconds.
  const survey = machine.lanes && (await import("../../host/gpus/nvidia-smi.ts")).surveyGpus();
  (await import("../wiring/agent.ts")).resourcesOf(machine, await survey);
  await (await import("../../host/isolation/obtain-cgroup.ts")).obtainCgroup();
  try {
    await run(dir, "agent", name, options, (context) =>
      agentOverNats(context, { ...machine, bus: context.access }),
    );
  } catch (error) {
    // A supervisor starts again what has failed, and a removed agent would then rejoin.
    if (messageOf(error) !== (await import("../../protocol/messages.ts")).DISMISSAL) throw error;
  }
}

/** `naming` is a name, or gives the first so many names, of which the first free one is taken. */
async function run(
  folder: string,
  kind: Service["kind"],
  naming: string | ((count: number) => string[]),
  { nats, joinFile }: AgentOptions,
  start: (context: ServiceContext) => Promise<RunningService>,
): Promise<void> {
  if (typeof naming === "string") checkName(naming);
  const dir = resolve(folder);
  const log = createLogger(kind);
  const startNamed = async (signalled: AbortSignal): Promise<RunningService> => {
    if (joinFile !== undefined) prepareFolder(dir);
    const access = joinFile === undefined ? await findBus(dir, kind, nats, log) : undefined;
    if (joinFile === undefined && readPlan(dir)) {
      await (await import("../growth/known.ts")).untilStateHasCome(dir, log, signalled);
    }
    const name = typeof naming === "string" ? naming : await takeFreeName(dir, kind, naming);
    return start({ dir, name, access, signalled, log: log.child({ [kind]: name }) });
  };
  await serve(dir, startNamed, log);
}

function takeFreeName(
  dir: string,
  kind: Service["kind"],
  names: (count: number) => string[],
): Promise<string> {
  return withLock(dir, "files", () => {
    const taken = runningServices(dir).flatMap((other) => (other.kind === kind ? other.name : []));
    const name = names(taken.length + 1).find((candidate) => !taken.includes(candidate)) ?? kind;
    return register(dir, kind, name, process.pid).name;
  });
}

/**
 * Makes sure that there is a bus to join, and returns the way to it if it is not the folder's. A
 * folder's own nats-server is started in the background if need be, and stays until `allot down`.
 */
async function findBus(
  dir: string,
  kind: Service["kind"],
  nats: string | undefined,
  log: Logger,
): Promise<BusAccess | undefined> {
  const stored = kind === "master" || nats !== undefined ? readCluster(dir) : requireCluster(dir);
  if (stored?.bus === "embedded") {
    throw new ServiceError(
      "usage",
      `The cluster in ${dir} is embedded: one process, which no other ${kind} can join. ` +
        "For several, create a cluster with nats-server on PATH.",
    );
  }
  const access = nats === undefined ? undefined : parseNatsUrls(nats, readBusAccess(dir));
  // Takes a password in the URL off the list of processes.
  if (nats?.includes("@")) process.title = `allot ${kind} start`;
  if (!stored && !access && !findNatsServer()) {
    throw new ServiceError(
      "failed",
      "There is no nats-server on PATH. Install it, or give --nats.",
    );
  }
  // The nats-server of a folder from `init` is a service of its own.
  if (stored?.host !== undefined) {
    if (kind === "master") liftStoreLimit(dir);
    return access;
  }
  prepareFolder(dir);
  await withLock(dir, "operation", async () => {
    const { ownsNats } = await updateCluster(dir, (now) => {
      if (!now && access) writeBusAccess(dir, access);
      return now ?? { bus: "nats", ownsNats: !access, gateways: {}, settings: DEFAULT_SETTINGS };
    });
    if (access || !ownsNats) return;
    const startup = new Startup(dir);
    await startup.nats();
    startup.release();
    for (const { pid } of startup.started) {
      log.info({ natsPid: pid }, 'started nats-server, which runs until "allot down"');
    }
  });
  return access;
}
