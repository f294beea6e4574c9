/** Stopping, signalling, repeating and resizing a job's tasks. */
import type { CancelFilter, NewNeeds } from "../../api/wire.ts";
import { parseIndices } from "../../job-file/array.ts";
import { InputError } from "../../job-file/errors.ts";
import { parseSignal } from "../../job-file/signals.ts";
import { parseAmount, parsePositiveAmount, parsePositiveDuration } from "../../job-file/units.ts";
import { MAX_NAMED_TASKS } from "../../protocol/batch-requests.ts";
import { taskCount } from "../../protocol/job-spec.ts";
import { describeAmount } from "../../protocol/resources.ts";
import { formatDuration } from "../../protocol/time.ts";
import { connect } from "../connect.ts";
import { printJson, printLines } from "../display/streams.ts";
import { outcome, plural } from "../display/words.ts";
import { type CommonFlags, oneOf, readFlag } from "../flags.ts";

export type TaskFlags = CommonFlags & { task?: string[] };
export type NeedFlags = { [Name in keyof NewNeeds]?: string };

export function readTasks({ task }: TaskFlags): number[] | undefined {
  return readFlag("--task", task?.join(","), (text) => {
    const indices = parseIndices(text);
    if (taskCount({ indices }) > MAX_NAMED_TASKS)
      throw new InputError(`names over ${MAX_NAMED_TASKS} tasks`);
    return indices.flatMap(([first, last, step]) =>
      Array.from({ length: (last - first) / step + 1 }, (_, at) => first + at * step),
    );
  });
}

/** Checks the flags, and says in words what each asks for. */
export function readNeeds(flags: NeedFlags): { needs: NewNeeds; changes: string[] } {
  const { timeLimit, cpus, mem, gpus } = flags;
  const limitMs = readFlag("--time-limit", timeLimit, parsePositiveDuration);
  const amounts = Object.entries({ cpus, mem, gpus }).flatMap(([name, typed]) => {
    const parse = name === "gpus" ? parseAmount : parsePositiveAmount;
    return readFlag(`--${name}`, typed, (text) => describeAmount(name, parse(name, text))) ?? [];
  });
  const changes = [
    ...(limitMs === undefined ? [] : [`a time limit of ${formatDuration(limitMs)}`]),
    ...(amounts.length === 0 ? [] : [`${amounts.join(", ")} for each task that has yet to start`]),
  ];
  return { needs: { timeLimit, cpus, mem, gpus }, changes };
}

function whom(tasks: readonly number[] | undefined, id: string): string {
  if (tasks === undefined) return `the running tasks of job ${id}`;
  return `${tasks.length === 1 ? `task ${tasks[0]}` : plural(tasks.length, "task")} of job ${id}`;
}

export async function cancelTasks(ids: string[], flags: TaskFlags): Promise<void> {
  const [id, other] = ids;
  if (id === undefined || other !== undefined) throw new InputError("--task: name exactly one job");
  const tasks = readTasks(flags);
  const job = await (await connect(flags)).cancelJob(id, tasks);
  await (flags.json ? printJson(job) : printLines(`cancelled ${whom(tasks, job.id)}`));
}

export async function cancelMatching(
  flags: CommonFlags & { user?: string; name?: string; state?: string },
): Promise<void> {
  const { user, name } = flags;
  const state = readFlag("--state", flags.state, oneOf(["pending", "running"]));
  const result = await (await connect(flags)).cancelJobs({ user, name, state } as CancelFilter);
  const line = `cancelled ${plural(result.cancelled, "job")}`;
  await (flags.json ? printJson(result) : printLines(line));
}

export async function signalJob(
  [id = "", typed = ""]: string[],
  flags: TaskFlags & { allProcesses?: true },
): Promise<void> {
  const [signal, tasks] = [parseSignal(typed), readTasks(flags)];
  const to = flags.allProcesses && "all";
  const job = await (await connect(flags)).signalJob(id, { signal, tasks, to });
  await (flags.json ? printJson(job) : printLines(`sent ${signal} to ${whom(tasks, job.id)}`));
}

export async function requeueJob([id = ""]: string[], flags: TaskFlags): Promise<void> {
  const tasks = readTasks(flags);
  const job = await (await connect(flags)).requeueJob(id, tasks);
  await (flags.json ? printJson(job) : printLines(`requeued ${whom(tasks, job.id)}`));
}

export async function retryJob([id = ""]: string[], flags: TaskFlags & NeedFlags): Promise<void> {
  const options = { tasks: readTasks(flags), ...readNeeds(flags).needs };
  const job = await (await connect(flags)).retryJob(id, options);
  await (flags.json ? printJson(job) : printLines(outcome(job)));
}
