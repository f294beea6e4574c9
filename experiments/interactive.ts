/** The UBIS experiment: people arrive at a machine that is full of batch jobs. */

import { Option } from "commander";
import { CHECKPOINTED } from "../src/protocol/process.ts";
import { barChart } from "../src/simulator/charts.ts";
import type { Conduct } from "../src/simulator/conduct.ts";
import { readTrace } from "../src/simulator/replay/read.ts";
import { completionMsOf, endMsOf, IdealCluster, waitMsOf } from "./support/cluster.ts";
import { type Experiment, SEED_FLAG, wholeFlag } from "./support/experiment.ts";
import { drawBatchJobs, mixIn, NODES, type PlannedJob } from "./support/mixed-load.ts";
import { greatest, mean, quantile, range, sum } from "./support/statistics.ts";
import { figure, percent, tableOf } from "./support/table.ts";

const CHECKPOINT_MS = 60_000;
const MIGRATION_MS = 60_000;
const IMAGE_CHANGE_MS = 120_000;
const INTERACTIVE_PARTS = [0.1, 0.2, 0.3];
/** Only the last treats interactive jobs as such, and so preempts. */
const POLICIES = ["fcfs", "easy", "ubis"] as const;

interface Options {
  readonly seed: number;
  readonly jobs: number;
  readonly trace?: string;
  readonly part?: string;
}

interface Row {
  interactivePart: number;
  policy: (typeof POLICIES)[number];
  /** Time spent saving, moving and changing images does not count. */
  usefulUtilization: number;
  /** Until it runs, on the right image. */
  meanInteractiveWaitSeconds: number;
  p95InteractiveWaitSeconds: number;
  meanBatchResponseSeconds: number;
  preemptionsPerJob: number;
  /** Of one node's image. */
  imageChanges: number;
}

/** Which image each node has. Under every policy, a job takes nodes that have its image first. */
class Nodes {
  changes = 0;
  #free = range(NODES).map(() => -1);

  /** Returns how long the job waits for its image. */
  take({ size, image }: PlannedJob): number {
    const others = this.#free.filter((loaded) => loaded !== image);
    const matching = this.#free.length - others.length;
    const changes = Math.max(0, size - matching);
    this.#free = [...others.slice(changes), ...range(matching + changes - size).map(() => image)];
    this.changes += changes;
    return changes > 0 ? IMAGE_CHANGE_MS : 0;
  }

  giveBack({ size, image }: PlannedJob): void {
    this.#free.push(...range(size).map(() => image));
  }
}

function measure(jobs: readonly PlannedJob[], interactivePart: number, policy: Row["policy"]): Row {
  const nodes = new Nodes();
  const jobOf = (command: readonly string[]): PlannedJob => jobs[Number(command[1])] as PlannedJob;
  const imageWaits = new Map<PlannedJob, number>();
  const conduct = ({ command }: { command: readonly string[] }): Conduct => {
    const job = jobOf(command);
    const imageMs = nodes.take(job);
    imageWaits.set(job, imageMs);
    return { runMs: imageMs + job.runMs, saveMs: CHECKPOINT_MS, restoreMs: imageMs + MIGRATION_MS };
  };
  const agents = [{ resources: { cpus: NODES, mem: NODES } }];
  const cluster = new IdealCluster({ agents, conduct, settings: { policy } });
  let finished = 0;
  cluster.observe((event) => {
    if (event.type !== "runGone") return;
    nodes.giveBack(jobOf(event.run.process.command));
    // One that is preempted again and again before it does any work may reach its time limit.
    if (event.run.exit?.exitCode !== CHECKPOINTED) finished += 1;
  });
  const fromMs = cluster.nowMs;
  const results = jobs.map((job, position) => ({
    job,
    submitted: cluster.submitIn(job.atMs, {
      command: ["job", position],
      cpus: job.size,
      // A job has its nodes whole, so freezing it would make no room.
      mem: `${job.size}M`,
      timeLimit: `${job.estimateMs + IMAGE_CHANGE_MS + MIGRATION_MS + CHECKPOINT_MS}ms`,
      grace: `${2 * CHECKPOINT_MS}ms`,
      onPreempt: "checkpoint",
      interactive: job.isInteractive && policy === "ubis",
    }),
  }));
  const serialMs = sum(jobs.map(({ runMs }) => 2 * runMs + 3_600_000));
  cluster.runUntil(() => finished === jobs.length, (jobs.at(-1)?.atMs ?? 0) + serialMs);

  const batch = results.filter(({ job }) => !job.isInteractive).map(({ submitted }) => submitted);
  const waits = results
    .filter(({ job }) => job.isInteractive)
    .map(({ job, submitted }) => (waitMsOf(submitted) + (imageWaits.get(job) ?? 0)) / 1000);
  const spanMs = greatest(cluster.runs.map(endMsOf)) - fromMs;
  return {
    interactivePart,
    policy,
    usefulUtilization: sum(jobs.map(({ size, runMs }) => size * runMs)) / (NODES * spanMs),
    meanInteractiveWaitSeconds: mean(waits),
    p95InteractiveWaitSeconds: quantile(waits, 0.95),
    meanBatchResponseSeconds: mean(batch.map(completionMsOf)) / 1000,
    preemptionsPerJob: mean(batch.map(({ runs }) => runs.length - 1)),
    imageChanges: nodes.changes,
  };
}

export const interactive: Experiment<Options, { rows: Row[] }> = {
  name: "interactive",
  about: "interactive jobs on a full machine, with and without preemption",
  flags: [
    SEED_FLAG,
    wholeFlag("--jobs <n>", "batch jobs", 10_000),
    new Option("--trace <file>", "take the batch jobs from an SWF trace"),
    new Option("--part <percent>", "only this interactive part of the load").choices([
      "10",
      "20",
      "30",
    ]),
  ],
  async run({ seed, jobs, trace, part }) {
    const batch = drawBatchJobs(
      seed,
      jobs,
      trace === undefined ? undefined : await readTrace(trace),
    );
    const parts = part === undefined ? INTERACTIVE_PARTS : [Number(part) / 100];
    return {
      rows: parts.flatMap((one) =>
        POLICIES.map((policy) => measure(mixIn(seed, batch, one), one, policy)),
      ),
    };
  },
  tables: ({ rows }) => [
    tableOf(rows, {
      Interactive: (row) => percent(row.interactivePart),
      Policy: (row) => row.policy,
      "Useful utilisation": (row) => percent(row.usefulUtilization),
      "Interactive wait (s)": (row) => figure(row.meanInteractiveWaitSeconds),
      "95th percentile (s)": (row) => figure(row.p95InteractiveWaitSeconds),
      "Batch response (s)": (row) => figure(row.meanBatchResponseSeconds),
      "Preemptions a job": (row) => figure(row.preemptionsPerJob, 2),
      "Image changes": (row) => figure(row.imageChanges),
    }),
  ],
  plot: ({ rows }) =>
    barChart({
      title: "Useful utilisation",
      xLabel: "interactive part of the load",
      yLabel: "%",
      categories: [...new Set(rows.map((row) => percent(row.interactivePart)))],
      bars: POLICIES.map((name) => ({
        name,
        values: rows
          .filter(({ policy }) => policy === name)
          .map((row) => 100 * row.usefulUtilization),
      })),
    }),
};
