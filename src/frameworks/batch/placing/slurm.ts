/** What a Slurm script expects of its task, beyond what was known when it was submitted. */
import type { Offer } from "../../../protocol/demand.ts";
import type { SignalTarget } from "../../../protocol/signals.ts";
import type { Program } from "../../../protocol/slot.ts";
import { fillPattern, hasPattern, NO_INDEX } from "../../../protocol/slurm-paths.ts";

interface SlurmTask {
  readonly job: { readonly id: number; readonly name: string; readonly user: string };
  /** Of its component. It holds what was known at submission. */
  readonly env: Readonly<Record<string, string>>;
  readonly index: string;
  /** Its own, in an array. One that the first release took has none. */
  readonly id: number | undefined;
  readonly host: string;
  readonly earlierAttempts: number;
}

const isInArray = ({ env }: SlurmTask): boolean => env.SLURM_ARRAY_TASK_COUNT !== undefined;

/** Slurm gives each task of an array a job id of its own, and scripts name files after it. */
const jobIdOf = (task: SlurmTask): string =>
  isInArray(task) ? `${task.id ?? `${task.job.id}_${task.index}`}` : `${task.job.id}`;

export function slurmVariables(task: SlurmTask): Record<string, string> {
  const { job, index, earlierAttempts } = task;
  return {
    SLURM_JOB_ID: jobIdOf(task),
    SLURM_JOBID: jobIdOf(task),
    SLURM_JOB_NAME: job.name,
    SLURM_JOB_USER: job.user,
    ...(isInArray(task) && { SLURM_ARRAY_JOB_ID: `${job.id}`, SLURM_ARRAY_TASK_ID: index }),
    ...(earlierAttempts > 0 && { SLURM_RESTART_COUNT: `${earlierAttempts}` }),
  };
}

export function slurmPath(pattern: string, task: SlurmTask): string {
  const { job, index, host } = task;
  const [id, a] = [jobIdOf(task), isInArray(task) ? index : NO_INDEX];
  const numbers = { A: `${job.id}`, a, J: id, j: id, n: "0", t: "0" };
  const words = { N: host.replace(/\..*/, ""), s: "batch", u: job.user, x: job.name };
  return fillPattern(pattern, numbers, words);
}

/** Whether each task of an array gets a file of its own. */
export function isSlurmPathOwn(pattern: string): boolean {
  return hasPattern(pattern, "ajJ");
}

/** Scripts connect to these, so they are hosts. Only agents' names tell apart nodes on one host. */
function nodeNamesOf(nodes: readonly Offer[]): string[] {
  const hosts = nodes.map(({ host }) => host);
  return new Set(hosts).size === hosts.length ? hosts : nodes.map(({ agent }) => agent);
}

/** The script runs once, on the first node. The others only keep their resources, for its steps. */
export function slurmProgram(program: Program, rank: number, nodes: readonly Offer[]): Program {
  const names = nodeNamesOf(nodes);
  const env = { ...program.env, SLURM_JOB_NODELIST: names.join(), SLURM_NODELIST: names.join() };
  if (rank === 0) return { ...program, env: { ...env, SLURMD_NODENAME: names[0] ?? "" } };
  const { warn } = program;
  const to = warn && targetOnHolder(warn.to);
  return {
    ...program,
    warn: warn && to && { ...warn, to },
    command: ["/bin/sleep", "2147483647"],
    env,
    ...{ script: undefined, cwd: undefined, stdin: undefined },
  };
}

/** A task that only holds a node must outlive every signal, so only its steps may get one. */
export function targetOnHolder(to: SignalTarget): SignalTarget | undefined {
  return to === "first" ? undefined : "steps";
}
