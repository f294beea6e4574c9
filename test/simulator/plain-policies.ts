import { Random } from "../../src/simulator/random.ts";
import type { TraceJob } from "../../src/simulator/replay/trace.ts";

/** FCFS and EASY backfilling as the literature states them. Returns each job's start. */
export function plainStarts(jobs: readonly TraceJob[], procs: number, policy: "fcfs" | "easy") {
  const starts = new Map<TraceJob, number>();
  const endOf = (job: TraceJob) => Number(starts.get(job)) + Math.min(job.runMs, job.estimateMs);
  const limitOf = (job: TraceJob) => Number(starts.get(job)) + job.estimateMs;
  const freeWith = (busy: TraceJob[]) => busy.reduce((free, job) => free - job.size, procs);
  const future = [...jobs];
  const queue: TraceJob[] = [];
  let running: TraceJob[] = [];

  while (starts.size < jobs.length) {
    const now = Math.min(future[0]?.submitMs ?? Infinity, ...running.map(endOf));
    const start = (job: TraceJob) => {
      starts.set(job, now);
      running.push(...queue.splice(queue.indexOf(job), 1));
    };
    running = running.filter((job) => endOf(job) > now);
    while (future[0]?.submitMs === now) queue.push(...future.splice(0, 1));
    while (queue.length > 0 && queue[0].size <= freeWith(running)) start(queue[0]);
    if (policy === "fcfs" || queue.length === 0) continue;

    const [head, ...rest] = queue;
    const freeAt = (time: number) => freeWith(running.filter((job) => limitOf(job) > time));
    const shadow = Math.min(...running.map(limitOf).filter((time) => freeAt(time) >= head.size));
    let spare = freeAt(shadow) - head.size;
    for (const job of rest) {
      if (job.size > freeWith(running)) continue;
      if (now + job.estimateMs <= shadow) {
        start(job);
      } else if (job.size <= spare) {
        spare -= job.size;
        start(job);
      }
    }
  }
  return jobs.map((job) => starts.get(job));
}

/** A busy machine. Times are coarse, so that ends and arrivals often fall on one instant. */
export function generatedJobs(seed: number, count: number, procs: number): TraceJob[] {
  const random = new Random(seed);
  let submitMs = 0;
  return Array.from({ length: count }, () => {
    submitMs += 10_000 * random.pick([0, 0, 1, 2, 8]);
    const runMs = 10_000 * random.int(1, 12);
    return {
      submitMs,
      runMs,
      estimateMs: runMs * random.pick([0.5, 1, 2, 5]),
      size: random.int(1, random.pick([2, procs / 2, procs])),
      user: `user-${random.int(1, 4)}`,
    };
  });
}
