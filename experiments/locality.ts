/**
 * After the Mesos paper's experiment with 16 Hadoops: each scans blocks that have three copies
 * somewhere in the cluster, and a task is local if it runs on an agent that has its block.
 */
import { accept, decline, demand, setCount } from "../src/actors/framework/actions.ts";
import type { Offer } from "../src/protocol/demand.ts";
import { SCALE } from "../src/protocol/resources.ts";
import { barChart } from "../src/simulator/charts.ts";
import type { Run } from "../src/simulator/events.ts";
import { Random } from "../src/simulator/random.ts";
import { endMsOf, IdealCluster, MAX_EXPERIMENT_MS } from "./support/cluster.ts";
import { type Experiment, SEED_FLAG, wholeFlag } from "./support/experiment.ts";
import { frameworkOf, type Scheduler } from "./support/scheduler.ts";
import { greatest, mean, range } from "./support/statistics.ts";
import { figure, percent, tableOf } from "./support/table.ts";

const AGENTS_PER_JOB = 6;
const CPUS_PER_AGENT = 4;
const COPIES = 3;
const LOCAL_TASK_MS = [10_000, 30_000] as const;
/** An assumption: it sets the jobs' times, and has little bearing on how many tasks are local. */
const REMOTE_SLOWDOWN = 2;
/** So that a declined agent goes to the next framework, and comes back later. */
const REFUSE_MS = 500;
const ONE_CPU = { cpus: SCALE };

interface Setup {
  /** `static` and `offers` have a framework for each job; `prefer` leaves it all to the master. */
  readonly way: "static" | "offers" | "prefer";
  readonly delayMs: number;
}

const SETUPS: readonly Setup[] = [
  { way: "static", delayMs: 0 },
  { way: "offers", delayMs: 0 },
  { way: "offers", delayMs: 1000 },
  { way: "offers", delayMs: 5000 },
  { way: "prefer", delayMs: 0 },
  { way: "prefer", delayMs: 5000 },
];
const WAYS = { static: "static partitions", offers: "frameworks", prefer: "--prefer" };

interface Options {
  readonly seed: number;
  readonly jobs: number;
  readonly tasks: number;
}

interface Row extends Setup {
  /** From 0 to 1. */
  local: number;
  meanJobSeconds: number;
}

interface Block {
  readonly id: string;
  readonly agents: readonly string[];
  /** The job, the time that it takes where it is local, and those agents. */
  readonly command: string[];
}

function drawBlocks(job: string, { jobs, tasks }: Options, random: Random): Block[] {
  return range(tasks).map((index) => {
    const agents = new Set<string>();
    while (agents.size < COPIES) agents.add(`agent-${random.int(1, jobs * AGENTS_PER_JOB)}`);
    const command = [job, `${random.within(LOCAL_TASK_MS)}`, ...agents];
    return { id: `block-${index}`, agents: [...agents], command };
  });
}

/** Delay scheduling (Zaharia et al., EuroSys 2010): a job's patience returns with a local task. */
function scanner(role: string, blocks: readonly Block[], { way, delayMs }: Setup): Scheduler {
  const pending = [...blocks];
  let skippingSinceMs = Infinity;
  const takeFor = ({ agent }: Offer, nowMs: number): Block | undefined => {
    const local = pending.findIndex((block) => block.agents.includes(agent));
    skippingSinceMs = local < 0 ? Math.min(skippingSinceMs, nowMs) : Infinity;
    if (local >= 0) return pending.splice(local, 1)[0];
    return nowMs - skippingSinceMs >= delayMs ? pending.shift() : undefined;
  };
  return (turn, driver, event) => {
    if (event.type === "promoted") {
      const require = way === "static" ? { partition: [role] } : undefined;
      demand(turn, driver, {
        id: "scan",
        role,
        resources: ONE_CPU,
        count: pending.length,
        require,
      });
    }
    for (const offer of event.type === "offers" ? event.offers : []) {
      const taken = range((offer.resources.cpus ?? 0) / SCALE).flatMap(
        () => takeFor(offer, turn.nowMs) ?? [],
      );
      const slots = taken.map(({ id, command }) => ({
        id,
        offer: offer.id,
        resources: ONE_CPU,
        task: { id, command },
      }));
      const program = { user: role, command: [], env: {}, graceMs: 0, onPreempt: "auto" as const };
      if (slots.length === 0) decline(driver, offer.id, REFUSE_MS);
      else accept(driver, [{ program, slots }]);
      setCount(driver, "scan", pending.length);
    }
  };
}

function isLocal({ machine, process }: Pick<Run, "machine" | "process">): boolean {
  return process.command.includes(machine);
}

function measure(setup: Setup, options: Options): Row {
  const jobs = range(options.jobs).map((index) => `job-${index}`);
  const cluster = new IdealCluster({
    seed: options.seed,
    agents: jobs.flatMap((partition) =>
      range(AGENTS_PER_JOB).map(() => ({
        resources: { cpus: CPUS_PER_AGENT },
        attributes: { partition },
      })),
    ),
    settings: { localityWaitMs: setup.delayMs },
    conduct: (process, machine) => ({
      runMs: Number(process.command[1]) * (isLocal({ machine, process }) ? 1 : REMOTE_SLOWDOWN),
    }),
  });
  const startMs = cluster.nowMs;
  const random = new Random(options.seed);
  for (const job of jobs) {
    const blocks = drawBlocks(job, options, random);
    const components = Object.fromEntries(
      blocks.map(({ id, command, agents }) => [id, { command, prefer: { name: agents } }]),
    );
    if (setup.way === "prefer") cluster.submitIn(0, { role: job, components });
    else cluster.start(frameworkOf(job, scanner(job, blocks, setup)));
  }
  const { runs } = cluster;
  cluster.runUntil(
    () => runs.length === options.jobs * options.tasks && runs.every((run) => run.exit),
    MAX_EXPERIMENT_MS,
  );
  const endsMs = jobs.map((job) =>
    greatest(runs.filter((run) => run.process.command[0] === job).map(endMsOf)),
  );
  const local = runs.filter(isLocal).length / runs.length;
  return { ...setup, local, meanJobSeconds: (mean(endsMs) - startMs) / 1000 };
}

export const locality: Experiment<Options, { rows: Row[] }> = {
  name: "locality",
  about: "how many tasks run beside their data, with and without delay scheduling",
  flags: [
    SEED_FLAG,
    wholeFlag("--jobs <n>", `the cluster has ${AGENTS_PER_JOB} agents for each`, 16),
    wholeFlag("--tasks <n>", "in each job", 150),
  ],
  run: (options) => ({ rows: SETUPS.map((setup) => measure(setup, options)) }),
  tables: ({ rows }) => [
    tableOf(rows, {
      "Placed by": (row) => WAYS[row.way],
      "Delay (s)": (row) => figure(row.delayMs / 1000),
      "Local tasks": (row) => percent(row.local),
      "Mean job time (s)": (row) => figure(row.meanJobSeconds),
    }),
  ],
  plot: ({ rows }) =>
    barChart({
      title: "Tasks that ran beside their data",
      xLabel: "placed by, and delay",
      yLabel: "%",
      yMax: 100,
      categories: rows.map(({ way, delayMs }) =>
        way === "static" ? way : `${WAYS[way]}, ${delayMs / 1000} s`,
      ),
      bars: [{ name: "Local", values: rows.map((row) => 100 * row.local) }],
    }),
};
