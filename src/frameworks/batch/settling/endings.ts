/** What a change to a job leads to: its end, what becomes of those that depend on it, and expiry. */

import { type Component, hasSucceeded, isOver, moveTask, moveTasks } from "../state/component.ts";
import { unmetDependencies } from "../state/dependencies.ts";
import { expire, type FinalState, keepPage, shelve, unshelve } from "../state/history.ts";
import {
  type AppJob,
  CANNOT_START,
  DEPENDENCY_FAILED,
  hasEnded,
  isApplication,
  type Job,
  orNone,
  stateOf,
} from "../state/job.ts";
import { countRows, type Row, seal, thin } from "../state/results.ts";
import {
  addJob,
  finalStateOf,
  forgetKey,
  type JobTable,
  recallVerdict,
  removeJob,
} from "../state/table.ts";
import { archive, unarchive } from "../stored/archive.ts";
import { packJob, storeJob } from "../stored/jobs.ts";
import { awaitNamesake, checkConditions } from "./conditions.ts";
import { notifyEnd } from "./notifying.ts";

/** A snapshot packs this many jobs quickly enough by itself. */
export const MAX_JOBS_UNPACKED = 1000;
/** A job beyond these would cost too much to pack again at each change. */
const MAX_PACKED_ATTEMPTS = 16;
const MAX_PACKED_BYTES = 16 * 1024;
/** So many of an application's latest attempts are all kept, for `logs` to find. */
const MAX_APPLICATION_ATTEMPTS = 5000;

export function cancel(job: Job, reason: string): void {
  job.reason ??= reason;
  for (const component of job.components) cancelPending(component, reason);
}

export function cancelPending(component: Component, reason: string): void {
  if (isOver(component)) return;
  component.reason = reason;
  component.displaced = 0;
  moveTasks(component, "pending", "cancel");
}

export function reopen(table: JobTable, id: number): Job | undefined {
  const archived = table.finished.get(id);
  if (archived === undefined) return table.jobs.get(id);
  const job = unarchive(archived);
  job.endedAt = null;
  if (job.application) job.application.hasEnded = false;
  unshelve(table, archived);
  addJob(table, job);
  return job;
}

/** After a retry. All that was cancelled for its sake is to wait again, and be judged afresh. */
export function revive(table: JobTable, job: Job): void {
  job.reason = null;
  for (const component of job.components) {
    if (component.reason !== DEPENDENCY_FAILED && component.reason !== CANNOT_START) continue;
    component.reason = null;
    moveTasks(component, "cancelled", "retry");
    for (const [ordinal, { order }] of component.tries)
      if (order === "cancel") moveTask(component, ordinal, "cancel");
  }
  job.conditions = orNone(job.conditions.map((one) => ({ ...one, isLost: false })));
  for (const id of table.dependents.get(job.id) ?? []) {
    const { user } = table.finished.get(id) ?? table.jobs.get(id) ?? {};
    // A retry starts nothing in another user's name.
    if (user === job.user && wasLetDown(table, id)) table.reviving.add(id);
  }
}

/** With `afterEach`, a job runs on though some of its tasks were cancelled for another's sake. */
function wasLetDown({ jobs, finished }: JobTable, id: number): boolean {
  const job = jobs.get(id);
  if (job === undefined) return finished.get(id)?.reason === DEPENDENCY_FAILED;
  return job.reason === null && job.conditions.some(({ isLost }) => isLost);
}

/** Those that depend on it are to look at it again. */
export function tellDependents(table: JobTable, job: Job): void {
  for (const id of table.dependents.get(job.id) ?? [])
    if (table.jobs.has(id)) table.unsettled.add(id);
}

export function settle(table: JobTable, job: Job, at: number): void {
  table.touched.set(job.id, job);
  table.packed.delete(job.id);
  if (job.beginAt !== undefined && at >= job.beginAt) job.beginAt = undefined;
  checkDependencies(table, job);
  recallVerdict(table, job);
  if (!hasEnded(job)) return;
  finish(table, job, at);
  tellDependents(table, job);
  forgetExpired(table);
}

/** How many jobs have yet to catch up with those that they depend on. */
export function countBehind({ reviving, unsettled }: JobTable): number {
  return reviving.size + unsettled.size;
}

