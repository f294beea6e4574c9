/** All jobs, and what is kept beside them. Only `applyRecord` changes them. */

import type { Inference } from "../../../protocol/applications.ts";
import type { JobState } from "../../../protocol/views.ts";
import type { Sample } from "./estimates.ts";
import { emptyHistory, type History } from "./history.ts";
import type { Job } from "./job.ts";
import { type AppJob, isApplication, isDeferred } from "./job.ts";
import { addLoad, emptyLoads, type Loads } from "./load.ts";
import { loadOutbox, type Outbox } from "./outbox.ts";
import type { RecentRun } from "./runs.ts";
import { loadSchedules, type Schedules } from "./schedules.ts";
import { loadSecrets, type Secrets } from "./secrets.ts";
import { emptyUsage, type Usage } from "./usage.ts";
import type { Volumes } from "./volumes.ts";

export interface UserHistory {
  lastJob: number;
  past: Sample[];
}

export interface JobTable extends History {
  nextId: number;
  readonly jobs: Map<number, Job>;
  /** Jobs as a snapshot will hold them, packed as they change so that it need not pause for them. */
  readonly packed: Map<number, Uint8Array>;
  /** Rising, and including some that have expired. */
  ids: number[];
  readonly loads: Loads;
  /** By user and idempotency key. */
  readonly keys: Map<string, number>;
  readonly dependents: Map<number, number[]>;
  /** Jobs whose dependencies were retried, and those whose dependencies ended: see `follow`. */
  readonly reviving: Set<number>;
  readonly unsettled: Set<number>;
  readonly users: Map<string, UserHistory>;
  /** Those of `jobs` that are applications. */
  readonly applications: Map<number, AppJob>;
  /** From the first on, the scheduler keeps their link to the master. */
  hasHadApplications: boolean;
  /** Slots that instances gave up, and when. Their agents may not have heard. */
  readonly releasedSlots: Map<string, { readonly agent: string; readonly at: number }>;
  readonly volumes: Volumes;
  /** What `auto` has found, oldest first. */
  readonly verdicts: Map<string, Inference>;
  readonly usage: Usage;
  readonly schedules: Schedules;
  readonly outbox: Outbox;
  readonly secrets: Secrets;
  /** The attempts that ended last, oldest first. A snapshot leaves them out. */
  readonly recent: RecentRun[];
  /** Jobs changed since the scheduler last looked. */
  readonly touched: Map<number, Job>;
}

export function emptyTable(): JobTable {
  return {
    ...emptyHistory(),
    nextId: 1,
    jobs: new Map(),
    packed: new Map(),
    ids: [],
    loads: emptyLoads(),
    keys: new Map(),
    dependents: new Map(),
    reviving: new Set(),
    unsettled: new Set(),
    users: new Map(),
    applications: new Map(),
    hasHadApplications: false,
    releasedSlots: new Map(),
    volumes: new Map(),
    verdicts: new Map(),
    usage: emptyUsage(),
    schedules: loadSchedules(),
    outbox: loadOutbox(),
    secrets: loadSecrets(),
    recent: [],
    touched: new Map(),
  };
}

export function addJob(table: JobTable, job: Job): void {
  table.jobs.set(job.id, job);
  addLoad(table.loads, job, 1);
  if (!isApplication(job)) return;
  table.applications.set(job.id, job);
  table.hasHadApplications = true;
}

export function removeJob(table: JobTable, job: Job): void {
  table.jobs.delete(job.id);
  table.applications.delete(job.id);
  addLoad(table.loads, job, -1);
}

/** For `auto`: once it may run, it starts with what an earlier job of its name has found. */
export function recallVerdict({ verdicts }: JobTable, job: Job): void {
  const { application } = job;
  if (application?.type !== "auto" || application.verdictKey === null || isDeferred(job)) return;
  application.inferred ??= verdicts.get(application.verdictKey) ?? null;
}

export function keyFor(user: string, key: string): string {
  return `${user.length} ${user}${key}`;
}

/** Undefined while it has not ended, and once it has expired. */
export function finalStateOf(table: JobTable, id: number): JobState | undefined {
  return table.finished.get(id)?.state;
}

export function forgetKey(
  table: JobTable,
  { id, user, key }: Pick<Job, "id" | "user" | "key">,
): void {
  if (table.keys.get(keyFor(user, key)) === id) table.keys.delete(keyFor(user, key));
}
