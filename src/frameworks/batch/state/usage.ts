/**
 * Resource-hours by day, user and role. An attempt is added by the record of its end, and so once
 * whatever fails. Those that still run are added to each answer, and never stored.
 */

import { ensure } from "../../../protocol/collections.ts";
import type { RequestOf } from "../../../protocol/requests.ts";
import { SCALE } from "../../../protocol/resources.ts";
import { spansOf } from "../../../protocol/slot.ts";
import { isoTime } from "../../../protocol/time.ts";
import type * as view from "../../../protocol/views.ts";
import type { StoredSnapshot } from "../stored/format.ts";
import type { Job } from "./job.ts";
import { liveRuns, type Run } from "./runs.ts";

/** Past this many, the oldest days are dropped. It is 270 users at work on every day of a year. */
export const MAX_USAGE_ROWS = 100_000;

const DAY_MS = 86_400_000;
const HOUR_MS = 3_600_000;
/** The scheduler's clock may have been set back since the job came, which makes its life look short. */
const MAX_CLOCK_STEP_MS = 366 * DAY_MS;
const MIB = 2 ** 20;

/** In unit-milliseconds. `measured` is the part of `allocated` for which `used` is known. */
type Amount = [allocated: number, measured: number, used: number | null];
type UsageRow = [
  user: string,
  role: string,
  cpus: Amount,
  mem: Amount,
  gpus: Amount,
  /** Only once some has been measured, as only an agent knows how much a GPU has. */
  gpuMem?: Amount | undefined,
];

export interface Usage {
  /** By the number of the day since 1970, in UTC, and then by role and user. */
  readonly days: Map<number, Map<string, UsageRow>>;
  rows: number;
  /** Days before this one were dropped. */
  firstDay: number;
}

type StoredUsage = StoredSnapshot["usage"];

export function emptyUsage(): Usage {
  return { days: new Map(), rows: 0, firstDay: 0 };
}

function emptyRow(user: string, role: string): UsageRow {
  return [user, role, [0, 0, null], [0, 0, null], [0, 0, null]];
}

/** No role's name holds a space. */
function rowKey(user: string, role: string): string {
  return `${role} ${user}`;
}

function rowFor(usage: Usage, day: number, { user, role }: Job): UsageRow {
  const rows = ensure(usage.days, day, () => new Map<string, UsageRow>());
  return ensure(rows, rowKey(user, role), () => {
    usage.rows += 1;
    return emptyRow(user, role);
  });
}

export function addUsage(usage: Usage, job: Job, run: Run, wallMs: number): void {
  charge(usage, job, run, wallMs);
  while (usage.rows > MAX_USAGE_ROWS && usage.days.size > 1) {
    let oldest = Infinity;
    for (const day of usage.days.keys()) oldest = Math.min(oldest, day);
    usage.rows -= usage.days.get(oldest)?.size ?? 0;
    usage.days.delete(oldest);
    usage.firstDay = oldest + 1;
  }
}

function clamp(value: number, low: number, high: number): number {
  return Math.max(low, Math.min(value, high));
}

