/**
 * All jobs. The book changes only by records, the same live and on replay, so the journal alone
 * decides every job's id, user, key and outcome.
 */
import type { Inference } from "../../protocol/applications.ts";
import type { Stint } from "../../protocol/assignments.ts";
import { pack } from "../../protocol/codec.ts";
import { append, keepNewest } from "../../protocol/collections.ts";
import type { JobState } from "../../protocol/views.ts";
import {
  type AppRecord,
  changeApp,
  newlyEnded,
  publish,
  retimeApp,
  retryApp,
} from "./applications.ts";
import { archive, type FinalState, unarchive } from "./archive.ts";
import { remember, type Sample } from "./estimates.ts";
import { emptyHistory, expire, type History, keepPage, shelve, unshelve } from "./history.ts";
import {
  type AgentRef,
  type Component,
  changeFates,
  createJob,
  fateOf,
  hasEnded,
  hasSucceeded,
  isOver,
  type Job,
  NO_TRIES,
  nextWithFate,
  ordinalOf,
  type Submission,
  setFate,
  sibling,
  stateOf,
} from "./job.ts";
import { addLoad, emptyLoads, type Loads } from "./load.ts";
import { type Ended, endAttempt, launchAttempt } from "./outcomes.ts";
import { seal } from "./results.ts";
import { stintOfRow } from "./stints.ts";
import { addRecent, type Recent } from "./timeline.ts";
import { addUsage, emptyUsage, type Usage } from "./usage.ts";

const MAX_USERS_REMEMBERED = 100_000;
const MAX_RETRY_KEYS = 16;

export const DEPENDENCY_FAILED = "dependency-failed";

/** `at` is wall time, which only labels things. */
export type BookRecord =
  | ({ readonly type: "submitted" } & Submission)
  | {
      readonly type: "launched";
      readonly job: number;
      readonly at: number;
      readonly component: number;
      readonly agent: AgentRef;
      readonly ports?: readonly number[] | undefined;
      readonly ordinals: readonly number[];
    }
  | {
      readonly type: "ended";
      readonly job: number;
      readonly at: number;
      readonly attempt: number;
      readonly ended: Ended;
    }
  | {
      readonly type: "cancelled";
      readonly job: number;
      readonly at: number;
      readonly reason: string;
    }
  /** It was refused after all, as the disk had no room. */
  | { readonly type: "withdrawn"; readonly job: number; readonly at: number }
  | {
      readonly type: "retried";
      readonly job: number;
      readonly at: number;
      readonly key: string;
      readonly indices?: readonly number[] | undefined;
    }
  | {
      readonly type: "updated";
      readonly job: number;
      readonly at: number;
      readonly priority?: number | undefined;
      readonly timeLimitMs?: number | undefined;
    }
  | (AppRecord & { readonly job: number; readonly at: number })
  /** Changes nothing. What follows it is sent only if this scheduler still has the journal. */
  | { readonly type: "barrier" };

export interface UserHistory {
  lastJob: number;
  past: readonly Sample[];
}

export interface Book extends History {
  nextId: number;
  readonly jobs: Map<number, Job>;
  /** Jobs to which nothing has happened since they were submitted, packed ahead of a snapshot. */
  readonly untouched: Map<number, Uint8Array>;
  /** Rising, and including some that have expired. */
  ids: number[];
  readonly loads: Loads;
  /** By user and idempotency key. */
  readonly keys: Map<string, number>;
  readonly dependents: Map<number, number[]>;
  readonly users: Map<string, UserHistory>;
  /** Counts the changes to applications. Those that may run are kept in the order of their latest. */
  revision: number;
  readonly apps: Map<number, Job>;
  /** What `auto` has found, oldest first. */
  readonly verdicts: Map<string, Inference>;
  readonly usage: Usage;
  /** The attempts that ended last, oldest first. A snapshot leaves them out. */
  readonly recent: Recent[];
  /** Jobs changed since the scheduler last looked. */
  readonly touched: Map<number, Job>;
}

