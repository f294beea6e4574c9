/** What a retry brings back into the queue: the job, and all that was cancelled for its sake. */
import type { Archived } from "../state/history.ts";
import { DEPENDENCY_FAILED, type Job } from "../state/job.ts";
import { loadOf, whyFull } from "../state/load.ts";
import type { JobTable } from "../state/table.ts";
import { unarchive } from "../stored/archive.ts";

export function whyTooFullToRetry(table: JobTable, job: Job): string | undefined {
  const revived = revivedBy(table, job);
  const own = job.endedAt === null ? { jobs: 0, apps: 0, bytes: 0 } : loadOf(job);
  const whyFullWith = (bytesOf: (one: Archived) => number): string | undefined =>
    whyFull(table.loads, job.user, {
      jobs: own.jobs + revived.length,
      apps: own.apps + revived.filter(({ isApplication }) => isApplication).length,
      bytes: revived.reduce((sum, one) => sum + bytesOf(one), own.bytes),
    });
  // A finished job is larger than its spec, so it is unpacked only if that decides.
  const full =
    whyFullWith(() => 0) ??
    (whyFullWith(({ bytes }) => bytes.length) && whyFullWith((one) => unarchive(one).bytes));
  if (full === undefined || revived.length === 0) return full;
  return `a retry would also bring back ${revived.length} jobs that depend on it, and ${full}`;
}

function revivedBy({ dependents, finished }: JobTable, { id, user }: Job): Archived[] {
  const revived: Archived[] = [];
  const reached = new Set([id]);
  for (const parent of reached) {
    for (const child of dependents.get(parent) ?? []) {
      const one = finished.get(child);
      if (one?.reason !== DEPENDENCY_FAILED || one.user !== user || reached.has(child)) continue;
      reached.add(child);
      revived.push(one);
    }
  }
  return revived;
}
