/** The tasks of many jobs, oldest job first. An array's tasks that never started come as ranges. */

import { compareNumbers, ensure, partitionPoint } from "../../../protocol/collections.ts";
import { sliceIndices } from "../../../protocol/indices.ts";
import type { ListedArray, ListedJob, QueuePage } from "../../../protocol/queue.ts";
import { MAX_PAGE, type RequestOf } from "../../../protocol/requests.ts";
import { isoTime } from "../../../protocol/time.ts";
import type * as view from "../../../protocol/views.ts";
import { type Component, nextWithStatus, ordinalOf, statusOf } from "../state/component.ts";
import type { Job } from "../state/job.ts";
import type { JobTable } from "../state/table.ts";
import { jobAtOrBefore, ordinalWithId } from "../state/task-ids.ts";
import { showArchived } from "../stored/archive.ts";
import { showJob, showTasks } from "./views.ts";

type Request = RequestOf<"listQueue">;

/** What only the scheduler knows. */
export interface QueueSource {
  readonly table: JobTable;
  readJob(id: number): Job;
  reasonsOf(job: Job): view.Reason[];
  isUnreachable(job: Job, attempt: string): boolean;
}

/** Jobs, each with the ordinals that are wanted of it, unless all are. */
type Selection = Map<number, Set<number> | undefined>;

export function listQueue(source: QueueSource, request: Request): QueuePage {
  const { table } = source;
  const { ofUsers, names, cursor: [firstJob, firstOrdinal] = [0, 0] } = request;
  const selection = request.jobs && select(source, request.jobs);
  const ids = (selection ? [...selection.keys()] : unendedAt(table, request.sinceMs))
    .filter((id) => id >= firstJob)
    .sort(compareNumbers);
  const jobs: ListedJob[] = [];
  let room = request.limit;
  for (const id of ids) {
    const { user = "", name = "" } = table.jobs.get(id) ?? table.finished.get(id) ?? {};
    if (ofUsers?.includes(user) === false || names?.includes(name) === false) continue;
    if (room <= 0) return { jobs, cursor: `${id}.0` };
    const part = { start: id === firstJob ? firstOrdinal : 0, room, only: selection?.get(id) };
    const { listed, next } = listJob(source, source.readJob(id), request, part);
    jobs.push(listed);
    if (next !== undefined) return { jobs, cursor: `${id}.${next}` };
    room -= Math.max(1, listed.tasks.length);
  }
  return { jobs, cursor: null };
}

/** Without a time, now. */
function unendedAt({ jobs, finished }: JobTable, wallMs: number | undefined): number[] {
  if (wallMs === undefined) return [...jobs.keys()];
  const [ended, since] = [[...finished.values()], isoTime(wallMs)];
  const first = partitionPoint(ended, (one) => (showArchived(one).endedAt ?? "") < since);
  return [...jobs.keys(), ...ended.slice(first).map(({ id }) => id)];
}

function select(source: QueueSource, wanted: NonNullable<Request["jobs"]>): Selection {
  const selection: Selection = new Map();
  for (const { id, index } of wanted) {
    const job = jobAtOrBefore(source.table, id);
    if (job === undefined) continue;
    if (job === id && index === undefined) {
      selection.set(job, undefined);
      continue;
    }
    const array = arrayOf(source.readJob(job));
    if (array === undefined || (index !== undefined && job !== id)) continue;
    const ordinal = index === undefined ? ordinalWithId(array.spec, id) : ordinalOf(array, index);
    if (ordinal === undefined || (selection.has(job) && !selection.get(job))) continue;
    ensure(selection, job, () => new Set())?.add(ordinal);
  }
  return selection;
}

function arrayOf({ components, application }: Job): Component | undefined {
  const [component] = components;
  if (component === undefined || components.length > 1 || application) return undefined;
  const { gang, firstTaskId, indices } = component.spec;
  const isArray = component.size > 1 || firstTaskId !== undefined || indices[0]?.[0] !== 0;
  return isArray && !gang ? component : undefined;
}