/**
 * One end or retry may reach the whole queue, so it is followed through in slices. Jobs are judged
 * only once all are revived, as one may depend on another.
 */
export function follow(table: JobTable, count: number, at: number): void {
  const { reviving, unsettled } = table;
  let left = count;
  for (const id of reviving) {
    if (left-- === 0) return;
    reviving.delete(id);
    const job = wasLetDown(table, id) && reopen(table, id);
    if (!job) continue;
    revive(table, job);
    unsettled.add(id);
    table.touched.set(id, job);
    packAhead(table, job);
  }
  for (const id of unsettled) {
    if (left-- === 0) return;
    const job = table.jobs.get(id);
    if (job !== undefined) {
      settle(table, job, at);
      packAhead(table, job);
    }
    unsettled.delete(id);
  }
  forgetExpired(table);
}

export function packAhead({ jobs, packed }: JobTable, job: Job): void {
  const isSmall = job.attempts < MAX_PACKED_ATTEMPTS && job.bytes <= MAX_PACKED_BYTES;
  if (jobs.size > MAX_JOBS_UNPACKED && isSmall && !isApplication(job) && job.endedAt === null)
    packed.set(job.id, packJob(storeJob(job)));
}

function checkDependencies(table: JobTable, job: Job): void {
  if (job.after.length + job.afterAny.length > 0) {
    job.afterAny = job.afterAny.filter((id) => table.jobs.has(id));
    job.after = job.after.filter((id) => finalStateOf(table, id) !== "succeeded");
    const failed = job.after.find((id) => !table.jobs.has(id));
    if (failed !== undefined) {
      job.after = [failed, ...job.after.filter((id) => id !== failed)];
      cancel(job, DEPENDENCY_FAILED);
    }
  }
  if (job.awaitsNamesakes && job.afterAny.length === 0) awaitNamesake(table, job);
  if (job.conditions.length > 0 && !checkConditions(table, job)) cancel(job, DEPENDENCY_FAILED);
  // Instances may be of several versions, so converge.ts asks the same of each of them.
  if (job.components.length === 1 || isApplication(job)) return;
  if (!job.components.some((one) => isOver(one) && !hasSucceeded(one))) return;
  const cannotStart = ({ counts, spec }: Component): boolean =>
    counts.pending > 0 && unmetDependencies(job, spec).some(({ hasFailed }) => hasFailed);
  for (let next = job.components.find(cannotStart); next; next = job.components.find(cannotStart))
    cancelPending(next, DEPENDENCY_FAILED);
}

function finish(table: JobTable, job: Job, at: number): void {
  job.endedAt = at;
  if (job.conditions.some(({ isLost }) => isLost) && stateOf(job) === "cancelled")
    job.reason ??= DEPENDENCY_FAILED;
  sealResults(table, job);
  removeJob(table, job);
  notifyEnd(table.outbox, job);
  shelve(table, archive(job, stateOf(job) as FinalState));
}

export function sealResults(table: JobTable, job: Job): void {
  const page = seal(job.results, job.endedAt !== null);
  if (page === undefined) return;
  keepPage(table, job.id, page);
  if (isApplication(job)) forgetOldRestarts(job);
}

/** A service restarts without end. Of an application's old attempts, only a task's last is kept. */
function forgetOldRestarts(job: AppJob): void {
  const keptFrom = countRows(job.results) - MAX_APPLICATION_ATTEMPTS;
  const page = job.results.pages.findLast(({ first, rows }) => first + rows <= keptFrom);
  const isSuperseded = ([at, ordinal, , tries]: Row): boolean =>
    tries !== job.components[at]?.tries.get(ordinal)?.attempts;
  if (page !== undefined) thin(page, isSuperseded);
}

function forgetExpired(table: JobTable): void {
  // Those that are behind have yet to read how the others ended.
  const expired = countBehind(table) === 0 ? expire(table) : [];
  if (expired.length === 0) return;
  for (const archived of expired) {
    table.dependents.delete(archived.id);
    forgetKey(table, archived);
  }
  const isKept = (id: number): boolean => table.jobs.has(id) || table.finished.has(id);
  table.ids = table.ids.filter(isKept);
  for (const [id, dependents] of table.dependents)
    table.dependents.set(id, dependents.filter(isKept));
}
