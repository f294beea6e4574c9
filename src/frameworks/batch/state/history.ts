/** What is kept of finished jobs and ended attempts, and for how long. */
import type { JobState } from "../../../protocol/views.ts";
import type { Job } from "./job.ts";
import { isPlain, type Page, thin } from "./results.ts";

/** Finished jobs are kept until there are more than this many, or they take more than this. */
const MAX_FINISHED_JOBS = 100_000;
export const MAX_FINISHED_BYTES = 128 * 2 ** 20;
/** Pages before those of the latest this many attempts are thinned, whether their jobs run or not. */
export const MAX_DETAILED_ATTEMPTS = 250_000;

/** What a page costs besides its rows. */
const PAGE_BYTES = 100;

export type FinalState = Exclude<JobState, "pending" | "running">;

/** A finished job. Only these few fields are not packed. */
export interface Archived extends Pick<Job, "id" | "user" | "key" | "reason" | "name" | "role"> {
  readonly state: FinalState;
  readonly isApplication: boolean;
  readonly bytes: Uint8Array;
  /** Apart, so that they can be thinned. */
  readonly pages: Page[];
}

export interface History {
  /** In the order that they ended. */
  readonly finished: Map<number, Archived>;
  /** How many of those ended in each way. */
  readonly endings: Record<FinalState, number>;
  finishedBytes: number;
  /** The pages that are whole, oldest first, with their jobs; and how many rows they have. */
  readonly detailed: Map<Page, number>;
  detailedRows: number;
  nextPage: number;
}

export function emptyHistory(): History {
  return {
    finished: new Map(),
    endings: { succeeded: 0, failed: 0, cancelled: 0 },
    finishedBytes: 0,
    detailed: new Map(),
    detailedRows: 0,
    nextPage: 0,
  };
}

function sizeOf({ bytes, pages }: Archived): number {
  return pages.reduce((sum, page) => sum + PAGE_BYTES + page.bytes.length, bytes.length);
}

export function shelve(history: History, archived: Archived): void {
  history.finished.set(archived.id, archived);
  history.finishedBytes += sizeOf(archived);
  history.endings[archived.state] += 1;
}

export function unshelve(history: History, archived: Archived): void {
  history.finished.delete(archived.id);
  history.finishedBytes -= sizeOf(archived);
  history.endings[archived.state] -= 1;
}

/** Drops the oldest tenth at once, and never the latest. Returns them. */
export function expire(history: History): Archived[] {
  const { finished } = history;
  const isOverLimit = (part: number): boolean =>
    finished.size > 1 &&
    (finished.size > part * MAX_FINISHED_JOBS || history.finishedBytes > part * MAX_FINISHED_BYTES);
  const expired: Archived[] = [];
  for (const archived of isOverLimit(1) ? finished.values() : []) {
    if (!isOverLimit(0.9)) break;
    unshelve(history, archived);
    for (const page of archived.pages) release(history, page);
    expired.push(archived);
  }
  return expired;
}

/** A page from a snapshot has its serial, and comes in that order. */
export function keepPage(history: History, job: number, page: Page): void {
  page.serial ??= history.nextPage;
  history.nextPage = page.serial + 1;
  history.detailed.set(page, job);
  history.detailedRows += page.rows;
  for (const [oldest, owner] of history.detailed) {
    if (history.detailedRows - oldest.rows < MAX_DETAILED_ATTEMPTS) return;
    const before = oldest.bytes.length;
    thin(oldest, isPlain);
    release(history, oldest);
    if (history.finished.has(owner)) history.finishedBytes -= before - oldest.bytes.length;
  }
}

function release(history: History, page: Page): void {
  if (history.detailed.delete(page)) history.detailedRows -= page.rows;
  page.serial = null;
}
