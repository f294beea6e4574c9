/** Short jobs arrive at a cluster that another role keeps full of long tasks. */
import { SCALE } from "../src/protocol/resources.ts";
import { barChart } from "../src/simulator/charts.ts";
import { Random } from "../src/simulator/random.ts";
import { IdealCluster, meanUse, sleepFor, waitMsOf } from "./support/cluster.ts";
import { type Experiment, SEED_FLAG, wholeFlag } from "./support/experiment.ts";
import { exponentialMs, mean, quantile, range } from "./support/statistics.ts";
import { figure, percent, tableOf } from "./support/table.ts";

const AGENTS = 8;
const CPUS_PER_AGENT = 4;
const LANE = { resources: { cpus: 1 }, maxDurationMs: 60_000 };
/** How many of the agents have a lane. */
const LANES = [0, 1, 2, 4];
const LONG_MS = [1_800_000, 5_400_000] as const;
const SHORT_MS = [5000, 45_000] as const;
const MEAN_SHORT_GAP_MS = 40_000;
/** By then, the long tasks no longer end together. */
const WARM_UP_MS = 4 * 3_600_000;

interface Options {
  readonly seed: number;
  readonly jobs: number;
}

interface Row {
  laneCpus: number;
  /** Of short jobs. */
  meanWaitSeconds: number;
  medianWaitSeconds: number;
  p95WaitSeconds: number;
  /** Parts of the cluster's CPU time, from 0 to 1. */
  longUse: number;
  utilization: number;
}

function measure(laneCpus: number, { seed, jobs }: Options): Row {
  const [longs, shorts] = [new Random(seed, 1), new Random(seed, 2)];
  const cluster = new IdealCluster({
    agents: range(AGENTS).map((index) => ({
      resources: { cpus: CPUS_PER_AGENT },
      lanes: index < laneCpus ? [LANE] : [],
    })),
    conduct: ({ command: [program, seconds] }) => ({
      runMs: program === "long" ? longs.within(LONG_MS) : Math.round(1000 * Number(seconds)),
    }),
  });
  const long = cluster.submitIn(0, { role: "long", command: ["long"], count: 10_000_000 });
  cluster.runFor(WARM_UP_MS);
  const fromMs = cluster.nowMs;
  let delayMs = 0;
  const short = range(jobs).map(() => {
    delayMs += exponentialMs(shorts, MEAN_SHORT_GAP_MS);
    const command = sleepFor(shorts.within(SHORT_MS));
    return cluster.submitIn(delayMs, { role: "short", command, timeLimit: "1m" });
  });
  cluster.finish(short);
  const waits = short.map((job) => waitMsOf(job) / 1000);
  const capacity = AGENTS * CPUS_PER_AGENT * SCALE;
  return {
    laneCpus,
    meanWaitSeconds: mean(waits),
    medianWaitSeconds: quantile(waits, 0.5),
    p95WaitSeconds: quantile(waits, 0.95),
    longUse: meanUse(long.runs, "cpus", fromMs, cluster.nowMs) / capacity,
    utilization: meanUse(cluster.runs, "cpus", fromMs, cluster.nowMs) / capacity,
  };
}

export const lanes: Experiment<Options, { rows: Row[] }> = {
  name: "lanes",
  about: "short jobs' waits behind long tasks, with and without a lane",
  flags: [SEED_FLAG, wholeFlag("--jobs <n>", "short ones", 2000)],
  run: (options) => ({ rows: LANES.map((laneCpus) => measure(laneCpus, options)) }),
  tables: ({ rows }) => [
    tableOf(rows, {
      "CPUs in lanes": (row) => figure(row.laneCpus),
      "Mean wait (s)": (row) => figure(row.meanWaitSeconds, 1),
      "Median (s)": (row) => figure(row.medianWaitSeconds, 1),
      "95th percentile (s)": (row) => figure(row.p95WaitSeconds, 1),
      "Used by long tasks": (row) => percent(row.longUse),
      Utilisation: (row) => percent(row.utilization),
    }),
  ],
  plot: ({ rows }) =>
    barChart({
      title: "Waits of short jobs",
      xLabel: `CPUs in lanes, of ${AGENTS * CPUS_PER_AGENT}`,
      yLabel: "seconds",
      categories: rows.map((row) => `${row.laneCpus}`),
      bars: [
        { name: "Mean", values: rows.map((row) => row.meanWaitSeconds) },
        { name: "95th percentile", values: rows.map((row) => row.p95WaitSeconds) },
      ],
    }),
};
