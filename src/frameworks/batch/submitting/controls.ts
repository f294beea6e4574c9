/** Stopping, repeating and signalling a job's tasks. Each returns the refusal, if there is one. */
import { signal } from "../../../actors/framework/actions.ts";
import type { Turn } from "../../../actors/turn.ts";
import { append } from "../../../protocol/collections.ts";
import { type Answer, type RequestOf, refusal } from "../../../protocol/requests.ts";
import type { SignalTarget } from "../../../protocol/signals.ts";
import { stopOrdered } from "../placing/demands.ts";
import { targetOnHolder } from "../placing/slurm.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import { cancellable, namedTasks, requeueable } from "../settling/orders.ts";
import { retryable } from "../settling/records.ts";
import { indexOf, ordinalOf } from "../state/component.ts";
import {
  attemptId,
  componentOf,
  demandId,
  failedDependencyOf,
  isApplication,
  type Job,
  stateOf,
} from "../state/job.ts";
import { stopWaiting } from "../state/setbacks.ts";
import { update, whyNoUpdate } from "./changes.ts";
import { whyLacking } from "./needs.ts";
import { whyTooFullToRetry } from "./revival.ts";

/** So that cancelling a whole queue does not silence the scheduler. */
const MAX_CANCELLED_AT_ONCE = 2000;

type Refused = Answer<never> | undefined;

export function whyNoSuchTasks(job: Job, indices: readonly number[] | undefined): Refused {
  const unknown = indices?.find((index) =>
    job.components.every((one) => ordinalOf(one, index) === undefined),
  );
  return unknown === undefined
    ? undefined
    : refusal("invalid", `job ${job.id} has no task ${unknown}`);
}

/** Returns how many. The newest go first, or those that wait for the others would start. */
export function cancelSome(
  { wallMs }: Turn,
  scheduler: Scheduler,
  { ofUser, name, state }: RequestOf<"cancelJobs">,
): number {
  const { ids, jobs } = scheduler.table;
  const found: number[] = [];
  for (let at = ids.length - 1; at >= 0 && found.length < MAX_CANCELLED_AT_ONCE; at -= 1) {
    const job = jobs.get(ids[at] as number);
    if (job?.user !== ofUser || job.reason !== null || (name ?? job.name) !== job.name) continue;
    if (state === undefined || state === stateOf(job)) found.push(job.id);
  }
  for (const job of found)
    commit(scheduler, { type: "cancelled", job, at: wallMs, reason: "cancelled" });
  return found.length;
}

export function control(
  turn: Turn,
  scheduler: Scheduler,
  job: Job,
  request: RequestOf<"cancelTasks" | "requeueJob" | "signalJob" | "retryJob">,
): Refused {
  switch (request.type) {
    case "cancelTasks":
      return cancelTasks(turn, scheduler, job, request);
    case "requeueJob":
      return requeue(turn, scheduler, job, request);
    case "signalJob":
      return signalTasks(scheduler, job, request);
    case "retryJob":
      return retry(turn, scheduler, job, request);
  }
}

function cancelTasks(
  { wallMs }: Turn,
  scheduler: Scheduler,
  job: Job,
  { indices }: RequestOf<"cancelTasks">,
): Refused {
  if (isApplication(job))
    return refusal("invalid", `job ${job.id} is an application: use \`allot job scale\``);
  if (job.components.every((one) => cancellable(one, indices).length === 0)) return undefined;
  commit(scheduler, { type: "tasksCancelled", job: job.id, at: wallMs, indices });
  for (const [at, component] of job.components.entries()) {
    const setbacks = scheduler.setbacks.get(demandId(job, at));
    if (setbacks) for (const one of namedTasks(component, indices)) stopWaiting(setbacks, one);
  }
  stopOrdered(scheduler.driver, job);
  return undefined;
}

function requeue(
  { wallMs }: Turn,
  scheduler: Scheduler,
  job: Job,
  { key, indices }: RequestOf<"requeueJob">,
): Refused {
  const { id, components } = job;
  if (job.retryKeys.includes(key)) return undefined;
  if (isApplication(job))
    return refusal("invalid", `job ${id} is an application: use \`allot job restart\``);
  if (components.some(({ spec }) => spec.requeue === false))
    return refusal("conflict", `job ${id} was submitted as one that is never requeued`);
  if (job.reason !== null && job.endedAt === null)
    return refusal("conflict", `job ${id} is being cancelled`);
  if (components.every((_, at) => requeueable(job, at, indices).length === 0))
    return noneRunning(job, indices, job.endedAt === null ? "" : ": use `allot job retry`");
  commit(scheduler, { type: "requeued", job: id, at: wallMs, key, indices });
  stopOrdered(scheduler.driver, job);
  return undefined;
}

function signalTasks(
  scheduler: Scheduler,
  job: Job,
  { order, indices }: RequestOf<"signalJob">,
): Refused {
  const named = indices && new Set(indices);
  const byTarget = new Map<SignalTarget | undefined, string[]>();
  for (const [attempt, live] of job.live) {
    const component = componentOf(job, live);
    const { slurm, gang } = component.spec;
    if (live.phase === "queued" || named?.has(indexOf(component, live.ordinal)) === false) continue;
    const to = slurm && gang && live.ordinal > 0 ? targetOnHolder(order.to) : order.to;
    append(byTarget, to, attemptId(job, attempt));
  }
  if (byTarget.size === 0) return noneRunning(job, indices);
  const { driver } = isApplication(job) ? scheduler.supervisor : scheduler;
  for (const [to, tasks] of byTarget) if (to) signal(driver, tasks, { ...order, to });
  return undefined;
}

function noneRunning({ id }: Job, indices: readonly number[] | undefined, hint = ""): Refused {
  return refusal("conflict", `job ${id} has no ${indices ? "such " : ""}running task${hint}`);
}

function retry(
  turn: Turn,
  scheduler: Scheduler,
  job: Job,
  request: RequestOf<"retryJob">,
): Refused {
  const { key, indices, timeLimitMs, resources } = request;
  if (job.retryKeys.includes(key)) return undefined;
  const change = { timeLimitMs, resources };
  const specs = job.components.flatMap(({ spec, replicas }) => (replicas?.isRemoved ? [] : spec));
  const refused =
    whyNoRetry(job, indices) ??
    whyNoUpdate(scheduler, job, change) ??
    whyLacking(scheduler.table, job, specs, job);
  if (refused !== undefined) return refused;
  const full = whyTooFullToRetry(scheduler.table, job);
  if (full !== undefined) return refusal("full", full);
  commit(scheduler, { type: "retried", job: job.id, at: turn.wallMs, key, indices });
  // In the same step, so that no task starts again as it was.
  const reopened = scheduler.table.jobs.get(job.id);
  return reopened && (timeLimitMs || resources)
    ? update(turn, scheduler, reopened, change)
    : undefined;
}

function whyNoRetry(job: Job, indices: readonly number[] | undefined): Refused {
  if (job.reason !== null && job.endedAt === null) {
    return refusal("conflict", `job ${job.id} is still being cancelled: retry once it has ended`);
  }
  if (job.reason === "storage-full")
    return refusal("conflict", `job ${job.id} was refused: submit it again`);
  if (job.components.some((component) => retryable(component, indices).length > 0))
    return undefined;
  const awaited = job.after.join(", ") || failedDependencyOf(job);
  const hint = awaited ? `: retry job ${awaited}, which it depends on` : "";
  return refusal(
    "conflict",
    `job ${job.id} has no ${indices ? "such " : ""}failed task to retry${hint}`,
  );
}
