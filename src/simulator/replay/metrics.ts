import type { Scheduled } from "./schedule.ts";

/** A job's slowdown is measured as if it ran at least this long. */
const SLOWDOWN_FLOOR_MS = 10_000;
const PERIODS = 300;

export interface Metrics {
  jobs: number;
  meanWaitSeconds: number;
  maxWaitSeconds: number;
  meanBoundedSlowdown: number;
  /** From 0 to 1, between the first submission and the last end. */
  utilization: number;
}

export interface SizeClass {
  /** Processors, both ends included. */
  least: number;
  most: number;
  jobs: number;
  medianWaitSeconds: number;
  meanWaitSeconds: number;
  maxWaitSeconds: number;
}

export interface Series {
  /** The replay is cut into periods of this length, from the first submission. */
  periodSeconds: number;
  /** Means over each period. */
  utilization: number[];
  queuedJobs: number[];
  waitsBySize: SizeClass[];
}

/** From its submission to its end, a job waits and runs in turn. Time spent frozen is waiting. */
function spansOf(job: Scheduled, state: "waits" | "runs"): [fromMs: number, toMs: number][] {
  const changes = [job.submitMs, job.startMs, ...(job.pausesMs ?? []), job.endMs];
  const spans: [number, number][] = [];
  for (let at = state === "waits" ? 1 : 2; at < changes.length; at += 2)
    spans.push([changes[at - 1] as number, changes[at] as number]);
  return spans;
}

const runMsOf = (job: Scheduled): number =>
  spansOf(job, "runs").reduce((total, [fromMs, toMs]) => total + toMs - fromMs, 0);
const waitMsOf = (job: Scheduled): number => job.endMs - job.submitMs - runMsOf(job);

type Measure = (job: Scheduled) => number;
const sum = (jobs: readonly Scheduled[], of: Measure): number =>
  jobs.reduce((total, job) => total + of(job), 0);
const most = (jobs: readonly Scheduled[], of: Measure): number =>
  jobs.reduce((greatest, job) => Math.max(greatest, of(job)), 0);

function spanOf(jobs: readonly Scheduled[]): { firstMs: number; spanMs: number } {
  const firstMs = jobs[0]?.submitMs ?? 0;
  return { firstMs, spanMs: most(jobs, (job) => job.endMs) - firstMs };
}

function waitsOf(jobs: readonly Scheduled[]): Omit<Metrics, "meanBoundedSlowdown" | "utilization"> {
  return {
    jobs: jobs.length,
    meanWaitSeconds: sum(jobs, waitMsOf) / jobs.length / 1000,
    maxWaitSeconds: most(jobs, waitMsOf) / 1000,
  };
}

/** `jobs` are in order of submission, and there is at least one. */
export function metricsOf(jobs: readonly Scheduled[], procs: number): Metrics {
  const slowdownOf: Measure = (job) =>
    Math.max(1, (job.endMs - job.submitMs) / Math.max(runMsOf(job), SLOWDOWN_FLOOR_MS));
  return {
    ...waitsOf(jobs),
    meanBoundedSlowdown: sum(jobs, slowdownOf) / jobs.length,
    utilization: sum(jobs, (job) => job.size * runMsOf(job)) / (procs * spanOf(jobs).spanMs),
  };
}

export function seriesOf(jobs: readonly Scheduled[], procs: number): Series {
  const { firstMs, spanMs } = spanOf(jobs);
  const periodMs = spanMs / PERIODS;
  const spread = (means: number[], fromMs: number, toMs: number, height: number): void => {
    const [from, to] = [(fromMs - firstMs) / periodMs, (toMs - firstMs) / periodMs];
    for (let period = Math.floor(from); period < Math.min(to, PERIODS); period++) {
      const overlap = Math.min(to, period + 1) - Math.max(from, period);
      means[period] = (means[period] ?? 0) + height * overlap;
    }
  };
  const utilization = new Array<number>(PERIODS).fill(0);
  const queuedJobs = new Array<number>(PERIODS).fill(0);
  for (const job of jobs) {
    for (const span of spansOf(job, "runs")) spread(utilization, ...span, job.size / procs);
    for (const span of spansOf(job, "waits")) spread(queuedJobs, ...span, 1);
  }
  const waitsBySize = sizeClassesOf(jobs, procs);
  return { periodSeconds: periodMs / 1000, utilization, queuedJobs, waitsBySize };
}

/** Sizes 1, 2, 3 to 4, 5 to 8 and so on. */
function sizeClassesOf(jobs: readonly Scheduled[], procs: number): SizeClass[] {
  const classes: SizeClass[] = [];
  for (let least = 1, top = 1; least <= procs; least = top + 1, top *= 2) {
    const members = jobs.filter(({ size }) => size >= least && size <= top);
    if (members.length === 0) continue;
    const waitsMs = members.map(waitMsOf).sort((a, b) => a - b);
    const middle = (waitsMs.length - 1) / 2;
    const medianMs = ((waitsMs[Math.floor(middle)] ?? 0) + (waitsMs[Math.ceil(middle)] ?? 0)) / 2;
    const medianWaitSeconds = medianMs / 1000;
    classes.push({ least, most: Math.min(top, procs), ...waitsOf(members), medianWaitSeconds });
  }
  return classes;
}
