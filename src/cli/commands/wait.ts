import { hasEnded } from "../../api/wire.ts";
import type { Api } from "../../client/api.ts";
import { parseDuration } from "../../job-file/units.ts";
import { MAX_TIMER_MS } from "../../protocol/time.ts";
import type { Job } from "../../protocol/views.ts";
import { connect } from "../connect.ts";
import { ProgressBar } from "../display/progress.ts";
import { notice, printJson } from "../display/streams.ts";
import { outcome } from "../display/words.ts";
import { EXIT } from "../exit.ts";
import { type CommonFlags, readFlag } from "../flags.ts";
import { reportWaiting, showProgress } from "../following.ts";

const WATCHED_STEP_MS = 250;
const UNWATCHED_STEP_MS = 15_000;
/** How long after `--timeout` a cluster that has gone silent is still waited for. */
const LAST_ANSWER_MS = 2000;

export async function wait(
  ids: string[],
  flags: CommonFlags & { timeout?: string },
): Promise<number> {
  const timeoutMs = readFlag("--timeout", flags.timeout, parseDuration) ?? Infinity;
  const deadlineMs = performance.now() + timeoutMs;
  const api = await connect(flags);
  // All are looked up first, so that a mistyped id is not found out hours later.
  const jobs: Job[] = [];
  for (const id of ids) jobs.push(await api.showJob(id));

  const bar = new ProgressBar();
  const patienceMs = timeoutMs + LAST_ANSWER_MS;
  const signal = patienceMs < MAX_TIMER_MS ? AbortSignal.timeout(patienceMs) : undefined;
  try {
    for (const [at, job] of jobs.entries()) {
      jobs[at] = await follow(api, job, { bar, deadlineMs, signal });
    }
  } catch (error) {
    if (!signal?.aborted) throw error;
  } finally {
    bar.close();
  }

  if (flags.json) await printJson(jobs);
  for (const job of jobs) {
    if (!hasEnded(job.state)) notice(`timed out: ${outcome(job)}`);
    else if (job.state !== "succeeded" || bar.isVisible) notice(outcome(job));
  }
  if (jobs.some(({ state }) => !hasEnded(state))) return EXIT.timedOut;
  return jobs.every(({ state }) => state === "succeeded") ? EXIT.done : EXIT.failed;
}

/** The job once it has ended, or as it is at the deadline. */
async function follow(
  api: Api,
  first: Job,
  options: { bar: ProgressBar; deadlineMs: number; signal: AbortSignal | undefined },
): Promise<Job> {
  if (hasEnded(first.state)) return first;
  const { bar, deadlineMs, signal } = options;
  const stepMs = bar.isVisible ? WATCHED_STEP_MS : UNWATCHED_STEP_MS;
  const finished = new AbortController();
  let job = first;
  if (bar.isVisible) {
    const isIdle = () => job.counts.running === 0;
    void reportWaiting(api, job.id, { bar, isIdle, signal: finished.signal });
  }
  try {
    do {
      showProgress(bar, job);
      const waitMs = Math.max(0, Math.min(stepMs, deadlineMs - performance.now()));
      job = await api.showJob(job.id, { waitMs, signal });
    } while (!hasEnded(job.state) && performance.now() < deadlineMs);
    return job;
  } finally {
    finished.abort();
  }
}
