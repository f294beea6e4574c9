import { basename } from "node:path";
import type { Policy } from "../../actors/settings.ts";
import { InputError } from "../../job-file/errors.ts";
import { type Metrics, metricsOf, type Series, seriesOf } from "./metrics.ts";
import { readTrace } from "./read.ts";
import { type ScheduleOptions, schedule } from "./schedule.ts";
import type { Skipped, TraceJob } from "./trace.ts";

interface ReplayOptions extends Pick<ScheduleOptions, "gangs" | "onProgress"> {
  /** An SWF file or the output of `sacct`, plain or gzipped; `-` is stdin. */
  readonly path: string;
  readonly policy?: Policy | undefined;
  /** By default, what the trace's header says. */
  readonly procs?: number | undefined;
  /** Only the first so many jobs, counted after skipping and sorting. */
  readonly limit?: number | undefined;
}

export interface ReplayResult extends Metrics {
  /** The file's name. */
  trace: string;
  policy: Policy;
  procs: number;
  /** Of the whole file, whatever the limit. */
  skipped: Skipped;
  series: Series;
  /** How long the same jobs really waited, if the trace says. */
  recorded?: Pick<Metrics, "meanWaitSeconds" | "maxWaitSeconds">;
}

function recordedOf(jobs: readonly TraceJob[]): Pick<ReplayResult, "recorded"> {
  const waits = jobs.flatMap(({ waitedMs }) => (waitedMs === undefined ? [] : waitedMs / 1000));
  if (waits.length < jobs.length) return {};
  const meanWaitSeconds = waits.reduce((sum, wait) => sum + wait) / waits.length;
  return { recorded: { meanWaitSeconds, maxWaitSeconds: waits.reduce((a, b) => Math.max(a, b)) } };
}

/** Throws `InputError` for a trace that cannot be read. The replay itself does not yield. */
export async function replayTrace(options: ReplayOptions): Promise<ReplayResult> {
  const { path, policy = "default", limit } = options;
  if (limit !== undefined && !(Number.isInteger(limit) && limit > 0)) {
    throw new InputError("--limit must be a whole number above 0");
  }
  const { jobs, procs, skipped, isSlurm } = await readTrace(path, options.procs);
  const scheduled = schedule(jobs.slice(0, limit), { ...options, policy, procs, isSlurm });
  return {
    trace: path === "-" ? "stdin" : basename(path),
    policy,
    procs,
    ...metricsOf(scheduled, procs),
    ...recordedOf(jobs.slice(0, limit)),
    skipped,
    series: seriesOf(scheduled, procs),
  };
}
