/** What a change to a job leads to: its end, the fates of those that depend on it, and expiry. */
import { pack } from "../../protocol/codec.ts";
import { publish } from "./applications.ts";
import { archive, type FinalState, flatten, unarchive } from "./archive.ts";
import { type Book, finalStateOf, forgetKey } from "./book.ts";
import { expire, keepPage, shelve, unshelve } from "./history.ts";
import {
  type Component,
  changeFates,
  hasEnded,
  hasSucceeded,
  isOver,
  type Job,
  sibling,
  stateOf,
} from "./job.ts";
import { addLoad } from "./load.ts";
import { seal } from "./results.ts";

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

export function reopen(book: Book, id: number): Job | undefined {
  const archived = book.finished.get(id);
  if (archived === undefined) return book.jobs.get(id);
  const job = unarchive(archived);
  job.endedAt = null;
  unshelve(book, archived);
  book.jobs.set(id, job);
  addLoad(book.loads, job, 1);
  return job;
}

/** After a retry. All that was cancelled for its sake is to wait again, and be judged afresh. */
export function revive(book: Book, job: Job): void {
  job.reason = null;
  for (const component of job.components) {
    if (component.reason !== DEPENDENCY_FAILED) continue;
    component.reason = null;
    changeFates(component, "cancelled", "pending");
  }
  for (const id of book.dependents.get(job.id) ?? []) {
    const { reason, user } = book.finished.get(id) ?? {};
    // A retry starts nothing in another user's name.
    if (reason === DEPENDENCY_FAILED && user === job.user) book.reviving.add(id);
  }
}

export function settle(book: Book, job: Job, at: number): void {
  book.touched.set(job.id, job);
  book.packed.delete(job.id);
  checkDependencies(book, job);
  if (job.app?.revision === 0 && job.reason === null) publish(book, job, job.app);
  if (!hasEnded(job)) return;
  finish(book, job, at);
  for (const id of book.dependents.get(job.id) ?? []) if (book.jobs.has(id)) book.unsettled.add(id);
  forgetExpired(book);
}

/** How many jobs have yet to catch up with those that they depend on. */
export function countBehind({ reviving, unsettled }: Book): number {
  return reviving.size + unsettled.size;
}

/**
 * One end or retry may reach the whole queue, so it is followed through in slices. Jobs are judged
 * only once all are revived, as one may depend on another.
 */
export function follow(book: Book, count: number, at: number): void {
  const { reviving, unsettled } = book;
  let left = count;
  for (const id of reviving) {
    if (left-- === 0) return;
    reviving.delete(id);
    const job = book.finished.get(id)?.reason === DEPENDENCY_FAILED && reopen(book, id);
    if (!job) continue;
    revive(book, job);
    unsettled.add(id);
    book.touched.set(id, job);
    packAhead(book, job);
  }
  for (const id of unsettled) {
    if (left-- === 0) return;
    const job = book.jobs.get(id);
    if (job !== undefined) {
      settle(book, job, at);
      packAhead(book, job);
    }
    unsettled.delete(id);
  }
  forgetExpired(book);
}

export function packAhead({ jobs, packed }: Book, job: Job): void {
  const isSmall = job.attempts < MAX_PACKED_ATTEMPTS && job.bytes <= MAX_PACKED_BYTES;
  if (jobs.size > MAX_JOBS_UNPACKED && isSmall && job.app === undefined && job.endedAt === null)
    packed.set(job.id, pack(flatten(job)));
}

function checkDependencies(book: Book, job: Job): void {
  if (job.after.length + job.afterAny.length > 0) {
    job.afterAny = job.afterAny.filter((id) => book.jobs.has(id));
    job.after = job.after.filter((id) => finalStateOf(book, id) !== "succeeded");
    if (job.after.some((id) => !book.jobs.has(id))) cancel(job, DEPENDENCY_FAILED);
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

function finish(book: Book, job: Job, at: number): void {
  job.endedAt = at;
  sealResults(book, job);
  book.jobs.delete(job.id);
  book.apps.delete(job.id);
  addLoad(book.loads, job, -1);
  shelve(book, archive(job, stateOf(job) as FinalState));
}

export function sealResults(book: Book, job: Job): void {
  const page = seal(job.results, job.endedAt !== null);
  if (page !== undefined) keepPage(book, job.id, page);
}

function forgetExpired(book: Book): void {
  // Those that are behind have yet to read how the others ended.
  const expired = countBehind(book) === 0 ? expire(book) : [];
  if (expired.length === 0) return;
  for (const archived of expired) {
    book.dependents.delete(archived.id);
    forgetKey(book, archived);
  }
  const isKept = (id: number): boolean => book.jobs.has(id) || book.finished.has(id);
  book.ids = book.ids.filter(isKept);
  for (const [id, dependents] of book.dependents)
    book.dependents.set(id, dependents.filter(isKept));
}
