/**
 * The upgrade from version 1: the batch and apps journals become one snapshot. Records of jobs
 * that are no applications mean what they did, so today's code replays them.
 */

import { unpack } from "../../../protocol/codec.ts";
import { ensure } from "../../../protocol/collections.ts";
import type { Stored } from "../../../protocol/stored-format.ts";
import { packsAlike } from "../placing/programs.ts";
import { account, applyRecord } from "../settling/records.ts";
import { type AppJob, isApplication, isDeferred } from "../state/job.ts";
import type { JobTable } from "../state/table.ts";
import { addJob, removeJob } from "../state/table.ts";
import { archive, partsOf } from "./archive.ts";

import { APPS_JOURNAL_CLOSED } from "./format.ts";
import { loadJob } from "./jobs.ts";
import { readingOf, readOn, snapshotTable } from "./snapshot.ts";
import {
  appsFormat,
  firstJobFormat,
  firstRecordsFormat,
  firstSnapshotFormat,
  type OldApp,
  type OldInstance,
  type OldReport,
  type OldState,
} from "./version-1-format.ts";
import { type Exchange, nameOf, restoreTasks, toApplication } from "./version-1-tasks.ts";

const JOBS_PER_SLICE = 2000;

export interface Decoded {
  readonly snapshot: unknown;
  readonly records: readonly unknown[];
}

interface Upgrade {
  readonly table: JobTable;
  /** By job. */
  readonly exchanges: Map<number, Exchange>;
  /** Counts the changes to all applications. */
  revision: number;
}

/** Returns the snapshot. It yields between slices, so that its caller can stay in touch. */
export function* upgradeJournals(batch: Decoded, apps: Decoded): Generator<void, object> {
  const upgrade = yield* readSnapshot(batch.snapshot);
  const { table } = upgrade;
  // Sizes differ a little now, and nothing may expire before a later record has retried it.
  table.finishedBytes = -Infinity;
  for (const step of batch.records) {
    for (const record of firstRecordsFormat.read(step).records) replay(upgrade, record);
    yield;
  }
  const states = readAppsJournal(table, apps);
  for (const job of table.applications.values()) {
    const exchange = exchangeOf(upgrade, job);
    const state = states.get(job.id);
    if (state) takeProgress(table, job, exchange, state.progress, null);
    restoreTasks(job, exchange, state);
    yield;
  }
  table.hasHadApplications = true;
  return snapshotTable(table);
}

function* readSnapshot(stored: unknown): Generator<void, Upgrade> {
  const snapshot = stored === null ? null : firstSnapshotFormat.read(stored);
  const since = { hasHadApplications: true, releasedSlots: [] };
  const reading = readingOf(snapshot && { ...snapshot, ...since }, []);
  while (!readOn(reading, JOBS_PER_SLICE)) yield;
  const { table } = reading;
  const exchanges = new Map<number, Exchange>();
  for (const job of snapshot?.jobs ?? []) {
    if (job instanceof Uint8Array || job.app === undefined) continue;
    removeJob(table, loadJob(job));
    addJob(table, toApplication(loadJob(job), job.app));
    exchanges.set(job.id, job.app);
  }
  for (const { id, isApplication, bytes, state } of table.finished.values()) {
    if (!isApplication) continue;
    const stored = firstJobFormat.readVersion(1, unpack(partsOf(bytes)[2]));
    const app = stored.app as OldApp;
    const job = toApplication(loadJob(stored), app);
    job.application.hasEnded = true;
    restoreTasks(job, app);
    table.finished.set(id, archive(job, state));
    exchanges.set(id, app);
    yield;
  }
  return { table, exchanges, revision: snapshot?.revision ?? 0 };
}

function exchangeOf({ exchanges }: Upgrade, { id }: AppJob): Exchange {
  return ensure(exchanges, id, () => ({
    revision: 0,
    report: null,
    ended: [],
    endedBefore: 0,
    retries: [],
  }));
}

