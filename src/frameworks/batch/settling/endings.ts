/** What a change to a job leads to: its end, the fates of those that depend on it, and expiry. */
import { pack } from "../../../protocol/codec.ts";
import { publish } from "../applications.ts";
import { expire, keepPage, shelve, unshelve } from "../state/history.ts";
import {
  type Component,
  changeFates,
  hasEnded,
  hasSucceeded,
  isOver,
  type Job,
  sibling,
  stateOf,
} from "../state/job.ts";
import { addLoad } from "../state/load.ts";
import { seal } from "../state/results.ts";
import { finalStateOf, forgetKey, type JobTable } from "../state/table.ts";
import { archive, type FinalState, flatten, unarchive } from "../stored/archive.ts";

const DEPENDENCY_FAILED = "dependency-failed";

/** A snapshot packs this many jobs quickly enough by itself. */
export const MAX_JOBS_UNPACKED = 1000;
/** A job beyond these would cost too much to pack again at each change. */
const MAX_PACKED_ATTEMPTS = 16;
const MAX_PACKED_BYTES = 16 * 1024;

export function cancel(job: Job, reason: string): void {
  job.reason ??= reason;
  for (const component of job.components) cancelPending(component, reason);
}

function cancelPending(component: Component, reason: string): void {
  if (isOver(component)) return;
  component.reason = reason;
  component.displaced = 0;
  changeFates(component, "pending", "cancelled");
}

export function reopen(table: JobTable, id: number): Job | undefined {
  const archived = table.finished.get(id);
  if (archived === undefined) return table.jobs.get(id);
  const job = unarchive(archived);
  job.endedAt = null;
  unshelve(table, archived);
  table.jobs.set(id, job);
  addLoad(table.loads, job, 1);
  return job;
}

/** After a retry. All that was cancelled for its sake is to wait again, and be judged afresh. */
export function revive(table: JobTable, job: Job): void {
  job.reason = null;
  for (const component of job.components) {
    if (component.reason !== DEPENDENCY_FAILED) continue;
    component.reason = null;
    changeFates(component, "cancelled", "pending");
  }
  for (const id of table.dependents.get(job.id) ?? []) {
    const { reason, user } = table.finished.get(id) ?? {};
    // A retry starts nothing in another user's name.
    if (reason === DEPENDENCY_FAILED && user === job.user) table.reviving.add(id);
  }
}

export function settle(table: JobTable, job: Job, at: number): void {
  table.touched.set(job.id, job);
  table.packed.delete(job.id);
  checkDependencies(table, job);
  if (job.app?.revision === 0 && job.reason === null) publish(table, job, job.app);
  if (!hasEnded(job)) return;
  finish(table, job, at);
  for (const id of table.dependents.get(job.id) ?? [])
    if (table.jobs.has(id)) table.unsettled.add(id);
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
    const job = table.finished.get(id)?.reason === DEPENDENCY_FAILED && reopen(table, id);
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
  if (jobs.size > MAX_JOBS_UNPACKED && isSmall && job.app === undefined && job.endedAt === null)
    packed.set(job.id, pack(flatten(job)));
}

function checkDependencies(table: JobTable, job: Job): void {
  if (job.after.length + job.afterAny.length > 0) {
    job.afterAny = job.afterAny.filter((id) => table.jobs.has(id));
    job.after = job.after.filter((id) => finalStateOf(table, id) !== "succeeded");
    if (job.after.some((id) => !table.jobs.has(id))) cancel(job, DEPENDENCY_FAILED);
  }
  const hasFailed = (name: string): boolean => {
    const other = sibling(job, name);
    return isOver(other) && !hasSucceeded(other);
  };
  const isDoomed = ({ counts, spec }: Component): boolean =>
    counts.pending > 0 && spec.after.some(hasFailed);
  if (
    job.components.length === 1 ||
    !job.components.some((one) => isOver(one) && !hasSucceeded(one))
  )
    return;
  for (let next = job.components.find(isDoomed); next; next = job.components.find(isDoomed)) {
    cancelPending(next, DEPENDENCY_FAILED);
  }
}

function finish(table: JobTable, job: Job, at: number): void {
  job.endedAt = at;
  sealResults(table, job);
  table.jobs.delete(job.id);
  table.apps.delete(job.id);
  addLoad(table.loads, job, -1);
  shelve(table, archive(job, stateOf(job) as FinalState));
}

export function sealResults(table: JobTable, job: Job): void {
  const page = seal(job.results, job.endedAt !== null);
  if (page !== undefined) keepPage(table, job.id, page);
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
