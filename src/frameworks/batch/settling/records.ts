/**
 * The table changes only by records, the same live and on replay, so the journal alone decides
 * every job's id, user, key and outcome.
 */

import { append, keepNewest } from "../../../protocol/collections.ts";
import { add, NONE, type Resources } from "../../../protocol/resources.ts";
import {
  type Component,
  isOver,
  nextWithStatus,
  ordinalOf,
  regroup,
  statusOf,
} from "../state/component.ts";
import { remember } from "../state/estimates.ts";
import {
  CANNOT_START,
  componentOf,
  createJob,
  isApplication,
  type Job,
  type LiveAttempt,
  noteAgent,
  type Submission,
} from "../state/job.ts";
import { addRecent, type Run, runOfRow } from "../state/runs.ts";
import { changeSchedules, isAboutSchedule, isScheduled } from "../state/schedules.ts";
import { changeSecrets } from "../state/secrets.ts";
import { addJob, forgetKey, type JobTable, keyFor } from "../state/table.ts";
import { idAfter } from "../state/task-ids.ts";
import { addUsage } from "../state/usage.ts";
import { forgetVolume } from "../state/volumes.ts";
import type { JobRecord, RecordOf } from "../stored/format.ts";
import { packSubmission } from "../stored/jobs.ts";
import { changeApplication } from "./application-changes.ts";
import { hasBegun } from "./conditions.ts";
import {
  cancel,
  cancelPending,
  follow,
  packAhead,
  reopen,
  revive,
  sealResults,
  settle,
  tellDependents,
} from "./endings.ts";
import { changeOutbox, forgetNotifications, notifyBegin } from "./notifying.ts";
import { cancelTasks, requeueTasks } from "./orders.ts";
import { endAttempt, launchAttempt, retryTask } from "./outcomes.ts";

const MAX_USERS_REMEMBERED = 100_000;
const MAX_RETRY_KEYS = 16;

export function applyRecord(table: JobTable, record: JobRecord): void {
  if (record.type === "barrier") return;
  if (record.type === "followed") return follow(table, record.count, record.at);
  if (record.type === "submitted") return submit(table, record);
  if (isAboutSchedule(record)) return changeSchedules(table.schedules, record);
  if (record.type === "notifyFailed" || record.type === "notifyEnded")
    return changeOutbox(table.outbox, record);
  if (record.type === "secretSet" || record.type === "secretRemoved")
    return changeSecrets(table.secrets, record);
  if (record.type === "volumeRemoved") return forgetVolume(table.volumes, record.user, record.name);
  const mayHaveEnded = record.type === "retried" || record.type === "withdrawn";
  const job = mayHaveEnded ? reopen(table, record.job) : table.jobs.get(record.job);
  if (job === undefined) return;
  switch (record.type) {
    case "launched": {
      const { component, ports, resources, at } = record;
      const agent = noteAgent(job, record.agent);
      if (!hasBegun(job)) tellDependents(table, job);
      for (const ordinal of record.ordinals)
        launchAttempt(job, { component, ordinal, agent, ports, resources, phase: "launching" }, at);
      break;
    }
    case "ended":
      end(table, job, record);
      break;
    case "cancelled":
      cancel(job, record.reason);
      break;
    case "gaveUp":
      cancelPending(componentOf(job, record), CANNOT_START);
      break;
    case "withdrawn":
      withdraw(table, job);
      break;
    case "retried":
      noteKey(job, record.key);
      for (const component of job.components)
        for (const ordinal of retryable(component, record.indices)) retryTask(component, ordinal);
      revive(table, job);
      break;
    case "held":
      job.isOnHold = record.isOnHold;
      break;
    case "shared":
      job.isShared = record.isShared;
      break;
    case "begun":
      notifyBegin(table.outbox, job, record.view);
      break;
    case "updated":
      update(job, record);
      break;
    case "tasksCancelled":
      cancelTasks(job, record.indices);
      break;
    case "requeued":
      noteKey(job, record.key);
      requeueTasks(job, record.indices);
      break;
    case "spread":
      regroup(componentOf(job, record), record.size);
      break;
    default:
      if (isApplication(job)) changeApplication(table, job, record);
  }
  settle(table, job, record.at);
  packAhead(table, job);
}

function noteKey(job: Job, key: string): void {
  job.retryKeys = [...job.retryKeys, key].slice(-MAX_RETRY_KEYS);
}

