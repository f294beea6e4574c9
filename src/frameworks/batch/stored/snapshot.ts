/** The table as a snapshot, and back. Jobs are mostly bytes in it, so it is quick to write and open. */

import { applyRecord } from "../settling/records.ts";
import { keepPage, shelve } from "../state/history.ts";
import type { Job } from "../state/job.ts";
import { loadOutbox, storeOutbox } from "../state/outbox.ts";
import type { Page } from "../state/results.ts";
import { loadSchedules, storeSchedules } from "../state/schedules.ts";
import { loadSecrets, storeSecrets } from "../state/secrets.ts";
import { addJob, emptyTable, type JobTable, keyFor } from "../state/table.ts";
import { restoreUsage, storeUsage } from "../state/usage.ts";
import { restoreVolumes, storeVolumes } from "../state/volumes.ts";
import { readArchived } from "./archive.ts";
import { recordsFormat, type StoredSnapshot, snapshotFormat } from "./format.ts";
import { loadJob, storeJob, unpackJob } from "./jobs.ts";

export function snapshotTable(table: JobTable): object {
  const finished = [...table.finished.values()];
  const withdrawn = finished.filter(
    ({ id, user, key, state }) => state === "cancelled" && table.keys.get(keyFor(user, key)) !== id,
  );
  return snapshotFormat.write({
    nextId: table.nextId,
    jobs: Array.from(table.jobs.values(), (job) => table.packed.get(job.id) ?? storeJob(job)),
    finished: finished.map(({ bytes, pages }) => (pages.length === 0 ? bytes : [bytes, pages])),
    withdrawn: withdrawn.map(({ id }) => id),
    dependents: [...table.dependents],
    reviving: [...table.reviving],
    unsettled: [...table.unsettled],
    users: [...table.users],
    verdicts: [...table.verdicts],
    usage: storeUsage(table.usage),
    hasHadApplications: table.hasHadApplications,
    releasedSlots: [...table.releasedSlots],
    volumes: storeVolumes(table.volumes),
    schedules: storeSchedules(table.schedules),
    outbox: storeOutbox(table.outbox),
    secrets: storeSecrets(table.secrets),
  });
}

/** A table that is being read. What is left to read is kept last first. */
export interface Reading {
  readonly table: JobTable;
  readonly jobs: StoredSnapshot["jobs"];
  readonly finished: StoredSnapshot["finished"];
  /** Null once the snapshot's jobs are all in place. */
  withdrawn: Set<number> | null;
  readonly steps: unknown[];
}

/** Like `readOn`, it throws `StorageUnreadable` for what is damaged or of a newer format. */
export function startReading(snapshot: unknown, records: readonly unknown[]): Reading {
  return readingOf(snapshot === null ? null : snapshotFormat.read(snapshot), records);
}

export function readingOf(snapshot: StoredSnapshot | null, records: readonly unknown[]): Reading {
  const steps = records.toReversed();
  if (snapshot === null)
    return { table: emptyTable(), jobs: [], finished: [], withdrawn: null, steps };
  const table: JobTable = {
    ...emptyTable(),
    nextId: snapshot.nextId,
    dependents: new Map(snapshot.dependents),
    reviving: new Set(snapshot.reviving),
    unsettled: new Set(snapshot.unsettled),
    users: new Map(snapshot.users),
    verdicts: new Map(snapshot.verdicts),
    usage: restoreUsage(snapshot.usage),
    hasHadApplications: snapshot.hasHadApplications,
    releasedSlots: new Map(snapshot.releasedSlots),
    volumes: restoreVolumes(snapshot.volumes),
    schedules: loadSchedules(snapshot.schedules),
    outbox: loadOutbox(snapshot.outbox),
    secrets: loadSecrets(snapshot.secrets),
  };
  const [jobs, finished] = [snapshot.jobs.toReversed(), snapshot.finished.toReversed()];
  return { table, jobs, finished, withdrawn: new Set(snapshot.withdrawn), steps };
}

/** Reads about `count` more jobs or records, and says whether the table is whole. */
export function readOn(reading: Reading, count: number): boolean {
  const { table, jobs, finished, steps } = reading;
  for (let left = count; left > 0; left -= 1) {
    if (reading.withdrawn === null) {
      if (steps.length === 0) return true;
      const { records } = recordsFormat.read(steps.pop());
      for (const record of records) applyRecord(table, record);
      left -= Math.max(records.length, table.touched.size);
      table.touched.clear();
      continue;
    }
    const job = readFinished(table, finished.pop()) ?? readUnended(table, jobs.pop());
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

function readFinished(table: JobTable, stored?: Reading["finished"][number]): Keyed | undefined {
  if (stored === undefined) return undefined;
  const archived = Array.isArray(stored) ? readArchived(...stored) : readArchived(stored, []);
  shelve(table, archived);
  return archived;
}

function readUnended(table: JobTable, stored?: Reading["jobs"][number]): Keyed | undefined {
  if (stored === undefined) return undefined;
  const isPacked = stored instanceof Uint8Array;
  const job = isPacked ? unpackJob(stored) : loadJob(stored);
  if (isPacked) table.packed.set(job.id, stored);
  addJob(table, job);
  return job;
}

function putInOrder(table: JobTable): void {
  table.ids.sort((a, b) => a - b);
  const whole: [serial: number, job: number, page: Page][] = [];
  const collect = (job: number, pages: readonly Page[]): void => {
    for (const page of pages) if (page.serial !== null) whole.push([page.serial, job, page]);
  };
  for (const { id, pages } of table.finished.values()) collect(id, pages);
  for (const { id, results } of table.jobs.values()) collect(id, results.pages);
  for (const [, job, page] of whole.sort(([a], [b]) => a - b)) keepPage(table, job, page);
}
