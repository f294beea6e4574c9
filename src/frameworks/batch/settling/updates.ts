/** Takes in what an agent says of an attempt, whatever the kind of its job. */

import { kill } from "../../../actors/framework/actions.ts";
import type { Driver } from "../../../actors/framework/driver.ts";
import type { Turn } from "../../../actors/turn.ts";
import { isEnding, type Update } from "../../../protocol/slot.ts";
import { noteEnd, noteStart } from "../answering/statistics.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import { roundOf } from "../state/component.ts";
import { componentOf, type Job, type LiveAttempt, parseId } from "../state/job.ts";

/** Returns the attempt, unless it is none of the scheduler's. */
export function takeUpdate(
  turn: Turn,
  scheduler: Scheduler,
  driver: Driver,
  update: Update,
): { job: Job; live: LiveAttempt } | undefined {
  const { table, statistics } = scheduler;
  const [id, attempt] = parseId(update.task);
  const job = table.jobs.get(id);
  const live = job?.live.get(attempt);
  // One that was given up for lost, and may be running elsewhere by now.
  if (job === undefined || live === undefined) return void kill(driver, update.task);
  noteStart(statistics, job, update.startedAt);
  statistics.suspensions += Math.max(0, (update.suspensions ?? 0) - (live.suspensions ?? 0));
  if (isEnding(update)) {
    const { task: _, ...ended } = update;
    ended.startedAt ??= live.startedAt;
    ended.pauses ??= live.pauses;
    if (update.state !== "cancelled" || ended.startedAt !== undefined)
      noteEnd(statistics, update.state);
    commit(scheduler, { type: "ended", job: id, at: turn.wallMs, attempt, ended });
  } else {
    const { state } = update;
    live.phase = state === "suspended" || state === "quiesced" ? state : "running";
    if (state === "quiesced") roundOf(componentOf(job, live));
    live.startedAt = update.startedAt;
    live.suspensions = update.suspensions;
    live.pauses = update.pauses;
    job.startedAt ??= update.startedAt ?? null;
    table.touched.set(id, job);
  }
  return { job, live };
}