function submit(table: JobTable, submission: Submission): void {
  const { id, user, key, submittedAt } = submission;
  const job = createJob(submission);
  table.nextId = idAfter(id, submission.spec.components);
  table.ids.push(id);
  addJob(table, job);
  table.keys.set(keyFor(user, key), id);
  const history = table.users.get(user) ?? { lastJob: id, past: [] };
  const last = table.jobs.get(history.lastJob) ?? table.finished.get(history.lastJob);
  // A schedule must not come between `allot submit` and `allot wait last`.
  if (!isScheduled(job) || last === undefined || isScheduled(last)) history.lastJob = id;
  table.users.set(user, history);
  keepNewest(table.users, MAX_USERS_REMEMBERED);
  const awaited = [...job.after, ...job.afterAny, ...job.conditions.map((one) => one.job)];
  for (const other of new Set(awaited)) append(table.dependents, other, id);
  settle(table, job, submittedAt);
  if (!isApplication(job) && job.endedAt === null)
    table.packed.set(id, packSubmission(submission, job));
}

function end(table: JobTable, job: Job, { attempt, ended, at }: RecordOf<"ended">): void {
  const live = job.live.get(attempt) as LiveAttempt;
  const history = isApplication(job) ? undefined : table.users.get(job.user);
  if (history) history.past = remember(history.past, componentOf(job, live), ended);
  const row = endAttempt(job, attempt, ended, at);
  const run = row && runOfRow(job, row, live.resources);
  if (run) account(table, job, run, at);
  sealResults(table, job);
}

export function account(table: JobTable, job: Job, run: Run, at: number): void {
  addUsage(table.usage, job, run, at);
  addRecent(table.recent, job, run);
}

/** Its dependency may have ended it already. Nobody must hear of that, nor may a retry revive it. */
function withdraw(table: JobTable, job: Job): void {
  forgetKey(table, job);
  forgetNotifications(table.outbox, job);
  job.reason = "storage-full";
  cancel(job, job.reason);
}

/** A new time limit is no new version of a component, so it restarts nothing. */
function update(job: Job, record: RecordOf<"updated">): void {
  const { priority, name, beginAt, resources, maxRunning, timeLimitMs } = record;
  job.priority = priority ?? job.priority;
  job.name = name ?? job.name;
  job.beginAt = beginAt ?? job.beginAt;
  if (resources !== undefined) changeResources(job, resources);
  for (const one of maxRunning === undefined ? [] : job.components)
    if (!one.spec.gang) one.spec = { ...one.spec, maxRunning: maxRunning || undefined };
  if (timeLimitMs === undefined) return;
  for (const one of job.application?.earlier.flatMap(({ components }) => components) ?? [])
    one.spec = { ...one.spec, timeLimitMs };
  for (const component of job.components) {
    const { spec, replicas } = component;
    component.spec = { ...spec, timeLimitMs };
    component.isRetimed = true;
    if (replicas === undefined) continue;
    replicas.former = replicas.former.map((one) => ({
      ...one,
      spec: { ...one.spec, timeLimitMs },
    }));
  }
}

/** Attempts that are out keep what they have. */
function changeResources(job: Job, change: Resources): void {
  for (const live of job.live.values()) live.resources ??= componentOf(job, live).spec.resources;
  for (const component of job.components) {
    if (isOver(component)) continue;
    const { resources, whole } = component.spec;
    component.spec = {
      ...component.spec,
      resources: add(NONE, { ...resources, ...change }),
      whole: whole === "mem" && "mem" in change ? undefined : whole,
    };
  }
}

/** The tasks that `job retry` would run again: those that failed, or named ones that did not succeed. */
export function retryable(component: Component, indices: readonly number[] | undefined): number[] {
  let ordinals: number[] = [];
  if (indices !== undefined) {
    ordinals = [...new Set(indices)]
      .flatMap((index) => ordinalOf(component, index) ?? [])
      .filter((ordinal) => ["failed", "lost", "cancelled"].includes(statusOf(component, ordinal)));
  }
  for (const status of indices === undefined ? (["failed", "lost"] as const) : []) {
    for (let at = nextWithStatus(component, status, 0); at < component.size; ) {
      ordinals.push(at);
      at = nextWithStatus(component, status, at + 1);
    }
  }
  const isWhole = component.spec.gang && ordinals.length > 0;
  return isWhole ? Array.from({ length: component.size }, (_, ordinal) => ordinal) : ordinals;
}
