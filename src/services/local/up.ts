import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { JoinedBus } from "../process/bus.ts";
import {
  agentOptions,
  applyOptions,
  checkEmbedded,
  checkSize,
  numbered,
  schedulerNames,
} from "../settings/apply.ts";
import { ServiceError, type UpOptions, type UpResult } from "../settings/options.ts";
import {
  agentNames,
  type ClusterFile,
  DEFAULT_SETTINGS,
  prepareFolder,
  readBusAccess,
  readCluster,
  requireCluster,
  updateCluster,
  writeAgentFile,
  writeBusAccess,
} from "../state/folder.ts";
import {
  forgetDead,
  runningServices,
  toLocalProcess,
  waitForEnding,
  withLock,
} from "../state/processes.ts";
import { stopServices, undoStart } from "./down.ts";
import { findNatsServer, parseNatsUrls } from "./nats-server.ts";
import { Readiness } from "./readiness.ts";
import { Startup } from "./startup.ts";

/** What a failed first start takes away again. Logs stay, as they say what went wrong. */
const STATE =
  "cluster.json token store.key bus.json nats.conf nats journals marks blobs agents settings".split(
    " ",
  );

type BusChoice = Pick<ClusterFile, "bus" | "ownsNats">;

export async function up(dir: string, options: UpOptions): Promise<UpResult> {
  checkSize(options);
  if (options.embedded && options.nats !== undefined) {
    throw new ServiceError("usage", "--embedded and --nats exclude each other.");
  }
  prepareFolder(dir);
  return withLock(dir, "operation", () => upAlone(dir, options));
}

async function upAlone(dir: string, options: UpOptions): Promise<UpResult> {
  await waitForEnding(dir);
  forgetDead(dir);
  const notices: string[] = [];
  const before = runningServices(dir);
  const stored = readCluster(dir);
  const choice = stored ? keepBus(dir, stored, options) : chooseBus(options, notices);
  const settings = applyOptions(stored?.settings ?? DEFAULT_SETTINGS, options, before);
  if (choice.bus === "embedded") checkEmbedded(settings);
  if (stored?.host !== undefined && readBusAccess(dir)?.servers.length !== 1) {
    throw new ServiceError(
      "usage",
      `${dir} is one of several machines, and "allot up" runs a cluster on one. ` +
        'Start its services one by one, as with "allot master start".',
    );
  }
  if (settings.listen !== undefined)
    (await import("../wiring/exposure.ts")).exposureOf(dir, settings);
  for (const name of numbered("agent", stored?.settings.agents ?? 0).slice(settings.agents)) {
    if (!agentNames(dir).includes(name)) continue;
    notices.push(`${name} no longer starts. "allot agent remove ${name}" takes it off the list.`);
  }
  const restore = restorePoint(dir, stored);
  if (options.nats !== undefined) setExternalNats(dir, options.nats, before.length > 0);

  const startup = new Startup(dir);
  try {
    // One that was started by hand is forgotten once it has stopped, or `status` would miss it for ever.
    const masters = [
      ...numbered("master", settings.masters),
      ...before.flatMap(({ kind, name }) => (kind === "master" ? name : [])),
    ];
    const cluster = await updateCluster(dir, (now) => {
      const kept = Object.entries(now?.gateways ?? {}).filter(([name]) => masters.includes(name));
      return { ...now, ...choice, settings, gateways: Object.fromEntries(kept) };
    });
    if (cluster.bus === "embedded") {
      startup.start("embedded", ["embedded"]);
      await startup.ready();
    } else {
      await startOverNats(dir, cluster, startup);
    }
  } catch (error) {
    await undoStart(dir, startup.started, before);
    await restore();
    throw error;
  } finally {
    startup.release();
  }
  const processes = runningServices(dir);
  const isNew = ({ pid }: { pid: number }): boolean => !before.some((old) => old.pid === pid);
  return {
    bus: choice.bus,
    url: requireCluster(dir).gateways["master-1"] ?? "",
    started: processes.filter(isNew).map(toLocalProcess),
    processes: processes.map(toLocalProcess),
    notices,
  };
}

