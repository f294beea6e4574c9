/** Replays real traces: FCFS and EASY against reference values, and the default against EASY. */
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { Option } from "commander";
import type { Policy } from "../src/actors/settings.ts";
import { InputError } from "../src/job-file/errors.ts";
import { barChart } from "../src/simulator/charts.ts";
import { type Metrics, metricsOf } from "../src/simulator/replay/metrics.ts";
import { readTrace } from "../src/simulator/replay/read.ts";
import { type Scheduled, schedule } from "../src/simulator/replay/schedule.ts";
import type { Trace } from "../src/simulator/replay/trace.ts";
import type { Experiment } from "./support/experiment.ts";
import { geometricMean } from "./support/statistics.ts";
import { figure, percent, percentOff, type Table, tableOf } from "./support/table.ts";

const PARTS = ["first", "policy", "later", "speed", "whole"] as const;
/** Those that have reference values. */
const POLICIES = ["fcfs", "easy"] as const;
const FIRST_JOBS = 5000;
/** No job among these was used in choosing the default policy. */
const TEST_JOBS = 10_000;
/** Nor was any among so many at the end, in choosing how it lends. */
const LAST_JOBS = 8000;
/** A gang has a task for each processor, so only a small machine is replayed that way. */
const MAX_GANG_PROCS = 100;

/** Mean waits in seconds by the same rules of replay, keyed by file, jobs and policy. */
const REFERENCE_WAITS: Readonly<Record<string, number>> = {
  "KTH-SP2-1996-2 5000 fcfs": 199_337.59,
  "KTH-SP2-1996-2 5000 easy": 9462.25,
  "KTH-SP2-1996-2 28481 fcfs": 353_776.41,
  "KTH-SP2-1996-2 28481 easy": 6834.59,
  "SDSC-SP2-1998-4.2-cln 5000 fcfs": 20_237.38,
  "SDSC-SP2-1998-4.2-cln 5000 easy": 4038.46,
  "SDSC-SP2-1998-4.2-cln 54034 fcfs": 1_536_403.1,
  "SDSC-SP2-1998-4.2-cln 54034 easy": 20_576.24,
  "LANL-CM5-1994-4.1-cln 5000 fcfs": 2319.65,
  "LANL-CM5-1994-4.1-cln 5000 easy": 767.51,
  "LANL-CM5-1994-4.1-cln 122055 fcfs": 3751.33,
  "LANL-CM5-1994-4.1-cln 122055 easy": 1385.58,
};

interface Options {
  readonly traces: string;
  readonly parts: readonly (typeof PARTS)[number][];
}

interface NamedTrace extends Trace {
  readonly name: string;
}

interface Replay extends Metrics {
  trace: string;
  policy: Policy;
  gangs: boolean;
  referenceWaitSeconds: number | null;
}

interface Contest {
  trace: string;
  easy: Metrics;
  default: Metrics;
}

interface Timing {
  trace: string;
  jobs: number;
  cpuSeconds: number;
}

/** Parts that were not asked for are empty. */
interface Result {
  first: Replay[];
  policy: Contest[];
  speed: Timing[];
  whole: Replay[];
  later: Contest[];
}

async function readFolder(folder: string): Promise<NamedTrace[]> {
  const ending = /\.swf(\.gz)?$/;
  let files: string[];
  try {
    files = readdirSync(folder).filter((file) => ending.test(file));
  } catch (error) {
    throw new InputError(`--traces: ${(error as Error).message}`);
  }
  if (files.length === 0) throw new InputError(`--traces: ${folder} has no .swf or .swf.gz file`);
  const read = async (file: string): Promise<NamedTrace> => ({
    name: file.replace(ending, ""),
    ...(await readTrace(join(folder, file))),
  });
  return Promise.all(files.sort().map(read));
}

function replay(trace: NamedTrace, policy: Policy, limit = Infinity, gangs = false): Scheduled[] {
  const onProgress = (done: number, total: number): void => {
    if (!process.stderr.isTTY) return;
    const news = done === total ? "" : `${trace.name}, ${policy}: ${done} of ${total} jobs`;
    process.stderr.write(`\r${news}\x1b[K`);
  };
  return schedule(trace.jobs.slice(0, limit), { procs: trace.procs, policy, gangs, onProgress });
}

function summarize(trace: NamedTrace, policy: Policy, jobs: Scheduled[], gangs = false): Replay {
  return {
    trace: trace.name,
    policy,
    gangs,
    ...metricsOf(jobs, trace.procs),
    referenceWaitSeconds: REFERENCE_WAITS[`${trace.name} ${jobs.length} ${policy}`] ?? null,
  };
}

function firstOf(trace: NamedTrace): Replay[] {
  return (trace.procs <= MAX_GANG_PROCS ? [false, true] : [false]).flatMap((gangs) =>
    POLICIES.map((policy) =>
      summarize(trace, policy, replay(trace, policy, FIRST_JOBS, gangs), gangs),
    ),
  );
}

function contestOf(trace: NamedTrace, jobsUnder: (policy: Policy) => Scheduled[]): Contest {
  return {
    trace: trace.name,
    easy: metricsOf(jobsUnder("easy"), trace.procs),
    default: metricsOf(jobsUnder("default"), trace.procs),
  };
}

