/** Figures about the whole queue. Their cost follows the jobs that changed, not those that exist. */

import { insertSorted, removeSorted } from "../../../protocol/collections.ts";
import type { Outcome } from "../../../protocol/slot.ts";
import type * as view from "../../../protocol/views.ts";
import { type Job, stateOf } from "../state/job.ts";
import type { JobTable } from "../state/table.ts";
import { countTasks, isoOrNull } from "./views.ts";

const WAIT_BOUNDS_SECONDS = [0.01, 0.1, 1, 10, 60, 300, 900, 3600, 4 * 3600, 86_400];
/** Changed jobs are counted again when someone asks, or once there are this many. */
const MAX_STALE_JOBS = 512;

/** What one job has added to the sums. */
interface Tally {
  readonly role: string;
  readonly isWaiting: boolean;
  readonly pending: number;
  readonly running: number;
  readonly suspended: number;
}

export interface Statistics {
  readonly tallies: Map<number, Tally>;
  readonly stale: Set<number>;
  /** The ids of pending jobs, rising. */
  readonly waiting: number[];
  readonly tasks: view.JobStatistics["tasks"];
  readonly waitingByRole: Map<string, number>;
  readonly attemptsEnded: view.JobStatistics["attemptsEnded"];
  suspensions: number;
  /** For each bound and then the rest: the waits above the bound before. */
  readonly waits: number[];
  waitedMs: number;
}

export function createStatistics(): Statistics {
  return {
    tallies: new Map(),
    stale: new Set(),
    waiting: [],
    tasks: { pending: 0, running: 0, suspended: 0 },
    waitingByRole: new Map(),
    attemptsEnded: { succeeded: 0, failed: 0, cancelled: 0, preempted: 0, lost: 0 },
    suspensions: 0,
    waits: Array<number>(WAIT_BOUNDS_SECONDS.length + 1).fill(0),
    waitedMs: 0,
  };
}

export function noteChange(statistics: Statistics, table: JobTable, id: number): void {
  if (statistics.stale.add(id).size >= MAX_STALE_JOBS) recount(statistics, table);
}

/** Call it before the job is given its first start time. */
export function noteStart(statistics: Statistics, job: Job, at: number | null | undefined): void {
  if (job.startedAt !== null || at === null || at === undefined) return;
  const waitedMs = Math.max(0, at - job.submittedAt);
  const bucket = WAIT_BOUNDS_SECONDS.filter((bound) => bound * 1000 < waitedMs).length;
  statistics.waits[bucket] = (statistics.waits[bucket] ?? 0) + 1;
  statistics.waitedMs += waitedMs;
}

export function noteEnd({ attemptsEnded }: Statistics, outcome: Outcome | null): void {
  if (outcome !== null && outcome !== "dropped") attemptsEnded[outcome] += 1;
}

const rising = (a: number, b: number): number => a - b;

function recount(statistics: Statistics, table: JobTable): void {
  const { tallies, stale, waiting } = statistics;
  for (const id of stale) {
    const job = table.jobs.get(id);
    const [before, after] = [tallies.get(id), job && tallyOf(job)];
    if (after !== undefined) addTally(statistics, after, 1);
    if (before !== undefined) addTally(statistics, before, -1);
    if (after === undefined) tallies.delete(id);
    else tallies.set(id, after);
    if (after?.isWaiting && !before?.isWaiting) insertSorted(waiting, id, rising);
    if (before?.isWaiting && !after?.isWaiting) removeSorted(waiting, id, rising);
  }
  stale.clear();
}

function tallyOf(job: Job): Tally {
  const { pending, running, suspended } = countTasks(job);
  return { role: job.role, isWaiting: stateOf(job) === "pending", pending, running, suspended };
}

function addTally({ tasks, waitingByRole }: Statistics, tally: Tally, sign: 1 | -1): void {
  tasks.pending += sign * tally.pending;
  tasks.running += sign * tally.running;
  tasks.suspended += sign * tally.suspended;
  const waiting = (waitingByRole.get(tally.role) ?? 0) + sign * tally.pending;
  if (waiting === 0) waitingByRole.delete(tally.role);
  else waitingByRole.set(tally.role, waiting);
}

export function showStatistics(
  statistics: Statistics,
  table: JobTable,
  wallMs: number,
): view.JobStatistics {
  recount(statistics, table);
  const { tasks, waiting, waitingByRole, attemptsEnded, suspensions, waits } = statistics;
  const oldest = table.jobs.get(waiting[0] ?? 0);
  const upTo = (bucket: number): number =>
    waits.slice(0, bucket + 1).reduce((sum, count) => sum + count);
  return {
    jobs: { pending: waiting.length, running: table.jobs.size - waiting.length, ...table.endings },
    tasks: { ...tasks },
    waitingByRole: Array.from(waitingByRole, ([role, count]) => ({ role, tasks: count })),
    oldestWaiting: oldest
      ? {
          job: `${oldest.id}`,
          submittedAt: isoOrNull(oldest.submittedAt) as string,
          ageMs: Math.max(0, wallMs - oldest.submittedAt),
        }
      : null,
    attemptsEnded: { ...attemptsEnded },
    preemptions: { stopped: attemptsEnded.preempted, suspended: suspensions },
    waits: {
      buckets: WAIT_BOUNDS_SECONDS.map((seconds, bucket) => ({ seconds, count: upTo(bucket) })),
      count: upTo(waits.length),
      sumSeconds: statistics.waitedMs / 1000,
    },
  };
}
