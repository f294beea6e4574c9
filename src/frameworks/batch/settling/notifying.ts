/** Which changes to a job are to be told. They enter the outbox by the record that makes them. */
import { pack } from "../../../protocol/codec.ts";
import { showJob } from "../answering/views.ts";
import { DEPENDENCY_FAILED, type Job } from "../state/job.ts";
import { addNotification, type Outbox, removeNotification } from "../state/outbox.ts";
import type { RecordOf } from "../stored/format.ts";

export function owesBegin({ notify, hasToldBegin, startedAt }: Job): boolean {
  return notify?.includes("begin") === true && !hasToldBegin && startedAt !== null;
}

export function notifyBegin(outbox: Outbox, job: Job, view: Uint8Array): void {
  job.hasToldBegin = true;
  addNotification(outbox, job, "begin", view);
}

/** A job that was refused, as the disk had no room, never was one to its user. */
export function notifyEnd(outbox: Outbox, job: Job): void {
  const { notify, reason } = job;
  if (notify === undefined || reason === "storage-full") return;
  const shown = showJob(job);
  const view = pack(shown);
  // By its stored attempts, as a replay knows of no start but theirs.
  const hasRun = job.results.tail.length + job.results.pages.length > 0;
  if (hasRun && owesBegin(job)) notifyBegin(outbox, job, view);
  const hasFailed = shown.state === "failed" || reason === DEPENDENCY_FAILED;
  const event = hasFailed && notify.includes("fail") ? "fail" : "end";
  if (notify.includes(event)) addNotification(outbox, job, event, view);
}

export function forgetNotifications(outbox: Outbox, { id, notify }: Job): void {
  if (notify === undefined) return;
  for (const one of outbox.pending.values()) if (one.job === id) removeNotification(outbox, one);
}

export function changeOutbox(
  outbox: Outbox,
  { type, id }: RecordOf<"notifyFailed" | "notifyEnded">,
): void {
  const one = outbox.pending.get(id);
  if (one === undefined) return;
  if (type === "notifyEnded") removeNotification(outbox, one);
  else one.failures += 1;
}