/** A process's first replay also pays for compiling the code, so the short one is made twice. */
function speedOf(trace: NamedTrace): Timing[] {
  return [FIRST_JOBS, FIRST_JOBS, 10 * FIRST_JOBS].map((limit) => {
    const before = process.cpuUsage();
    const jobs = replay(trace, "default", limit).length;
    const { user, system } = process.cpuUsage(before);
    return { trace: trace.name, jobs, cpuSeconds: (user + system) / 1e6 };
  });
}

async function run({ traces: folder, parts }: Options): Promise<Result> {
  const traces = await readFolder(folder);
  const of = (part: (typeof PARTS)[number]): NamedTrace[] => (parts.includes(part) ? traces : []);
  return {
    // Before any other, so that its first replay is as cold as that of `allot sim replay`.
    speed: of("speed")
      .filter(({ jobs }) => jobs.length >= 10 * FIRST_JOBS)
      .flatMap(speedOf),
    first: of("first").flatMap(firstOf),
    policy: of("policy").map((trace) =>
      contestOf(trace, (policy) => replay(trace, policy, TEST_JOBS)),
    ),
    whole: of("whole").flatMap((trace) =>
      POLICIES.map((policy) => summarize(trace, policy, replay(trace, policy))),
    ),
    later: of("later").map((trace) => {
      const last = { ...trace, jobs: trace.jobs.slice(-LAST_JOBS) };
      return contestOf(trace, (policy) => replay(last, policy));
    }),
  };
}

function replayTable(replays: readonly Replay[]): Table {
  return tableOf(replays, {
    Trace: (row) => row.trace + (row.gangs ? ", as gangs" : ""),
    Jobs: (row) => figure(row.jobs),
    Policy: (row) => row.policy,
    "Mean wait (s)": (row) => figure(row.meanWaitSeconds, 2),
    Reference: ({ referenceWaitSeconds: wait }) => (wait === null ? "" : figure(wait, 2)),
    Off: ({ referenceWaitSeconds: wait, meanWaitSeconds }) =>
      wait === null ? "" : percentOff(meanWaitSeconds, wait, 2),
    Slowdown: (row) => figure(row.meanBoundedSlowdown, 1),
    Utilisation: (row) => percent(row.utilization),
  });
}

function contestTable(contests: readonly Contest[]): Table {
  const ratioOf = (row: Contest, metric: keyof Metrics) => row.default[metric] / row.easy[metric];
  const table = tableOf(contests, {
    Trace: (row) => row.trace,
    Jobs: (row) => figure(row.easy.jobs),
    "Slowdown, EASY": (row) => figure(row.easy.meanBoundedSlowdown, 1),
    Default: (row) => figure(row.default.meanBoundedSlowdown, 1),
    Ratio: (row) => figure(ratioOf(row, "meanBoundedSlowdown"), 2),
    "Mean wait ÷ EASY's": (row) => figure(ratioOf(row, "meanWaitSeconds"), 2),
    "Longest wait ÷ EASY's": (row) => figure(ratioOf(row, "maxWaitSeconds"), 2),
    "Utilisation less EASY's (points)": (row) =>
      figure(100 * (row.default.utilization - row.easy.utilization), 1),
  });
  if (contests.length < 2) return table;
  const overall = geometricMean(contests.map((row) => ratioOf(row, "meanBoundedSlowdown")));
  return [...table, ["Geometric mean", "", "", "", figure(overall, 2)]];
}

function speedTable(timings: readonly Timing[]): Table {
  return tableOf(timings, {
    Trace: (row) => row.trace,
    Jobs: (row) => figure(row.jobs),
    "CPU time (s)": (row) => figure(row.cpuSeconds, 1),
    "Per job (ms)": (row) => figure((1000 * row.cpuSeconds) / row.jobs, 2),
  });
}

export const traces: Experiment<Options, Result> = {
  name: "traces",
  about: "replay SWF traces under FCFS, EASY and the default policy",
  flags: [
    new Option("--traces <dir>", "a folder of .swf or .swf.gz files").makeOptionMandatory(),
    new Option("--parts <parts...>", "which tables to make").choices(PARTS).default(PARTS, "all"),
  ],
  run,
  tables: ({ first, whole, policy, later, speed }) =>
    [
      replayTable(first),
      replayTable(whole),
      contestTable(policy),
      contestTable(later),
      speedTable(speed),
    ].filter((table) => table.length > 1),
  plot({ policy }) {
    if (policy.length === 0) throw new InputError("--plot draws the part `policy`, so ask for it");
    return barChart({
      title: "Mean bounded slowdown",
      xLabel: `the first ${figure(TEST_JOBS)} jobs of each trace`,
      yLabel: "lower is better",
      categories: policy.map((row) => row.trace),
      bars: [
        { name: "EASY", values: policy.map((row) => row.easy.meanBoundedSlowdown) },
        { name: "Default", values: policy.map((row) => row.default.meanBoundedSlowdown) },
      ],
    });
  },
};
