/** The table's stored form. Jobs are mostly bytes in it, so that it is quick to write and to open. */
import type { Inference } from "../../../protocol/applications.ts";
import { unpack } from "../../../protocol/codec.ts";
import { applyRecord, type JobRecord } from "../settling/records.ts";
import { keepPage, shelve } from "../state/history.ts";
import { createJob, type Job, type Submission } from "../state/job.ts";
import { addLoad } from "../state/load.ts";
import type { Page } from "../state/results.ts";
import { emptyTable, type JobTable, keyFor, type UserHistory } from "../state/table.ts";
import { restoreUsage, type StoredUsage, storeUsage } from "../state/usage.ts";
import { type FlatJob, flatten, inflate, readArchived } from "./archive.ts";

export const BOOK_VERSION = 1;

interface Snapshot {
  readonly version: number;
  readonly nextId: number;
  /** Bytes are a packed `FlatJob`, or the submission of a job to which nothing else has happened. */
  readonly jobs: (FlatJob | Uint8Array)[];
  readonly finished: (Uint8Array | [Uint8Array, Page[]])[];
  /** Jobs whose keys were given up. */
  readonly withdrawn: number[];
  readonly dependents: [number, number[]][];
  readonly reviving: number[];
  readonly unsettled: number[];
  readonly users: [string, UserHistory][];
  readonly revision: number;
  readonly verdicts: [string, Inference][];
  readonly usage: StoredUsage;
}

/** One step's records share the version. */
export interface StoredRecords {
  readonly version: number;
  readonly records: JobRecord[];
}

export function snapshotTable(table: JobTable): Snapshot {
  const finished = [...table.finished.values()];
  const withdrawn = finished.filter(
    ({ id, user, key, state }) => state === "cancelled" && table.keys.get(keyFor(user, key)) !== id,
  );
  return {
    version: BOOK_VERSION,
    nextId: table.nextId,
    jobs: Array.from(table.jobs.values(), (job) => table.packed.get(job.id) ?? flatten(job)),
    finished: finished.map(({ bytes, pages }) => (pages.length === 0 ? bytes : [bytes, pages])),
    withdrawn: withdrawn.map(({ id }) => id),
    dependents: [...table.dependents],
    reviving: [...table.reviving],
    unsettled: [...table.unsettled],
    users: [...table.users],
    revision: table.revision,
    verdicts: [...table.verdicts],
    usage: storeUsage(table.usage),
  };
}

/** A table that is being read. What is left to read is kept last first. */
export interface Reading {
  readonly table: JobTable;
  readonly jobs: Snapshot["jobs"];
  readonly finished: Snapshot["finished"];
  /** Null once the snapshot's jobs are all in place. */
  withdrawn: Set<number> | null;
  readonly steps: StoredRecords[];
}

export function startReading(stored: unknown, records: readonly unknown[]): Reading {
  const steps = [...records].reverse() as StoredRecords[];
  if (stored === null)
    return { table: emptyTable(), jobs: [], finished: [], withdrawn: null, steps };
  const snapshot = stored as Snapshot;
  const table: JobTable = {
    ...emptyTable(),
    nextId: snapshot.nextId,
    dependents: new Map(snapshot.dependents),
    reviving: new Set(snapshot.reviving),
    unsettled: new Set(snapshot.unsettled),
    users: new Map(snapshot.users),
    revision: snapshot.revision,
    verdicts: new Map(snapshot.verdicts),
    usage: restoreUsage(snapshot.usage),
  };
  const [jobs, finished] = [[...snapshot.jobs].reverse(), [...snapshot.finished].reverse()];
  return { table, jobs, finished, withdrawn: new Set(snapshot.withdrawn), steps };
}

/** Reads about `count` more jobs or records, and says whether the table is whole. */
export function readOn(reading: Reading, count: number): boolean {
  const { table, jobs, finished, steps } = reading;
  for (let left = count; left > 0; left -= 1) {
    if (reading.withdrawn === null) {
      const step = steps.pop();
      if (step === undefined) return true;
      for (const record of step.records) applyRecord(table, record);
      left -= Math.max(step.records.length, table.touched.size);
      table.touched.clear();
      continue;
    }
    const job = readFinished(table, finished.pop()) ?? readLive(table, jobs.pop());
    if (job === undefined) {
      putInOrder(table);
      reading.withdrawn = null;
      continue;
    }
    table.ids.push(job.id);
    if (!reading.withdrawn.has(job.id)) table.keys.set(keyFor(job.user, job.key), job.id);
  }
  return false;
}

export function restoreTable(snapshot: unknown, steps: readonly unknown[]): JobTable {
  const reading = startReading(snapshot, steps);
  readOn(reading, Infinity);
  return reading.table;
}

type Keyed = Pick<Job, "id" | "user" | "key">;

function readFinished(table: JobTable, stored?: Snapshot["finished"][number]): Keyed | undefined {
  if (stored === undefined) return undefined;
  const archived = Array.isArray(stored) ? readArchived(...stored) : readArchived(stored, []);
  shelve(table, archived);
  return archived;
}

function readLive(table: JobTable, stored?: Snapshot["jobs"][number]): Keyed | undefined {
  if (stored === undefined) return undefined;
  const isPacked = stored instanceof Uint8Array;
  const flat = isPacked ? (unpack(stored) as FlatJob | Submission) : stored;
  const job = "spec" in flat ? createJob(flat) : inflate(flat);
  if (isPacked) table.packed.set(job.id, stored);
  table.jobs.set(job.id, job);
  addLoad(table.loads, job, 1);
  return job;
}

function putInOrder(table: JobTable): void {
  table.ids.sort((a, b) => a - b);
  const apps = [...table.jobs.values()].filter(({ app }) => app?.revision);
  apps.sort((a, b) => (a.app?.revision ?? 0) - (b.app?.revision ?? 0));
  for (const job of apps) table.apps.set(job.id, job);
  const whole: [serial: number, job: number, page: Page][] = [];
  const collect = (job: number, pages: readonly Page[]): void => {
    for (const page of pages) if (page.serial !== null) whole.push([page.serial, job, page]);
  };
  for (const { id, pages } of table.finished.values()) collect(id, pages);
  for (const { id, results } of table.jobs.values()) collect(id, results.pages);
  for (const [, job, page] of whole.sort(([a], [b]) => a - b)) keepPage(table, job, page);
}