function chooseBus(options: UpOptions, notices: string[]): BusChoice {
  if (options.nats !== undefined) return { bus: "nats", ownsNats: false };
  if (!options.embedded) {
    if (findNatsServer()) return { bus: "nats", ownsNats: true };
    notices.push("There is no nats-server on PATH, so this cluster runs embedded, in one process.");
  }
  return { bus: "embedded", ownsNats: false };
}

function keepBus(dir: string, { bus, ownsNats }: ClusterFile, options: UpOptions): BusChoice {
  const wantsOther = options.embedded
    ? bus !== "embedded"
    : options.nats !== undefined && (bus === "embedded" || ownsNats);
  if (!wantsOther) return { bus, ownsNats };
  const over = ownsNats ? "over its own nats-server" : "over NATS";
  throw new ServiceError(
    "usage",
    `${options.embedded ? "--embedded" : "--nats"}: the cluster in ${dir} was created to run ` +
      `${bus === "embedded" ? "embedded" : over}. For a new cluster, set ALLOT_DIR to another folder.`,
  );
}

function setExternalNats(dir: string, urls: string, isRunning: boolean): void {
  const stored = readBusAccess(dir);
  const access = parseNatsUrls(urls, stored);
  if (isRunning && String(stored?.servers) !== String(access.servers)) {
    throw new ServiceError(
      "usage",
      '--nats differs from the running cluster\'s. Run "allot down" first, then this again.',
    );
  }
  writeBusAccess(dir, access);
}

/** Returns a function that puts the folder's settings back as they are now. */
function restorePoint(dir: string, stored: ClusterFile | undefined): () => Promise<void> {
  const existing = new Set(readdirSync(dir));
  const access = readBusAccess(dir);
  return async () => {
    if (stored) {
      await updateCluster(dir, (now) => ({ ...(now ?? stored), settings: stored.settings }));
      if (access && !stored.ownsNats) writeBusAccess(dir, access);
      return;
    }
    for (const name of STATE) {
      if (!existing.has(name)) rmSync(join(dir, name), { recursive: true, force: true });
    }
  };
}

/** Agents come last, so that no task starts in a cluster whose stored state is then refused. */
async function startOverNats(dir: string, cluster: ClusterFile, startup: Startup): Promise<void> {
  const { masters, agents } = cluster.settings;
  const names = numbered("agent", agents);
  if (cluster.ownsNats) await startup.nats();
  startup.start("master", numbered("master", masters));
  startup.start("framework", schedulerNames(1));

  const { joinBus } = await import("../process/bus.ts");
  const joined = await joinBus(dir, "up");
  const readiness = new Readiness(joined.bus);
  try {
    await startup.ready();
    await startup.unlessOneFails(readiness.schedulers());
    for (const name of startup.missing("agent", names)) {
      writeAgentFile(dir, name, agentOptions(cluster.settings));
    }
    startup.start("agent", names);
    startup.start("framework", schedulerNames(masters));
    await startup.ready();
    await startup.unlessOneFails(readiness.agents(names));
    await stopLeftoverApps(dir, joined);
  } finally {
    readiness.close();
    await joined.close();
  }
}

/** The last release ran applications in a service of their own. It is needed until its journal is closed. */
async function stopLeftoverApps(dir: string, { connection }: JoinedBus): Promise<void> {
  const leftovers = runningServices(dir).filter(
    ({ kind, name }) => kind === "framework" && name.startsWith("apps"),
  );
  if (leftovers.length === 0) return;
  const { readNatsJournal } = await import("../../runtime/nats/journal.ts");
  const { isClosed } = await import("../wiring/batch-upgrade.ts");
  if (isClosed(await readNatsJournal(connection, "apps"))) await stopServices(leftovers);
}