export function emptyBook(): Book {
  return {
    ...emptyHistory(),
    nextId: 1,
    jobs: new Map(),
    untouched: new Map(),
    ids: [],
    loads: emptyLoads(),
    keys: new Map(),
    dependents: new Map(),
    users: new Map(),
    revision: 0,
    apps: new Map(),
    verdicts: new Map(),
    usage: emptyUsage(),
    recent: [],
    touched: new Map(),
  };
}

export function keyFor(user: string, key: string): string {
  return `${user.length} ${user}${key}`;
}

/** Undefined while it has not ended, and once it has expired. */
export function finalStateOf(book: Book, id: number): JobState | undefined {
  return book.finished.get(id)?.state;
}

export function applyRecord(book: Book, record: BookRecord): void {
  if (record.type === "barrier") return;
  if (record.type === "submitted") return submit(book, record);
  const job = record.type === "retried" ? reopen(book, record.job) : book.jobs.get(record.job);
  if (record.type === "withdrawn") withdraw(book, record.job);
  if (job === undefined) return;
  switch (record.type) {
    case "launched": {
      const { component, ports, at } = record;
      let agent = job.agents.findLastIndex(({ id }) => id === record.agent.id);
      if (agent < 0) agent = job.agents.push(record.agent) - 1;
      for (const ordinal of record.ordinals) {
        launchAttempt(job, { component, ordinal, agent, ports, phase: "launching" }, at);
      }
      break;
    }
    case "ended": {
      learnDuration(book, job, record.attempt, record.ended);
      const row = endAttempt(job, record.attempt, record.ended, record.at);
      if (row !== undefined) account(book, job, stintOfRow(job, row), record.at);
      sealResults(book, job);
      break;
    }
    case "cancelled":
      cancel(job, record.reason);
      break;
    case "withdrawn":
      cancel(job, "storage-full");
      break;
    case "retried":
      job.retryKeys = [...job.retryKeys, record.key].slice(-MAX_RETRY_KEYS);
      retry(book, job, record.indices, record.at);
      if (job.app !== undefined) retryApp(book, job.app, record.indices);
      break;
    case "updated":
      update(job, record);
      break;
    default:
      if (job.app === undefined) break;
      for (const { stint } of record.type === "reported" ? newlyEnded(job.app, record.report) : [])
        account(book, job, stint, record.at);
      changeApp(book, job, job.app, record);
  }
  if (job.app !== undefined && record.type !== "reported") publish(book, job, job.app);
  settle(book, job, record.at);
}

function account(book: Book, job: Job, stint: Stint | null, at: number): void {
  if (stint === null) return;
  addUsage(book.usage, job, stint, at);
  addRecent(book.recent, job, stint);
}

function submit(book: Book, { id, user, key, submittedAt, bytes, spec }: Submission): void {
  const job = createJob({ id, user, key, submittedAt, bytes, spec });
  book.nextId = id + 1;
  book.ids.push(id);
  book.jobs.set(id, job);
  addLoad(book.loads, job, 1);
  book.keys.set(keyFor(user, key), id);
  const history = book.users.get(user) ?? { lastJob: id, past: [] };
  history.lastJob = id;
  book.users.set(user, history);
  keepNewest(book.users, MAX_USERS_REMEMBERED);
  for (const other of new Set([...job.after, ...job.afterAny])) append(book.dependents, other, id);
  settle(book, job, submittedAt);
  if (job.app !== undefined || job.endedAt !== null) return;
  const unmet = { after: job.after.map(String), afterAny: job.afterAny.map(String) };
  book.untouched.set(id, pack({ id, user, key, submittedAt, bytes, spec: { ...spec, ...unmet } }));
}

function withdraw(book: Book, id: number): void {
  const job = book.jobs.get(id) ?? book.finished.get(id);
  if (job !== undefined) forgetKey(book, job);
}

function forgetKey(book: Book, { id, user, key }: Pick<Job, "id" | "user" | "key">): void {
  if (book.keys.get(keyFor(user, key)) === id) book.keys.delete(keyFor(user, key));
}

function learnDuration(book: Book, job: Job, attempt: number, ended: Ended): void {
  const component = job.components[job.live.get(attempt)?.component ?? 0];
  const history = book.users.get(job.user);
  if (history && component) history.past = remember(history.past, component, ended);
}

