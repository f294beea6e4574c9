/** `allot repair`: it keeps what comes before the damage in each journal, and a copy of the rest. */
import { existsSync, mkdirSync, renameSync } from "node:fs";
import { basename, join } from "node:path";
import { openAgentDir } from "../../host/agent/agent-dir.ts";
import { layoutOf } from "../../host/folder/layout.ts";
import { NewerFormat } from "../../protocol/stored-format.ts";
import { mendableFileJournal } from "../../runtime/embedded/file-journal.ts";
import { messageOf } from "../../runtime/log.ts";
import type { Mark } from "../../runtime/mark.ts";
import { StorageDamaged } from "../../runtime/ports.ts";
import { ServiceError } from "../settings/options.ts";
import {
  agentFolder,
  agentMark,
  agentNames,
  markOf,
  readCluster,
  requireCluster,
} from "../state/folder.ts";
import { runningServices, withLock } from "../state/processes.ts";
import { hasLiveExecutor, killLeftovers } from "../wiring/leftovers.ts";
import { type Held, loadState, type State, startGeneration } from "./generation.ts";
import {
  inspectJournals,
  JOURNALS,
  type Journals,
  requireStopped,
  type Stores,
  withStores,
} from "./stores.ts";

export interface Repair {
  readonly damage: string[];
  /** The folder with a copy of what was there. Null if nothing is damaged. */
  readonly copy: string | null;
  /** Set if the cluster began a new generation. */
  readonly cluster: { readonly jobs: number; readonly held: Held } | null;
  /** Those that start as new ones. */
  readonly agents: string[];
}

/** What makes an agent the one that it is. Its tasks' output stays. */
const IDENTITY = ["executors", "pass.json", "keys.json", "agent.json", "journal", "journal.mark"];

export async function repairFolder(dir: string): Promise<Repair> {
  // A machine that has joined a cluster has agents, and nothing else.
  const cluster = agentNames(dir).length > 0 ? readCluster(dir) : requireCluster(dir);
  const copy = join(dir, "damaged", new Date().toISOString().replaceAll(":", "-"));
  return withLock(dir, "operation", async () => {
    const agents = await damagedAgents(dir);
    const damage = [...agents.values()];
    const mendCluster = async (stores: Stores): Promise<Repair["cluster"]> => {
      const found = await inspectCluster(dir, stores);
      damage.push(...found.damage);
      // A cluster that runs can be told to forget an agent.
      if (found.damage.length === 0 && (agents.size === 0 || (await stores.isLed()))) return null;
      await requireStopped(dir, stores, "repair");
      mkdirSync(copy, { recursive: true, mode: 0o700 });
      for (const name of JOURNALS) await stores.journal(name).copyTo(join(copy, name));
      if (found.epoch === undefined) await stores.dropLease();
      const { state, present, epoch = 0 } = found;
      const held = await startGeneration(dir, stores, state, { epoch, present });
      return { jobs: state.batch.jobs.size + state.batch.finished.size, held };
    };
    const mended = cluster ? await withStores(dir, cluster, mendCluster) : null;
    for (const name of agents.keys()) renewAgent(agentFolder(dir, name), copy);
    return {
      damage,
      copy: damage.length > 0 ? copy : null,
      cluster: mended,
      agents: [...agents.keys()],
    };
  });
}

function damageOf(mark: Mark): string | undefined {
  try {
    return void mark.read();
  } catch (error) {
    if (error instanceof StorageDamaged) return error.problem;
    throw error;
  }
}

async function inspectCluster(dir: string, stores: Stores) {
  const present = await inspectJournals(stores);
  const problems = JOURNALS.map((name) => present[name].damage ?? damageOf(markOf(dir, name)));
  const epoch = await stores.lease.read().then(
    ({ revision }) => revision,
    (error: unknown) => {
      if (!(error instanceof StorageDamaged)) throw error;
      return void problems.push(error.problem);
    },
  );
  if (epoch !== undefined && epoch < present.registry.term)
    problems.push("the masters' lease is older than the registry");
  const state = await loadWhatLoads(present, problems);
  return { present, epoch, state, damage: problems.filter((one) => one !== undefined) };
}

/** Records can pass their checksums and still make no sense. Then the longest start that does. */
async function loadWhatLoads(present: Journals, problems: unknown[]): Promise<State> {
  const nothing = { term: 0, snapshot: null, entries: [] };
  const kept: Record<keyof Journals, Journals["apps"]> = {
    apps: present.apps,
    batch: nothing,
    registry: nothing,
  };
  for (const name of ["registry", "batch"] as const) {
    const whole = present[name];
    // With -1 entries, not even the snapshot is kept.
    let [good, bad] = [-1, whole.entries.length + 1];
    for (let count = bad - 1; bad - good > 1; count = Math.floor((good + bad) / 2)) {
      const start = { ...whole, entries: whole.entries.slice(0, count) };
      try {
        await loadState({ apps: kept.apps, batch: nothing, registry: nothing, [name]: start });
        [kept[name], good] = [start, count];
      } catch (error) {
        if (error instanceof NewerFormat) throw error;
        if (count === whole.entries.length) problems.push(messageOf(error));
        bad = count;
      }
    }
  }
  return loadState(kept);
}

/** By name, with what is wrong. One that runs has a sound journal. */
async function damagedAgents(dir: string): Promise<Map<string, string>> {
  const running = runningServices(dir);
  const damaged = new Map<string, string>();
  for (const name of agentNames(dir)) {
    const runs = (one: (typeof running)[number]): boolean =>
      one.kind === "embedded" || (one.kind === "agent" && one.name === name);
    if (running.some(runs)) continue;
    const folder = agentFolder(dir, name);
    const mark = agentMark(folder);
    const found = await mendableFileJournal(layoutOf(folder).journal, mark).inspect();
    const damage = found.damage ?? damageOf(mark);
    if (damage === undefined) continue;
    if (hasLiveExecutor(folder)) {
      const remedy = 'Stop it with "allot down", then repair.';
      throw new ServiceError("usage", `${damage}, and its executor still runs. ${remedy}`);
    }
    damaged.set(name, damage);
  }
  return damaged;
}

/**
 * An agent that has forgotten an attempt would say that it never started, and it would run twice.
 * So it comes back as another agent, and all that the old one had is lost.
 */
function renewAgent(folder: string, copy: string): void {
  const { release } = openAgentDir(folder);
  try {
    if (!killLeftovers(folder))
      throw new ServiceError("failed", `Tasks of the agent in ${folder} outlive SIGKILL.`);
    const kept = join(copy, "agents", basename(folder));
    mkdirSync(kept, { recursive: true, mode: 0o700 });
    // The damage goes last, so that a repair that is cut off finds it again.
    for (const name of IDENTITY)
      if (existsSync(join(folder, name))) renameSync(join(folder, name), join(kept, name));
  } finally {
    release();
  }
}
