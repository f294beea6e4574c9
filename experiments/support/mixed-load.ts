/** Batch and interactive jobs for a machine of whole nodes, arriving at a given load. */
import { Random } from "../../src/simulator/random.ts";
import type { Trace } from "../../src/simulator/replay/trace.ts";
import { exponentialMs, mean, range, sum } from "./statistics.ts";

export const NODES = 1056;
const IMAGES = 10;
const MINUTE_MS = 60_000;
const INTERACTIVE_SIZES = [50, 100, 150];
const INTERACTIVE_MS = [10 * MINUTE_MS, 120 * MINUTE_MS] as const;

export interface PlannedJob {
  readonly atMs: number;
  readonly size: number;
  readonly runMs: number;
  readonly estimateMs: number;
  readonly image: number;
  readonly isInteractive: boolean;
}

/**
 * Without a trace: 1 to 512 nodes and a minute to 12 hours, both log-uniform, with time limits of
 * up to four times that. Only the spacing of arrivals counts, as `mixIn` scales them.
 */
export function drawBatchJobs(seed: number, count: number, trace?: Trace): PlannedJob[] {
  const random = new Random(seed, 1);
  const upTo = (most: number): number => most ** (random.int(0, 1e6) / 1e6);
  const rest = () => ({ image: random.int(1, IMAGES), isInteractive: false });
  if (trace !== undefined) {
    return trace.jobs.slice(0, count).map(({ submitMs, size, runMs, estimateMs }) => ({
      atMs: submitMs - (trace.jobs[0]?.submitMs ?? 0),
      size: Math.max(1, Math.floor((size * NODES) / trace.procs)),
      runMs: Math.min(runMs, estimateMs),
      estimateMs,
      ...rest(),
    }));
  }
  let atMs = 0;
  return range(count).map(() => {
    atMs += exponentialMs(random, MINUTE_MS);
    const runMs = Math.round(MINUTE_MS * upTo(720));
    return {
      atMs,
      size: Math.round(upTo(512)),
      runMs,
      estimateMs: Math.round(runMs * upTo(4)),
      ...rest(),
    };
  });
}

/**
 * In order of arrival, with a Poisson stream of interactive jobs that is `part` of the load. `load`
 * is all that arrives, as a part of what the machine could do.
 */
export function mixIn(
  seed: number,
  batch: readonly PlannedJob[],
  part: number,
  load: number,
): PlannedJob[] {
  const random = new Random(seed, 2);
  const spanMs = sum(batch.map(({ size, runMs }) => size * runMs)) / (NODES * load * (1 - part));
  const stretch = spanMs / Math.max(1, batch.at(-1)?.atMs ?? 1);
  const jobs = batch.map((job) => ({ ...job, atMs: Math.round(job.atMs * stretch) }));
  const gapMs = (mean(INTERACTIVE_SIZES) * mean(INTERACTIVE_MS)) / (NODES * load * part);
  for (let atMs = 0; atMs < spanMs; atMs += exponentialMs(random, gapMs)) {
    jobs.push({
      atMs,
      size: random.pick(INTERACTIVE_SIZES),
      runMs: random.within(INTERACTIVE_MS),
      estimateMs: INTERACTIVE_MS[1],
      image: random.int(1, IMAGES),
      isInteractive: true,
    });
  }
  return jobs.sort((a, b) => a.atMs - b.atMs);
}
