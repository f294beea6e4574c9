/** What Slurm calls a job: one of allot's, a task of an array, or an array's tasks that never started. */
import { eachIndex, type IndexRange, ordinalIn } from "../../protocol/indices.ts";
import type { ListedJob } from "../../protocol/queue.ts";
import type { Job, Task } from "../../protocol/views.ts";
import { formatIndices } from "./ids.ts";
import { type State, stateOf, UNENDED } from "./states.ts";

export interface JobRecord {
  readonly listed: ListedJob;
  readonly job: Job;
  /** Empty unless it came through Slurm's commands or a script of Slurm's. */
  readonly options: Readonly<Record<string, string>>;
  readonly state: State;
  /** Of an array: its one task's index, or those of the tasks that it stands for. */
  readonly index?: number | undefined;
  readonly indices?: readonly IndexRange[] | undefined;
  readonly tasks: readonly Task[];
  /** The one whose end is its own. */
  readonly main?: Task | undefined;
  /** Wall times. */
  readonly startMs?: number | undefined;
  readonly endMs?: number | undefined;
}

export const wallMsOf = (iso: string | null | undefined): number | undefined =>
  iso ? Date.parse(iso) : undefined;

export const hasEnded = ({ state }: JobRecord): boolean => !UNENDED.includes(state);

export function recordsOf(listed: ListedJob): JobRecord[] {
  const { job, array, tasks, slurmOptions: options = {} } = listed;
  const shared = { listed, job, options };
  if (array === undefined) return [{ ...shared, ...wholeJob(listed) }];
  const records: JobRecord[] = tasks.map((task) => ({
    ...shared,
    state: stateOf(job, task),
    index: task.index,
    tasks: [task],
    main: task,
    startMs: wallMsOf(task.startedAt),
    endMs: wallMsOf(task.endedAt ?? (task.state === "cancelled" ? job.endedAt : null)),
  }));
  if (array.cancelled.length > 0) {
    const endMs = wallMsOf(job.endedAt);
    records.push({ ...shared, state: "CANCELLED", indices: array.cancelled, tasks: [], endMs });
  }
  if (array.pending.length > 0) {
    records.push({ ...shared, state: "PENDING", indices: array.pending, tasks: [] });
  }
  return records;
}

function wholeJob({ job, tasks }: ListedJob): Omit<JobRecord, "listed" | "job" | "options"> {
  const having = (...states: Task["state"][]): Task | undefined =>
    tasks.find(({ state }) => states.includes(state));
  const main =
    job.endedAt === null
      ? (having("running") ?? having("suspended") ?? having("pending") ?? tasks[0])
      : ((job.state === "failed" ? having("failed", "lost") : undefined) ?? tasks[0]);
  const isAsItsJob = main === undefined || (job.endedAt !== null && job.state !== "failed");
  const state = stateOf(
    job,
    isAsItsJob ? { state: job.state, reason: main?.reason ?? null } : main,
  );
  // One that was requeued has started anew.
  const startedAt = job.components.length === 1 && !job.type ? main?.startedAt : job.startedAt;
  const startMs = state === "PENDING" ? undefined : wallMsOf(startedAt);
  return { state, tasks, main, startMs, endMs: wallMsOf(job.endedAt) };
}

/** A record for each task that it stands for. */
export function* unfold(record: JobRecord): Generator<JobRecord> {
  if (record.indices === undefined) return yield record;
  for (const index of eachIndex(record.indices)) yield { ...record, indices: undefined, index };
}

/** As in `SLURM_JOB_ID`. The tasks of an array that is not Slurm's share their job's. */
export function numberOf({ job, listed: { array }, index }: JobRecord): number {
  if (array?.firstTaskId === undefined || index === undefined) return Number(job.id);
  return array.firstTaskId + (ordinalIn(array.indices, index) ?? 0);
}

const USUAL_INDEX_CHARS = 64;

/** Like `3`, or `4-9%2`. Undefined outside an array. */
export function indexTextOf({ listed, index, indices }: JobRecord): string | undefined {
  if (indices === undefined) return index?.toString();
  const most = Number(process.env.SLURM_BITSTR_LEN ?? USUAL_INDEX_CHARS) || Infinity;
  const text = formatIndices(indices);
  const maxRunning = listed.array?.maxRunning;
  const shown = text.length < most ? text : `${text.slice(0, Math.max(0, most - 4))}...`;
  return maxRunning ? `${shown}%${maxRunning}` : shown;
}

/** Like `34`, `34_3` or `34_[4-9%2]`. */
export function idOf(record: JobRecord): string {
  const index = indexTextOf(record);
  if (index === undefined) return record.job.id;
  return `${record.job.id}_${record.indices ? `[${index}]` : index}`;
}