interface Part {
  readonly start: number;
  /** For so many tasks and ranges. */
  readonly room: number;
  readonly only: ReadonlySet<number> | undefined;
}

function listJob(
  source: QueueSource,
  job: Job,
  request: Request,
  part: Part,
): { listed: ListedJob; next?: number | undefined } {
  const { cwd, slurmOptions } = (job.components[0] as Component).spec;
  const waits = job.endedAt === null && job.components.some(({ counts }) => counts.pending > 0);
  const reasons = waits ? source.reasonsOf(job) : [];
  const about = {
    job: showJob(job),
    reasons,
    ...(cwd && { cwd }),
    ...(slurmOptions && { slurmOptions }),
  };
  const component = arrayOf(job);
  if (component === undefined) return { listed: { ...about, tasks: firstTasks(source, job) } };
  const { ordinals, array, next } = splitArray(job, component, request, part);
  return { listed: { ...about, array, tasks: tasksOf(source, job, 0, ordinals) }, next };
}

function firstTasks(source: QueueSource, job: Job): view.Task[] {
  const most = Math.ceil(MAX_PAGE / job.components.length);
  return job.components.flatMap(({ size }, at) =>
    tasksOf(source, job, at, [...Array(Math.min(size, most)).keys()]),
  );
}

/** An entry can be large, and the listing of one job's tasks has it. */
function tasksOf(source: QueueSource, job: Job, at: number, ordinals: number[]): view.Task[] {
  const shown = showTasks(job, at, ordinals, (attempt) => source.isUnreachable(job, attempt));
  return Array.from(shown, ([, task]) => ({ ...task, entry: null }));
}

/** Into the tasks that are listed one by one, and ranges of those that never started. */
function splitArray(
  job: Job,
  component: Component,
  { sinceMs }: Request,
  { start, room, only }: Part,
): { ordinals: number[]; array: ListedArray; next: number | undefined } {
  const { size, spec } = component;
  const { indices, maxRunning, firstTaskId } = spec;
  const array: ListedArray = { indices, pending: [], cancelled: [] };
  Object.assign(array, maxRunning && { maxRunning }, firstTaskId && { firstTaskId });
  const ordinals: number[] = [];
  const seek = only
    ? seekAmong(only, size)
    : sinceMs === undefined
      ? seekUnended(component)
      : undefined;
  const lastRun = lastWithResult(job);
  let at = seek?.(start) ?? start;
  for (; at < size && room > 0; room--) {
    const status = statusOf(component, at);
    let end = at + 1;
    if (!only && at > lastRun && (status === "pending" || status === "cancelled")) {
      end = endOfRun(component, at);
      array[status] = array[status].concat(sliceIndices(indices, at, end));
    } else {
      ordinals.push(at);
    }
    at = seek?.(end) ?? end;
  }
  return { ordinals, array, next: at < size ? at : undefined };
}

function seekAmong(only: ReadonlySet<number>, size: number): (from: number) => number {
  const sorted = [...only].sort(compareNumbers);
  return (from) => sorted[partitionPoint(sorted, (one) => one < from)] ?? size;
}

/** Remembers what it found, so that no stretch of a large array is searched twice. */
function seekUnended(component: Component): (from: number) => number {
  let [pending, launched] = [-1, -1];
  return (from) => {
    if (pending < from) pending = nextWithStatus(component, "pending", from);
    if (launched < from) launched = nextWithStatus(component, "launched", from);
    return Math.min(pending, launched);
  };
}

/** In a job of one component, a task's position is its ordinal. */
function lastWithResult({ results: { pages, tail } }: Job): number {
  const paged = pages.reduce((last, { high }) => Math.max(last, high), -1);
  return tail.reduce((last, [, ordinal]) => Math.max(last, ordinal), paged);
}

/** The first task after `start` with another status. */
function endOfRun(component: Component, start: number): number {
  const { statuses, rest, size } = component;
  let end = start;
  while (end < statuses.length && statuses[end] === statuses[start]) end++;
  return end >= statuses.length && rest === statusOf(component, start) ? size : end;
}