/** Divides the attempt among the days on which it ran. */
function charge(usage: Usage, job: Job, run: Run, wallMs: number): void {
  const { startedAt, resources, end } = run;
  const endedAt = end?.at ?? wallMs;
  const isEndByAgent = end !== undefined && end.outcome !== "lost";
  // Between two clocks, either of which may be wrong, the length must fit in the job's life.
  const mostMs = Math.max(0, wallMs - job.submittedAt) + (isEndByAgent ? MAX_CLOCK_STEP_MS : 0);
  const heldMs = clamp(endedAt - startedAt, 0, mostMs);
  const last = Math.min(Math.max(endedAt, job.submittedAt + heldMs), wallMs);
  const first = last - heldMs;
  const shift = last - endedAt;
  const pauses = spansOf(run.pauses);
  const awakeMs = (from: number, to: number): number => {
    let ms = to - from;
    for (const [pausedAt, resumedAt = endedAt] of pauses)
      ms -= Math.max(0, Math.min(to, resumedAt + shift) - Math.max(from, pausedAt + shift));
    return Math.max(0, ms);
  };
  const allAwakeMs = awakeMs(first, last);
  const { cpuMs = null, peakMemBytes = null, gpu } = end ?? {};
  const lastDay = Math.floor(last / DAY_MS);
  for (let day = Math.max(usage.firstDay, Math.floor(first / DAY_MS)); day <= lastDay; day += 1) {
    const [from, to] = [Math.max(first, day * DAY_MS), Math.min(last, (day + 1) * DAY_MS)];
    const [ms, cpusMs] = [to - from, awakeMs(from, to)];
    const part = allAwakeMs > 0 ? cpusMs / allAwakeMs : Number(day === lastDay);
    const row = rowFor(usage, day, job);
    const [, , cpus, mem, gpus] = row;
    addAmount(cpus, resources.cpus, cpusMs, cpuMs === null ? null : cpuMs * part);
    addAmount(mem, resources.mem, ms, peakMemBytes === null ? null : (peakMemBytes / MIB) * ms);
    addAmount(gpus, resources.gpus, ms, gpu?.busyMs === undefined ? null : gpu.busyMs * part);
    if (gpu?.heldMiB !== undefined && gpu.peakMiB !== undefined)
      addAmount(gpuMemOf(row), gpu.heldMiB * SCALE, ms, gpu.peakMiB * ms);
  }
}

function gpuMemOf(row: UsageRow): Amount {
  row[5] ??= [0, 0, null];
  return row[5];
}

function addAmount(sum: Amount, held: number | undefined, ms: number, used: number | null): void {
  const allocated = ((held ?? 0) / SCALE) * ms;
  merge(sum, [allocated, used === null ? 0 : allocated, used]);
}

function merge(sum: Amount, [allocated, measured, used]: Amount): void {
  sum[0] += allocated;
  sum[1] += measured;
  if (used !== null) sum[2] = (sum[2] ?? 0) + used;
}

/** `busy` has every job with a task that runs. */
export function showUsage(
  stored: Usage,
  busy: Iterable<Job>,
  { by, sinceMs = 0, untilMs = Infinity }: RequestOf<"usage">,
  wallMs: number,
): view.Usage {
  const firstDay = Math.max(stored.firstDay, Math.floor(sinceMs / DAY_MS));
  const running = { ...emptyUsage(), firstDay };
  for (const job of busy) {
    for (const run of liveRuns(job)) charge(running, job, run, wallMs);
  }
  const sums = new Map<string, UsageRow>();
  let earliest = Infinity;
  for (const [day, rows] of [...stored.days, ...running.days]) {
    if (day < firstDay || day >= Math.floor(untilMs / DAY_MS)) continue;
    earliest = Math.min(earliest, day);
    for (const row of rows.values()) {
      const sum = ensure(sums, by === "user" ? row[0] : row[1], () => emptyRow("", ""));
      for (const at of [2, 3, 4] as const) merge(sum[at], row[at]);
      if (row[5]) merge(gpuMemOf(sum), row[5]);
    }
  }
  const rows = Array.from(sums, ([name, [, , cpus, mem, gpus, gpuMem]]) => ({
    name,
    cpuHours: inHours(cpus),
    memHours: inHours(mem),
    gpuHours: inHours(gpus),
    ...(gpuMem && { gpuMemHours: inHours(gpuMem) }),
  }));
  rows.sort((a, b) => b.cpuHours.allocated - a.cpuHours.allocated || (a.name < b.name ? -1 : 1));
  return { by, from: earliest === Infinity ? null : isoTime(earliest * DAY_MS), rows };
}

function inHours([allocated, measured, used]: Amount): view.Hours {
  return {
    allocated: allocated / HOUR_MS,
    measured: measured / HOUR_MS,
    used: used === null ? null : used / HOUR_MS,
  };
}

export function storeUsage({ firstDay, days }: Usage): StoredUsage {
  return { firstDay, days: Array.from(days, ([day, rows]) => [day, [...rows.values()]]) };
}

export function restoreUsage({ firstDay, days }: StoredUsage): Usage {
  const usage = { ...emptyUsage(), firstDay };
  for (const [day, rows] of days) {
    usage.days.set(day, new Map(rows.map((row) => [rowKey(row[0], row[1]), row])));
    usage.rows += rows.length;
  }
  return usage;
}