function cancel(job: Job, reason: string): void {
  job.reason ??= reason;
  for (const component of job.components) cancelPending(component, reason);
}

function cancelPending(component: Component, reason: string): void {
  if (isOver(component)) return;
  component.reason = reason;
  component.displaced = 0;
  changeFates(component, "pending", "cancelled");
}

function update(
  job: Job,
  { priority, timeLimitMs }: Extract<BookRecord, { type: "updated" }>,
): void {
  job.priority = priority ?? job.priority;
  if (timeLimitMs === undefined) return;
  if (job.app !== undefined) return retimeApp(job.app, timeLimitMs);
  for (const component of job.components) {
    component.spec = { ...component.spec, timeLimitMs };
    component.isRetimed = true;
  }
}

/** The tasks that `job retry` would run again: those that failed, or named ones that did not succeed. */
export function retryable(component: Component, indices: readonly number[] | undefined): number[] {
  let ordinals: number[] = [];
  if (indices !== undefined) {
    ordinals = [...new Set(indices)]
      .flatMap((index) => ordinalOf(component, index) ?? [])
      .filter((ordinal) => ["failed", "lost", "cancelled"].includes(fateOf(component, ordinal)));
  }
  for (const fate of indices === undefined ? (["failed", "lost"] as const) : []) {
    for (let at = nextWithFate(component, fate, 0); at < component.size; ) {
      ordinals.push(at);
      at = nextWithFate(component, fate, at + 1);
    }
  }
  const isWhole = component.spec.gang && ordinals.length > 0;
  return isWhole ? Array.from({ length: component.size }, (_, ordinal) => ordinal) : ordinals;
}

function retry(book: Book, job: Job, indices: readonly number[] | undefined, at: number): void {
  for (const component of job.app ? [] : job.components) {
    for (const ordinal of retryable(component, indices)) {
      const tries = component.tries.get(ordinal) ?? NO_TRIES;
      if (tries.attempts > 0)
        component.tries.set(ordinal, {
          ...tries,
          failures: 0,
          checkpoint: undefined,
          spentMs: undefined,
        });
      setFate(component, ordinal, "pending");
    }
  }
  // All that was cancelled for its sake waits again, and is then judged afresh.
  const revived = [job];
  for (const next of revived) {
    next.reason = null;
    for (const component of next.components) {
      if (component.reason !== DEPENDENCY_FAILED) continue;
      component.reason = null;
      changeFates(component, "cancelled", "pending");
    }
    for (const id of book.dependents.get(next.id) ?? []) {
      const { reason, user } = book.finished.get(id) ?? {};
      // A retry starts nothing in another user's name.
      if (reason === DEPENDENCY_FAILED && user === job.user) revived.push(reopen(book, id) as Job);
    }
  }
  for (const next of revived) if (next !== job && book.jobs.has(next.id)) settle(book, next, at);
}

function reopen(book: Book, id: number): Job | undefined {
  const archived = book.finished.get(id);
  if (archived === undefined) return book.jobs.get(id);
  const job = unarchive(archived);
  job.endedAt = null;
  unshelve(book, archived);
  book.jobs.set(id, job);
  addLoad(book.loads, job, 1);
  return job;
}

/** Follows a change through dependencies, by a list and not by recursion, as chains may be long. */
function settle(book: Book, first: Job, at: number): void {
  const jobs = [first];
  for (const job of jobs) {
    if (!book.jobs.has(job.id)) continue;
    book.touched.set(job.id, job);
    book.untouched.delete(job.id);
    checkDependencies(book, job);
    if (job.app?.revision === 0 && job.reason === null) publish(book, job, job.app);
    if (!hasEnded(job)) continue;
    finish(book, job, at);
    for (const id of book.dependents.get(job.id) ?? []) {
      const dependent = book.jobs.get(id);
      if (dependent !== undefined) jobs.push(dependent);
    }
  }
  forgetExpired(book);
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

function sealResults(book: Book, job: Job): void {
  const page = seal(job.results, job.endedAt !== null);
  if (page !== undefined) keepPage(book, job.id, page);
}

function forgetExpired(book: Book): void {
  const expired = expire(book);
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
