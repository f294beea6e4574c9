/** Lets jobs start once their begin time has come, which is the one deadline on the wall clock. */
import { nextAtMs, setTimer, takeDue } from "../../../actors/timers.ts";
import type { Turn } from "../../../actors/turn.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import type { Job } from "../state/job.ts";

/** The wall clock may be set, so it is looked at this often while a job waits for it. */
const MAX_SLEEP_MS = 10_000;

/** After any change to the job. */
export function noteBegin({ nowMs, wallMs }: Turn, { deferred }: Scheduler, job: Job): void {
  if (job.beginAt === undefined && deferred.timers.byKey.size === 0) return;
  const at = job.endedAt === null ? (job.beginAt ?? Infinity) : Infinity;
  setTimer(deferred.timers, job.id, at);
  if (at < Infinity)
    deferred.checkAtMs = Math.min(deferred.checkAtMs, nowMs + Math.min(at - wallMs, MAX_SLEEP_MS));
}

/** Any record of a job that comes late enough ends its wait: see `settle`. */
export function beginDueJobs({ nowMs, wallMs }: Turn, scheduler: Scheduler): void {
  const { deferred } = scheduler;
  if (nowMs < deferred.checkAtMs) return;
  for (const job of takeDue(deferred.timers, wallMs))
    commit(scheduler, { type: "updated", job, at: wallMs });
  const leftMs = nextAtMs(deferred.timers) - wallMs;
  deferred.checkAtMs = leftMs === Infinity ? leftMs : nowMs + Math.min(leftMs, MAX_SLEEP_MS);
}
