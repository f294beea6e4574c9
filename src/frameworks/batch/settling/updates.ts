/** Takes in what an agent says of an attempt, whatever the kind of its job. */

import { kill } from "../../../actors/framework/actions.ts";
import type { Driver } from "../../../actors/framework/driver.ts";
import type { Turn } from "../../../actors/turn.ts";
import { attemptOfCheckpoint } from "../../../protocol/checkpoints.ts";
import { ensure } from "../../../protocol/collections.ts";
import { LOAN_REASONS } from "../../../protocol/loans.ts";
import { type Ending, isEnding, type Update } from "../../../protocol/slot.ts";
import { noteEnd, noteStart } from "../answering/statistics.ts";
import { openGates } from "../placing/gates.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import { roundOf, statusOf } from "../state/component.ts";
import {
  componentOf,
  demandId,
  isApplication,
  type Job,
  type LiveAttempt,
  parseId,
} from "../state/job.ts";
import {
  createSetbacks,
  failuresInRow,
  pause,
  pauseAfter,
  preferElsewhere,
  type Setbacks,
  setbacksOfTask,
} from "../state/setbacks.ts";
import { hasFailedToStart, judgeFailedStart, noteRun } from "./failed-starts.ts";

/** Returns the attempt, unless it is none of the scheduler's, and the update as it was judged. */
export function takeUpdate(
  turn: Turn,
  scheduler: Scheduler,
  driver: Driver,
  update: Update,
): { job: Job; live: LiveAttempt; update: Update } | undefined {
  const { table, statistics } = scheduler;
  const [id, attempt] = parseId(update.task);
  const job = table.jobs.get(id);
  const live = job?.live.get(attempt);
  // One that was given up for lost, and may be running elsewhere by now.
  if (job === undefined || live === undefined) return void kill(driver, update.task);
  noteStart(statistics, job, update.startedAt);
  statistics.suspensions += Math.max(0, (update.suspensions ?? 0) - (live.suspensions ?? 0));
  if (isEnding(update)) {
    const judged = judgeStart(turn, scheduler, job, live, update);
    takeEnding(turn, scheduler, job, live, judged);
    return { job, live, update: judged };
  }
  const { state } = update;
  live.phase = state === "suspended" || state === "quiesced" ? state : "running";
  if (state === "quiesced") roundOf(componentOf(job, live));
  live.startedAt = update.startedAt;
  live.suspensions = update.suspensions;
  live.pauses = update.pauses;
  live.loan = LOAN_REASONS.find((reason) => reason === update.reason);
  job.startedAt ??= update.startedAt ?? null;
  table.touched.set(id, job);
  return { job, live, update };
}

function setbacksOf({ setbacks }: Scheduler, job: Job, live: LiveAttempt): Setbacks {
  return ensure(setbacks, demandId(job, live.component), createSetbacks);
}

function agentOf({ agents }: Job, live: LiveAttempt): string {
  return agents[live.agent]?.name ?? "";
}

/** A failed start that another agent may make good counts as `dropped`, and so spends nothing. */
function judgeStart(
  { nowMs, wallMs }: Turn,
  scheduler: Scheduler,
  job: Job,
  live: LiveAttempt,
  ending: Ending,
): Ending {
  if (!hasFailedToStart(ending)) return ending;
  const { task, reason = "" } = ending;
  const failure = { job, live, agent: agentOf(job, live), reason, nowMs };
  const verdict = judgeFailedStart(setbacksOf(scheduler, job, live), failure);
  if (verdict === "givesUp" && job.reason === null)
    commit(scheduler, { type: "gaveUp", job: job.id, at: wallMs, component: live.component });
  return verdict === "moves" ? { task, state: "dropped", reason } : ending;
}

function takeEnding(
  turn: Turn,
  scheduler: Scheduler,
  job: Job,
  live: LiveAttempt,
  { task, ...ended }: Ending,
): void {
  const component = componentOf(job, live);
  const { cursor, spec } = component;
  const { state, ranMs } = ended;
  ended.startedAt ??= live.startedAt;
  ended.pauses ??= live.pauses;
  // By naming another's checkpoint, an agent would be let read it with the next attempt.
  if (ended.checkpoint !== undefined && attemptOfCheckpoint(ended.checkpoint) !== task)
    ended.checkpoint = undefined;
  if (state !== "cancelled" || ended.startedAt !== undefined) noteEnd(scheduler.statistics, state);
  const attempt = parseId(task)[1];
  commit(scheduler, { type: "ended", job: job.id, at: turn.wallMs, attempt, ended });
  if (state === "succeeded") openGates(scheduler, job, live);
  if (state !== "failed" && scheduler.setbacks.size === 0) return;

  const isPending = statusOf(component, live.ordinal) === "pending";
  // An instance has its pause in its slot. A gang is judged only once all of it has ended.
  const isRetried = state === "failed" && !isApplication(job) && (isPending || spec.gang);
  const setbacks = isRetried
    ? setbacksOf(scheduler, job, live)
    : scheduler.setbacks.get(demandId(job, live.component));
  if (setbacks === undefined) return;
  const agent = agentOf(job, live);
  if (ranMs !== undefined && !hasFailedToStart(ended)) noteRun(setbacks, component, agent);
  if (!isPending && !spec.gang) setbacks.tasks.delete(live.ordinal);
  const ordinal = spec.gang ? 0 : live.ordinal;
  // A retry that was given back from a queue has not had its turn elsewhere yet.
  const isGivenBack = state === "dropped" && isPending && !spec.gang && !isApplication(job);
  const failedOn = setbacks.tasks.get(ordinal)?.agent;
  if (isGivenBack && failedOn && failedOn !== agent) preferElsewhere(setbacks, ordinal, turn.nowMs);
  if (!isRetried || setbacks.paused.byKey.has(ordinal)) return;
  const own = setbacksOfTask(setbacks, ordinal);
  own.failures = failuresInRow(own.failures, ranMs);
  pause(setbacks, ordinal, agent, turn.nowMs + pauseAfter(own.failures));
  if (!spec.gang) component.cursor = cursor;
}
