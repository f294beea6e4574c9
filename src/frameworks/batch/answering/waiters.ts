/** Requests that wait for a job to change, and the news that goes to all gateways. */

import { setTimer, takeDue } from "../../../actors/timers.ts";
import type { Asker, Turn } from "../../../actors/turn.ts";
import { GATEWAYS } from "../../../protocol/address.ts";
import { ensure } from "../../../protocol/collections.ts";
import { type Answer, type BatchRequest, refusal } from "../../../protocol/requests.ts";
import type { AttemptPage } from "../../../protocol/views.ts";
import type { Scheduler, Waiter } from "../scheduler.ts";
import { isRepeated } from "../state/schedules.ts";
import { keyFor } from "../state/table.ts";
import { findJobId } from "../submitting/names.ts";
import { answer, noRoom, viewJob } from "./requests.ts";

const MAX_WAITERS = 200_000;
/** Jobs in one frame of news. The rest follow with the next. */
const MAX_ANNOUNCED = 2000;

/** Refused while the journal has no room. What is not stored yet may need a checkpoint again. */
const NEED_ROOM: ReadonlySet<BatchRequest["type"]> = new Set([
  "submit",
  "cancelJob",
  "cancelJobs",
  "cancelTasks",
  "requeueJob",
  "holdJob",
  "releaseJob",
  "releaseJobs",
  "retryJob",
  "updateJob",
  "scaleJob",
  "rollBackJob",
  "restartJob",
  "forgetVolume",
  "setSecret",
  "removeSecret",
  "siftCheckpoints",
  "addSchedule",
  "removeSchedule",
  "releaseSchedules",
  "takeNotifications",
]);

interface Reply {
  readonly asker: Asker;
  readonly answer: Answer<unknown>;
}

/** The answer, unless the request waits. `stall` is why the journal has no room, if it has none. */
export function ask(
  turn: Turn,
  scheduler: Scheduler,
  asker: Asker,
  request: BatchRequest,
  stall: string | null,
): Answer<unknown> | undefined {
  if (stall !== null && NEED_ROOM.has(request.type) && !isStored(scheduler, request))
    return noRoom(stall);
  if (request.type === "submit" && request.waitMs) {
    const submitted = answer(turn, scheduler, request) as Answer<{ id: string }>;
    if ("refusal" in submitted) return submitted;
    const { user, waitMs } = request;
    const { id } = submitted.result;
    const show = { type: "showJob", user, job: id, waitMs } as const;
    const waiter = { ...asker, job: Number(id), request: show, isSubmitter: true };
    // The job is taken, so too many waiters must not look like its refusal.
    return scheduler.waiterTimers.byKey.size < MAX_WAITERS
      ? wait(turn, scheduler, waiter)
      : submitted;
  }
  if ((request.type !== "showJob" && request.type !== "listAttempts") || !request.waitMs) {
    return answer(turn, scheduler, request);
  }
  const found = findJobId(scheduler.table, request.user, request.job);
  if ("refusal" in found) return found;
  const job = found.result;
  return wait(turn, scheduler, { ...asker, job, request: { ...request, job: `${job}` } });
}

function wait(turn: Turn, scheduler: Scheduler, waiter: Waiter): Answer<unknown> | undefined {
  dismiss(scheduler, waiter);
  const news = newsFor(turn, scheduler, waiter);
  if (news !== undefined) return news;
  if (scheduler.waiterTimers.byKey.size >= MAX_WAITERS) {
    return refusal("full", `${MAX_WAITERS} requests are waiting already`);
  }
  ensure(scheduler.waiters, waiter.job, () => new Map()).set(keyOf(waiter), waiter);
  setTimer(scheduler.waiterTimers, waiter, turn.nowMs + (waiter.request.waitMs ?? 0));
  return undefined;
}

/** For a job that is withdrawn, as there is no room to store it. */
export function refuseSubmitters(scheduler: Scheduler, job: number, stall: string): Reply[] {
  const waiters = [...(scheduler.waiters.get(job)?.values() ?? [])];
  return waiters
    .filter(({ isSubmitter }) => isSubmitter)
    .map((waiter) => {
      dismiss(scheduler, waiter);
      return { asker: waiter, answer: noRoom(stall) };
    });
}

function answerFor(turn: Turn, scheduler: Scheduler, waiter: Waiter): Answer<unknown> {
  if (!waiter.isSubmitter) return answer(turn, scheduler, waiter.request);
  return { result: { id: `${waiter.job}`, job: viewJob(scheduler, waiter.job) } };
}

/** With no room, a key that is known is stored, as the others were withdrawn. */
function isStored({ table }: Scheduler, request: BatchRequest): boolean {
  if (request.type === "addSchedule") return isRepeated(table.schedules, request);
  return request.type === "submit" && table.keys.has(keyFor(request.user, request.key));
}

function keyOf({ from, id }: Asker): string {
  return `${from} ${id}`;
}

function dismiss({ waiters, waiterTimers }: Scheduler, waiter: Waiter): void {
  const others = waiters.get(waiter.job);
  const earlier = others?.get(keyOf(waiter));
  if (others === undefined || earlier === undefined) return;
  setTimer(waiterTimers, earlier, Infinity);
  others.delete(keyOf(waiter));
  if (others.size === 0) waiters.delete(waiter.job);
}

function newsFor(turn: Turn, scheduler: Scheduler, waiter: Waiter): Answer<unknown> | undefined {
  const { job, request } = waiter;
  const hasEnded = !scheduler.table.jobs.has(job);
  if (request.type === "showJob" && !hasEnded) return undefined;
  const news = answerFor(turn, scheduler, waiter);
  if (hasEnded || request.type === "showJob" || "refusal" in news) return news;
  const { cursor, version } = news.result as AttemptPage;
  return cursor > request.cursor || version !== request.version ? news : undefined;
}

/** For those whose jobs have changed, or whose time is up. */
export function wakeWaiters(turn: Turn, scheduler: Scheduler, changed: Iterable<number>): Reply[] {
  const replies: Reply[] = [];
  const wake = (waiter: Waiter, news: Answer<unknown> | undefined): void => {
    if (news === undefined) return;
    dismiss(scheduler, waiter);
    replies.push({ asker: waiter, answer: news });
  };
  for (const job of changed) {
    for (const waiter of scheduler.waiters.get(job)?.values() ?? [])
      wake(waiter, newsFor(turn, scheduler, waiter));
  }
  for (const waiter of takeDue(scheduler.waiterTimers, turn.nowMs)) {
    wake(waiter, answerFor(turn, scheduler, waiter));
  }
  return replies;
}

/** Once a heartbeat, however often the jobs changed. */
export function announce(turn: Turn, scheduler: Scheduler): void {
  const { unannounced } = scheduler;
  const { heartbeatMs } = turn.timing;

  if (turn.nowMs >= scheduler.announceAtMs) {
    const jobs = [];
    for (const id of unannounced) {
      unannounced.delete(id);
      const job = viewJob(scheduler, id);
      if (job !== undefined && jobs.push(job) === MAX_ANNOUNCED) break;
    }
    turn.effects.push({ type: "send", to: GATEWAYS, frame: { type: "events", jobs } });
    scheduler.announceAtMs = Infinity;
  }
  if (unannounced.size > 0)
    scheduler.announceAtMs = Math.min(scheduler.announceAtMs, turn.nowMs + heartbeatMs);
}