function replay(upgrade: Upgrade, record: Stored<typeof firstRecordsFormat>["records"][number]) {
  const { table } = upgrade;
  if (record.type === "barrier") return;
  const at = record.type === "submitted" ? record.submittedAt : record.at;
  if (record.type === "reported") return takeReport(upgrade, record.job, record.report, at);
  table.touched.clear();
  applyRecord(table, record);
  for (const job of [...table.touched.values()].filter(isApplication)) {
    const exchange = exchangeOf(upgrade, job);
    const isNews = "job" in record || (exchange.revision === 0 && job.reason === null);
    if (isNews && !isDeferred(job)) exchange.revision = ++upgrade.revision;
    if (record.type === "retried") noteRetry(exchange, record.indices);
    if (exchange.report === null && job.reason !== null) conclude(table, job, exchange, at);
  }
}

function noteRetry(exchange: Exchange, indices: readonly number[] | undefined): void {
  const { report, revision } = exchange;
  for (const { component, index, state } of report?.tasks ?? []) {
    const hasFailed = state === "failed" || state === "lost";
    if (indices ? indices.includes(index) && (hasFailed || state === "cancelled") : hasFailed)
      exchange.retries.push({ component, index, revision });
  }
  exchange.remains = report?.remains ?? exchange.remains;
}

function takeReport(upgrade: Upgrade, id: number, report: OldReport, at: number): void {
  const { table } = upgrade;
  const job = table.applications.get(id);
  if (job === undefined) return;
  const exchange = exchangeOf(upgrade, job);
  takeProgress(table, job, exchange, report, at);
  exchange.report = report;
  // An end counts only if it was reached with the latest spec, which may have more to run.
  if (report.outcome !== null && report.revision >= exchange.revision)
    conclude(table, job, exchange, at);
}

/** Each ended attempt is charged once. `at` is when this was heard, if it ever was. */
function takeProgress(
  table: JobTable,
  job: AppJob,
  exchange: Exchange,
  { ended, endedBefore, startedAt, inferred }: OldReport | OldState["progress"],
  at: number | null,
): void {
  const known = exchange.endedBefore + exchange.ended.length;
  const fresh = ended.slice(Math.max(0, known - endedBefore));
  for (const { stint, component, index, attempt, agent } of fresh) {
    if (stint)
      account(table, job, { ...stint, component, index, attempt, agent }, at ?? stint.end.at);
  }
  exchange.ended.push(...fresh);
  exchange.endedBefore += Math.max(0, endedBefore - known);
  job.startedAt ??= startedAt;
  if (inferred !== null && !packsAlike(inferred, job.application.inferred))
    applyRecord(table, { type: "inferred", job: job.id, at: at ?? 0, inferred });
}

function conclude(table: JobTable, job: AppJob, exchange: Exchange, at: number): void {
  restoreTasks(job, exchange);
  applyRecord(table, { type: "concluded", job: job.id, at });
}

function readAppsJournal(table: JobTable, { snapshot, records }: Decoded): Map<number, OldState> {
  type Parts = Partial<OldState> & { readonly byName: Map<string, OldInstance> };
  const parts = new Map<number, Parts>();
  const of = (job: number): Parts => ensure(parts, job, () => ({ byName: new Map() }));
  for (const step of [snapshot, ...records]) {
    if (step === null || packsAlike(step, APPS_JOURNAL_CLOSED)) continue;
    for (const record of appsFormat.read(step).records) {
      if (record.type === "assignment")
        of(record.assignment.job).components = [...record.former, ...record.assignment.components];
      if (record.type === "progress") of(record.job).progress = record.progress;
      if (record.type === "instance")
        of(record.job).byName.set(nameOf(record.instance), record.instance);
      if (record.type === "retired") of(record.job).byName.delete(record.name);
      if (record.type === "forgotten") parts.delete(record.job);
      if (record.type === "released")
        table.releasedSlots.set(record.slot, { agent: record.agent, at: record.at });
    }
  }
  const states = new Map<number, OldState>();
  for (const [job, { components, progress, byName }] of parts)
    if (components && progress)
      states.set(job, { components, progress, instances: [...byName.values()] });
  return states;
}
