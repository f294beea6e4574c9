/** Hands notifications to the masters' notifiers, and hears how they fared. It waits for none. */
import { log, type Turn } from "../../../actors/turn.ts";
import { pack, unpack } from "../../../protocol/codec.ts";
import { type Delivery, NOTIFY_TIMEOUT_MS } from "../../../protocol/notifications.ts";
import type { RequestOf } from "../../../protocol/requests.ts";
import { backOffMs } from "../../../protocol/time.ts";
import type * as view from "../../../protocol/views.ts";
import { advance } from "../../../statecharts/chart.ts";
import { type NotificationEvent, notificationChart } from "../../../statecharts/notification.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import { owesBegin } from "../settling/notifying.ts";
import type { Notification } from "../state/outbox.ts";
import { showJob } from "./views.ts";

/** Long enough for a notifier to run its command and report. */
const PATIENCE_MS = NOTIFY_TIMEOUT_MS + 15_000;
const RETRY = { firstMs: 1000, factor: 3, maxMs: 3_600_000 };

/** For the jobs that this step has changed. */
export function noteBeginnings(turn: Turn, scheduler: Scheduler): void {
  for (const job of scheduler.table.touched.values()) {
    if (!owesBegin(job) || job.endedAt !== null) continue;
    commit(scheduler, { type: "begun", job: job.id, at: turn.wallMs, view: pack(showJob(job)) });
  }
}

export function takeNotifications(
  turn: Turn,
  scheduler: Scheduler,
  { reports, limit }: RequestOf<"takeNotifications">,
): Delivery[] {
  const { outbox } = scheduler.table;
  const { dropped } = outbox;
  if (dropped > 0) log(turn, "error", "too many notifications wait", { dropped });
  outbox.dropped = 0;
  for (const { id, failures, isDelivered } of reports) {
    const one = outbox.pending.get(id);
    if (one && (isDelivered || one.failures === failures))
      move(turn, scheduler, one, isDelivered ? "delivered" : "failed");
  }
  const taken: Delivery[] = [];
  // A job's end must not overtake its beginning.
  const seenJobs = new Set<number>();
  for (const one of outbox.pending.values()) {
    if (taken.length >= limit) break;
    if (seenJobs.has(one.job)) continue;
    seenJobs.add(one.job);
    const delivery = move(turn, scheduler, one, "asked");
    if (delivery) taken.push(delivery);
  }
  return taken;
}

function move(
  turn: Turn,
  scheduler: Scheduler,
  one: Notification,
  type: NotificationEvent["type"],
): Delivery | undefined {
  const { id, failures, event, job } = one;
  const { nowMs } = turn;
  for (const action of advance(notificationChart, one, { type, nowMs })) {
    switch (action) {
      case "handOut":
        one.deadlineMs = nowMs + PATIENCE_MS;
        return { id, failures, event, job: unpack(one.view) as view.Job };
      case "backOff":
        one.deadlineMs = nowMs + backOffMs(failures, RETRY.firstMs, RETRY.maxMs, RETRY.factor);
        commit(scheduler, { type: "notifyFailed", id });
        break;
      case "logLoss":
        log(turn, "error", "gave up a notification, as every try failed", { job, event });
        break;
      case "forget":
        commit(scheduler, { type: "notifyEnded", id });
    }
  }
  return undefined;
}
