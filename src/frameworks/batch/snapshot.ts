/** The book's stored form. */
import type { Inference } from "../../protocol/applications.ts";
import { unpack } from "../../protocol/codec.ts";
import { type Archived, type FlatJob, flatten, inflate } from "./archive.ts";
import {
  applyRecord,
  type Book,
  type BookRecord,
  emptyBook,
  keyFor,
  type UserHistory,
} from "./book.ts";
import { keepPage, shelve } from "./history.ts";
import { createJob, type Submission } from "./job.ts";
import { addLoad } from "./load.ts";
import { restoreUsage, type StoredUsage, storeUsage } from "./usage.ts";

export const BOOK_VERSION = 1;

interface Snapshot {
  readonly version: number;
  readonly nextId: number;
  /** Bytes are the submission of a job to which nothing else has happened. */
  readonly jobs: (FlatJob | Uint8Array)[];
  readonly finished: Archived[];
  /** Jobs whose keys were given up. */
  readonly withdrawn: number[];
  readonly dependents: [number, number[]][];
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
    jobs: Array.from(book.jobs.values(), (job) => book.untouched.get(job.id) ?? flatten(job)),
    finished,
    withdrawn: withdrawn.map(({ id }) => id),
    dependents: [...book.dependents],
    users: [...book.users],
    revision: book.revision,
    verdicts: [...book.verdicts],
    usage: storeUsage(book.usage),
  };
}

export function restoreBook(snapshot: unknown, steps: readonly unknown[]): Book {
  const book = snapshot === null ? emptyBook() : fromSnapshot(snapshot as Snapshot);
  for (const step of steps) {
    for (const record of (step as StoredRecords).records) applyRecord(book, record);
    book.touched.clear();
  }
  return book;
}

function fromSnapshot(snapshot: Snapshot): Book {
  const book: Book = {
    ...emptyBook(),
    nextId: snapshot.nextId,
    dependents: new Map(snapshot.dependents),
    users: new Map(snapshot.users),
    revision: snapshot.revision,
    verdicts: new Map(snapshot.verdicts),
    usage: restoreUsage(snapshot.usage),
  };
  for (const stored of snapshot.jobs) {
    const isPacked = stored instanceof Uint8Array;
    const job = isPacked ? createJob(unpack(stored) as Submission) : inflate(stored);
    if (isPacked) book.untouched.set(job.id, stored);
    book.jobs.set(job.id, job);
    addLoad(book.loads, job, 1);
  }
  const apps = [...book.jobs.values()].filter(({ app }) => app?.revision);
  apps.sort((a, b) => (a.app?.revision ?? 0) - (b.app?.revision ?? 0));
  for (const job of apps) book.apps.set(job.id, job);
  for (const archived of snapshot.finished) shelve(book, archived);
  const withdrawn = new Set(snapshot.withdrawn);
  for (const { id, user, key } of [...snapshot.finished, ...book.jobs.values()]) {
    book.ids.push(id);
    if (!withdrawn.has(id)) book.keys.set(keyFor(user, key), id);
  }
  book.ids.sort((a, b) => a - b);
  restorePages(book);
  return book;
}

function restorePages(book: Book): void {
  const running = Array.from(book.jobs.values(), ({ id, results: { pages } }) => ({ id, pages }));
  const whole = [...book.finished.values(), ...running].flatMap(({ id, pages }) =>
    pages.flatMap((page) => (page.serial === null ? [] : { id, page, serial: page.serial })),
  );
  whole.sort((a, b) => a.serial - b.serial);
  for (const { id, page } of whole) keepPage(book, id, page);
}
