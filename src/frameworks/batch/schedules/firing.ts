/**
 * A schedule's job and its step to the next time are records of one step, which are stored together
 * or not at all. That is why no time fires twice, whichever scheduler comes next.
 */

import { log, type Turn } from "../../../actors/turn.ts";
import { tooOldTo } from "../../../protocol/capabilities.ts";
import { isoTime } from "../../../protocol/time.ts";
import { advance } from "../../../statecharts/chart.ts";
import { type ScheduleEvent, scheduleChart } from "../../../statecharts/schedule.ts";
import { refuseRole } from "../../library/access.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import { type Progress, runKey, type Schedule, type Schedules } from "../state/schedules.ts";
import { admit } from "../submitting/admission.ts";
import { spend, unspentTimeAfter } from "./times.ts";

/** So that midnight does not silence the scheduler. The rest follow in the next step. */
export const MAX_MOVED_PER_STEP = 100;
/**
 * A late run also stands for the times of this long before it. Earlier ones that it passed over stay
 * unspent, or a clock that leapt a year ahead and was put right would stop the schedule for a year.
 */
const CLOCK_SLACK_MS = 60_000;

/** Fires those whose time has come, and returns when to look again. */
export function fireSchedules(turn: Turn, scheduler: Scheduler): number {
  const { schedules } = scheduler.table;
  const { wallMs, nowMs, timing } = turn;
  // Only a leader can say whose tokens still work.
  if (schedules.all.size === 0 || scheduler.driver.state !== "active") return Infinity;
  schedules.quiet ??= quietSpan(schedules);
  const { from, until } = schedules.quiet;
  // The wall clock may jump meanwhile, so no sleep is long.
  if (from <= wallMs && wallMs < until) return nowMs + Math.min(until - wallMs, timing.heartbeatMs);
  const stirred = [...schedules.all.values()]
    .filter(({ progress }) => wallMs >= dueAt(progress) || wallMs < plannedFrom(progress))
    .sort((a, b) => dueAt(a.progress) - dueAt(b.progress));
  for (const schedule of stirred.slice(0, MAX_MOVED_PER_STEP)) {
    const { overlap, progress } = schedule;
    const event: ScheduleEvent =
      wallMs >= dueAt(progress)
        ? { type: "due", overlap, unended: unendedJobs(scheduler, progress).length }
        : { type: "clockWentBack" };
    moveSchedule(turn, scheduler, schedule, event);
  }
  return nowMs;
}

function dueAt({ state, nextAt }: Progress): number {
  return state === "active" ? (nextAt ?? Infinity) : Infinity;
}

function plannedFrom({ state, plannedAt }: Progress): number {
  return state === "active" ? plannedAt - CLOCK_SLACK_MS : -Infinity;
}

function quietSpan({ all }: Schedules): { from: number; until: number } {
  const span = { from: -Infinity, until: Infinity };
  for (const { progress } of all.values()) {
    span.from = Math.max(span.from, plannedFrom(progress));
    span.until = Math.min(span.until, dueAt(progress));
  }
  return span;
}

function unendedJobs({ table }: Scheduler, { jobs }: Progress): number[] {
  return jobs.filter((id) => table.jobs.has(id));
}

export function moveSchedule(
  turn: Turn,
  scheduler: Scheduler,
  schedule: Schedule,
  event: ScheduleEvent,
): void {
  const { user, name } = schedule;
  const progress = { ...schedule.progress };
  const { wallMs } = turn;
  const { plannedAt, spent } = progress;
  const time = progress.nextAt ?? wallMs;
  const unended = unendedJobs(scheduler, progress);
  for (const action of advance(scheduleChart, progress, event)) {
    switch (action) {
      case "submit":
      case "submitBehind":
        submitRun(turn, scheduler, schedule, progress, action === "submit" ? [] : unended);
        break;
      case "skip":
        skip(progress, time, `job ${unended[0]} had not ended`);
        break;
      case "spendTime":
        progress.spent = spend(spent, [plannedAt, time], [wallMs - CLOCK_SLACK_MS, wallMs]);
        break;
      case "forgoMissed":
        progress.spent = spend(spent, [0, wallMs]);
        break;
      case "plan":
        plan(turn, schedule, progress);
    }
  }
  commit(scheduler, { type: "scheduleMoved", user, name, progress });
}

function submitRun(
  turn: Turn,
  scheduler: Scheduler,
  schedule: Schedule,
  progress: Progress,
  behind: readonly number[],
): void {
  const time = progress.nextAt as number;
  const lostRight = whyNoRight(scheduler, schedule);
  if (lostRight !== undefined) return skip(progress, time, lostRight);
  const components = schedule.spec.components.map((one) => ({
    ...one,
    env: { ...one.env, ALLOT_SCHEDULED_AT: isoTime(time) },
  }));
  const spec = { ...schedule.spec, afterAny: behind.map(String), components };
  const key = runKey(schedule, time);
  const admitted = admit(turn, scheduler, { user: schedule.user, key, spec });
  if ("refusal" in admitted) return skip(progress, time, admitted.refusal.message);
  commit(scheduler, { type: "submitted", ...admitted.result });
  progress.jobs = [...behind, admitted.result.id];
  progress.lastSkip = null;
}

export const MASTER_TOO_OLD = `the master is ${tooOldTo(["schedules"])}: upgrade allot there`;

function whyNoRight({ driver }: Scheduler, { user, spec }: Schedule): string | undefined {
  if (driver.rights === null) return MASTER_TOO_OLD;
  const rights = driver.rights.get(user);
  return rights ? refuseRole({ user, ...rights }, spec.role) : `${user} has no token that works`;
}

function skip(progress: Progress, at: number, reason: string): void {
  progress.skipped += 1;
  progress.lastSkip = { at, reason };
}

function plan(turn: Turn, schedule: Schedule, progress: Progress): void {
  progress.plannedAt = turn.wallMs;
  try {
    progress.nextAt = unspentTimeAfter(schedule, progress.spent, turn.wallMs);
  } catch (error) {
    // This machine's Node may lack a zone that was known where the schedule was added.
    const { user, name } = schedule;
    const problem = (error as Error).message;
    log(turn, "error", "a schedule has stopped", { user, name, problem });
    progress.nextAt = null;
    skip(progress, turn.wallMs, problem);
  }
}
