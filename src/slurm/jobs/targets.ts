/** What an action on some records comes to: whole jobs, or tasks of arrays. */
import { append } from "../../protocol/collections.ts";
import { eachIndex } from "../../protocol/indices.ts";
import type { Job } from "../../protocol/views.ts";
import type { JobRecord } from "./records.ts";

/** Fewer than one request may name. */
const TASKS_PER_REQUEST = 10_000;
const REQUESTS_AT_ONCE = 16;

export interface Target {
  readonly job: Job;
  readonly records: readonly JobRecord[];
  /** Undefined for all of the job. */
  readonly tasks: number[] | undefined;
}

function* indicesOf(records: readonly JobRecord[]): Generator<number> {
  for (const { index, indices = [] } of records)
    yield* index === undefined ? eachIndex(indices) : [index];
}

/** `isWhole` tells of an array that was named as such. */
export function* targetsOf(
  records: Iterable<JobRecord>,
  isWhole: (job: Job) => boolean,
): Generator<Target> {
  const byJob = new Map<string, JobRecord[]>();
  for (const record of records) append(byJob, record.job.id, record);
  for (const own of byJob.values()) {
    const { job, listed } = own[0] as JobRecord;
    if (listed.array === undefined || isWhole(job)) {
      yield { job, records: own, tasks: undefined };
      continue;
    }
    let tasks: number[] = [];
    for (const index of indicesOf(own)) {
      if (tasks.push(index) < TASKS_PER_REQUEST) continue;
      yield { job, records: own, tasks };
      tasks = [];
    }
    if (tasks.length > 0) yield { job, records: own, tasks };
  }
}

/** Several at a time. `act` resolves with whether it did what was asked, and so does this. */
export async function actOnAll<Item>(
  items: Iterable<Item>,
  act: (item: Item) => Promise<boolean>,
): Promise<boolean> {
  const rest = items[Symbol.iterator]();
  let isAllDone = true;
  const work = async (): Promise<void> => {
    for (let next = rest.next(); !next.done; next = rest.next()) {
      if (!(await act(next.value))) isAllDone = false;
    }
  };
  await Promise.all(Array.from({ length: REQUESTS_AT_ONCE }, work));
  return isAllDone;
}
