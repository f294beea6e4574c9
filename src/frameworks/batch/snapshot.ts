/** The book's stored form. Jobs are mostly bytes in it, so that it is quick to write and to open. */
import type { Inference } from "../../protocol/applications.ts";
import { unpack } from "../../protocol/codec.ts";
import { type FlatJob, flatten, inflate, readArchived } from "./archive.ts";
import { type Book, emptyBook, keyFor, type UserHistory } from "./book.ts";
import { keepPage, shelve } from "./history.ts";
import { createJob, type Job, type Submission } from "./job.ts";
import { addLoad } from "./load.ts";
import { applyRecord, type BookRecord } from "./records.ts";
import type { Page } from "./results.ts";
import { restoreUsage, type StoredUsage, storeUsage } from "./usage.ts";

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
  readonly records: BookRecord[];
}

export function snapshotBook(book: Book): Snapshot {
  const finished = [...book.finished.values()];
  const withdrawn = finished.filter(
    ({ id, user, key, state }) => state === "cancelled" && book.keys.get(keyFor(user, key)) !== id,
  );
  return {
    version: BOOK_VERSION,
    nextId: book.nextId,
    jobs: Array.from(book.jobs.values(), (job) => book.packed.get(job.id) ?? flatten(job)),
    finished: finished.map(({ bytes, pages }) => (pages.length === 0 ? bytes : [bytes, pages])),
    withdrawn: withdrawn.map(({ id }) => id),
    dependents: [...book.dependents],
    reviving: [...book.reviving],
    unsettled: [...book.unsettled],
    users: [...book.users],
    revision: book.revision,
    verdicts: [...book.verdicts],
    usage: storeUsage(book.usage),
  };
}

/** A book that is being read. What is left to read is kept last first. */
export interface Reading {
  readonly book: Book;
  readonly jobs: Snapshot["jobs"];
  readonly finished: Snapshot["finished"];
  /** Null once the snapshot's jobs are all in place. */
  withdrawn: Set<number> | null;
  readonly steps: StoredRecords[];
}

export function startReading(stored: unknown, records: readonly unknown[]): Reading {
  const steps = [...records].reverse() as StoredRecords[];
  if (stored === null) return { book: emptyBook(), jobs: [], finished: [], withdrawn: null, steps };
  const snapshot = stored as Snapshot;
  const book: Book = {
    ...emptyBook(),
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
  return { book, jobs, finished, withdrawn: new Set(snapshot.withdrawn), steps };
}

/** Reads about `count` more jobs or records, and says whether the book is whole. */
export function readOn(reading: Reading, count: number): boolean {
  const { book, jobs, finished, steps } = reading;
  for (let left = count; left > 0; left -= 1) {
    if (reading.withdrawn === null) {
      const step = steps.pop();
      if (step === undefined) return true;
      for (const record of step.records) applyRecord(book, record);
      left -= Math.max(step.records.length, book.touched.size);
      book.touched.clear();
      continue;
    }
    const job = readFinished(book, finished.pop()) ?? readLive(book, jobs.pop());
    if (job === undefined) {
      putInOrder(book);
      reading.withdrawn = null;
      continue;
    }
    book.ids.push(job.id);
    if (!reading.withdrawn.has(job.id)) book.keys.set(keyFor(job.user, job.key), job.id);
  }
  return false;
}

export function restoreBook(snapshot: unknown, steps: readonly unknown[]): Book {
  const reading = startReading(snapshot, steps);
  readOn(reading, Infinity);
  return reading.book;
}

type Keyed = Pick<Job, "id" | "user" | "key">;

function readFinished(book: Book, stored?: Snapshot["finished"][number]): Keyed | undefined {
  if (stored === undefined) return undefined;
  const archived = Array.isArray(stored) ? readArchived(...stored) : readArchived(stored, []);
  shelve(book, archived);
  return archived;
}

function readLive(book: Book, stored?: Snapshot["jobs"][number]): Keyed | undefined {
  if (stored === undefined) return undefined;
  const isPacked = stored instanceof Uint8Array;
  const flat = isPacked ? (unpack(stored) as FlatJob | Submission) : stored;
  const job = "spec" in flat ? createJob(flat) : inflate(flat);
  if (isPacked) book.packed.set(job.id, stored);
  book.jobs.set(job.id, job);
  addLoad(book.loads, job, 1);
  return job;
}

function putInOrder(book: Book): void {
  book.ids.sort((a, b) => a - b);
  const apps = [...book.jobs.values()].filter(({ app }) => app?.revision);
  apps.sort((a, b) => (a.app?.revision ?? 0) - (b.app?.revision ?? 0));
  for (const job of apps) book.apps.set(job.id, job);
  const whole: [serial: number, job: number, page: Page][] = [];
  const collect = (job: number, pages: readonly Page[]): void => {
    for (const page of pages) if (page.serial !== null) whole.push([page.serial, job, page]);
  };
  for (const { id, pages } of book.finished.values()) collect(id, pages);
  for (const { id, results } of book.jobs.values()) collect(id, results.pages);
  for (const [, job, page] of whole.sort(([a], [b]) => a - b)) keepPage(book, job, page);
}
