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
  if ((request.type !== "showJob" && request.type !== "listAttempts") || !request.waitMs) {
    return answer(turn, scheduler, request);
  }
  const found = findJobId(scheduler.table, request.user, request.job);
  if ("refusal" in found) return found;
  const waiter = { ...asker, job: found.result, request: { ...request, job: `${found.result}` } };
  dismiss(scheduler, waiter);
  const news = newsFor(turn, scheduler, waiter);
  if (news !== undefined) return news;
  if (scheduler.waiterTimers.byKey.size >= MAX_WAITERS) {
    return refusal("full", `${MAX_WAITERS} requests are waiting already`);
  }
  ensure(scheduler.waiters, waiter.job, () => new Map()).set(keyOf(waiter), waiter);
  setTimer(scheduler.waiterTimers, waiter, turn.nowMs + request.waitMs);
  return undefined;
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

function newsFor(
  turn: Turn,
  scheduler: Scheduler,
  { job, request }: Waiter,
): Answer<unknown> | undefined {
  const hasEnded = !scheduler.table.jobs.has(job);
  if (request.type === "showJob" && !hasEnded) return undefined;
  const news = answer(turn, scheduler, request);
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
    wake(waiter, answer(turn, scheduler, waiter.request));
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
