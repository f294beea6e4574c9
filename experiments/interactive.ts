/** The UBIS experiment: people arrive at a machine that is full of batch jobs. */

import { Option } from "commander";
import { CHECKPOINTED } from "../src/protocol/process.ts";
import { barChart } from "../src/simulator/charts.ts";
import type { Conduct } from "../src/simulator/conduct.ts";
import { readTrace } from "../src/simulator/replay/read.ts";
import { completionMsOf, IdealCluster, waitMsOf } from "./support/cluster.ts";
import { type Experiment, SEED_FLAG, wholeFlag } from "./support/experiment.ts";
import { drawBatchJobs, mixIn, NODES, type PlannedJob } from "./support/mixed-load.ts";
import { mean, quantile, range, sum } from "./support/statistics.ts";
import { figure, percent, tableOf } from "./support/table.ts";

const CHECKPOINT_MS = 60_000;
const MIGRATION_MS = 60_000;
const IMAGE_CHANGE_MS = 120_000;
/** What arrives, as a part of what the machine could do. */
const LOADS = [0.85, 1.2];
/** Each has an order for the queue, and a way to treat interactive jobs. */
const POLICIES = {
  fcfs: { order: "fcfs", treatment: {} },
  // The paper's baseline: nodes are kept for them as they come free, and nothing else starts.
  reserve: { order: "fcfs", treatment: { priority: 1 } },
  preempt: { order: "fcfs", treatment: { interactive: true } },
  easy: { order: "easy", treatment: {} },
  ubis: { order: "ubis", treatment: { interactive: true } },
} as const;
const POLICY_NAMES = Object.keys(POLICIES) as (keyof typeof POLICIES)[];

interface Options {
  readonly seed: number;
  readonly jobs: number;
  readonly trace?: string;
  readonly part: string;
}

interface Row {
  load: number;
  policy: keyof typeof POLICIES;
  /** Until the last job arrives. Time spent saving, moving and changing images does not count. */
  usefulUtilization: number;
  /** Until it runs, on the right image. */
  meanInteractiveWaitSeconds: number;
  p95InteractiveWaitSeconds: number;
  /** Null where the queue only grows, as it would tell only how long the experiment is. */
  meanBatchResponseSeconds: number | null;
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

function measure(jobs: readonly PlannedJob[], load: number, policy: Row["policy"]): Row {
  const { order, treatment } = POLICIES[policy];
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
  const cluster = new IdealCluster({ agents, conduct, settings: { policy: order } });
  const finished = new Set<PlannedJob>();
  cluster.observe((event) => {
    if (event.type !== "runGone") return;
    const job = jobOf(event.run.process.command);
    nodes.giveBack(job);
    // One that is preempted again and again before it does any work may reach its time limit.
    if (event.run.exit?.exitCode !== CHECKPOINTED) finished.add(job);
  });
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
      ...(job.isInteractive && treatment),
    }),
  }));
  const spanMs = jobs.at(-1)?.atMs ?? 0;
  cluster.runFor(spanMs);
  const workMs = sum([...finished].map(({ size, runMs }) => size * runMs));
  const serialMs = sum(jobs.map(({ runMs }) => 2 * runMs + 3_600_000));
  if (load < 1) cluster.runUntil(() => finished.size === jobs.length, serialMs);

  const started = results.filter(({ submitted }) => submitted.runs.length > 0);
  const batch = started.filter(({ job }) => !job.isInteractive).map(({ submitted }) => submitted);
  const waits = started
    .filter(({ job }) => job.isInteractive)
    .map(({ job, submitted }) => (waitMsOf(submitted) + (imageWaits.get(job) ?? 0)) / 1000);
  return {
    load,
    policy,
    usefulUtilization: workMs / (NODES * spanMs),
    meanInteractiveWaitSeconds: mean(waits),
    p95InteractiveWaitSeconds: quantile(waits, 0.95),
    meanBatchResponseSeconds: load < 1 ? mean(batch.map(completionMsOf)) / 1000 : null,
    preemptionsPerJob: mean(batch.map(({ runs }) => runs.length - 1)),
    imageChanges: nodes.changes,
  };
}

export const interactive: Experiment<Options, { rows: Row[] }> = {
  name: "interactive",
  about: "interactive jobs on a full machine, with and without preemption",
  flags: [
    SEED_FLAG,
    wholeFlag("--jobs <n>", "batch jobs", 5000),
    new Option("--trace <file>", "take the batch jobs from an SWF trace"),
    new Option("--part <percent>", "the interactive part of the load")
      .choices(["10", "20", "30"])
      .default("20"),
  ],
  async run({ seed, jobs, trace, part }) {
    const batch = drawBatchJobs(
      seed,
      jobs,
      trace === undefined ? undefined : await readTrace(trace),
    );
    return {
      rows: LOADS.flatMap((load) => {
        const mixed = mixIn(seed, batch, Number(part) / 100, load);
        return POLICY_NAMES.map((policy) => measure(mixed, load, policy));
      }),
    };
  },
  tables: ({ rows }) => [
    tableOf(rows, {
      Load: (row) => percent(row.load),
      Policy: (row) => row.policy,
      "Useful utilisation": (row) => percent(row.usefulUtilization),
      "Interactive wait (s)": (row) => figure(row.meanInteractiveWaitSeconds),
      "95th percentile (s)": (row) => figure(row.p95InteractiveWaitSeconds),
      "Batch response (s)": ({ meanBatchResponseSeconds: seconds }) =>
        seconds === null ? "" : figure(seconds),
      "Preemptions a job": (row) => figure(row.preemptionsPerJob, 2),
      "Image changes": (row) => figure(row.imageChanges),
    }),
  ],
  plot: ({ rows }) =>
    barChart({
      title: "Useful utilisation",
      xLabel: "work that arrives, as a part of what the machine could do",
      yLabel: "%",
      categories: LOADS.map((load) => percent(load)),
      bars: POLICY_NAMES.map((name) => ({
        name,
        values: rows
          .filter(({ policy }) => policy === name)
          .map((row) => 100 * row.usefulUtilization),
      })),
    }),
};
