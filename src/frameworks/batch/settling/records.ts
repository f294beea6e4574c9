/**
 * The table changes only by records, the same live and on replay, so the journal alone decides
 * every job's id, user, key and outcome.
 */
import type { Stint } from "../../../protocol/assignments.ts";
import { pack } from "../../../protocol/codec.ts";
import { append, keepNewest } from "../../../protocol/collections.ts";
import { addRecent } from "../answering/timeline.ts";
import {
  type AppRecord,
  changeApp,
  newlyEnded,
  publish,
  retimeApp,
  retryApp,
} from "../applications.ts";
import { remember } from "../state/estimates.ts";
import {
  type AgentRef,
  type Component,
  createJob,
  fateOf,
  type Job,
  NO_TRIES,
  nextWithFate,
  ordinalOf,
  type Submission,
  setFate,
} from "../state/job.ts";
import { addLoad } from "../state/load.ts";
import { stintOfRow } from "../state/runs.ts";
import { forgetKey, type JobTable, keyFor } from "../state/table.ts";
import { addUsage } from "../state/usage.ts";
import { cancel, follow, packAhead, reopen, revive, sealResults, settle } from "./endings.ts";
import { type Ended, endAttempt, launchAttempt } from "./outcomes.ts";

const MAX_USERS_REMEMBERED = 100_000;
const MAX_RETRY_KEYS = 16;

/** `at` is wall time, which only labels things. */
export type JobRecord =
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
  /** So many of the jobs that depend on others have caught up with them. */
  | { readonly type: "followed"; readonly count: number; readonly at: number }
  /** Changes nothing. What follows it is sent only if this scheduler still has the journal. */
  | { readonly type: "barrier" };

export function applyRecord(table: JobTable, record: JobRecord): void {
  if (record.type === "barrier") return;
  if (record.type === "followed") return follow(table, record.count, record.at);
  if (record.type === "submitted") return submit(table, record);
  const job = record.type === "retried" ? reopen(table, record.job) : table.jobs.get(record.job);
  if (record.type === "withdrawn") withdraw(table, record.job);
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
      learnDuration(table, job, record.attempt, record.ended);
      const row = endAttempt(job, record.attempt, record.ended, record.at);
      if (row !== undefined) account(table, job, stintOfRow(job, row), record.at);
      sealResults(table, job);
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
      retry(table, job, record.indices);
      if (job.app !== undefined) retryApp(table, job.app, record.indices);
      break;
    case "updated":
      update(job, record);
      break;
    default:
      if (job.app === undefined) break;
      for (const { stint } of record.type === "reported" ? newlyEnded(job.app, record.report) : [])
        account(table, job, stint, record.at);
      changeApp(table, job, job.app, record);
  }
  if (job.app !== undefined && record.type !== "reported") publish(table, job, job.app);
  settle(table, job, record.at);
  packAhead(table, job);
}

function account(table: JobTable, job: Job, stint: Stint | null, at: number): void {
  if (stint === null) return;
  addUsage(table.usage, job, stint, at);
  addRecent(table.recent, job, stint);
}

function submit(table: JobTable, { id, user, key, submittedAt, bytes, spec }: Submission): void {
  const job = createJob({ id, user, key, submittedAt, bytes, spec });
  table.nextId = id + 1;
  table.ids.push(id);
  table.jobs.set(id, job);
  addLoad(table.loads, job, 1);
  table.keys.set(keyFor(user, key), id);
  const history = table.users.get(user) ?? { lastJob: id, past: [] };
  history.lastJob = id;
  table.users.set(user, history);
  keepNewest(table.users, MAX_USERS_REMEMBERED);
  for (const other of new Set([...job.after, ...job.afterAny])) append(table.dependents, other, id);
  settle(table, job, submittedAt);
  if (job.app !== undefined || job.endedAt !== null) return;
  const unmet = { after: job.after.map(String), afterAny: job.afterAny.map(String) };
  table.packed.set(id, pack({ id, user, key, submittedAt, bytes, spec: { ...spec, ...unmet } }));
}

function withdraw(table: JobTable, id: number): void {
  const job = table.jobs.get(id) ?? table.finished.get(id);
  if (job !== undefined) forgetKey(table, job);
}

function learnDuration(table: JobTable, job: Job, attempt: number, ended: Ended): void {
  const component = job.components[job.live.get(attempt)?.component ?? 0];
  const history = table.users.get(job.user);
  if (history && component) history.past = remember(history.past, component, ended);
}

function update(
  job: Job,
  { priority, timeLimitMs }: Extract<JobRecord, { type: "updated" }>,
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

function retry(table: JobTable, job: Job, indices: readonly number[] | undefined): void {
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
  revive(table, job);
}
