/** What a Slurm script expects of its task, beyond what was known when it was submitted. */
import type { SignalTarget } from "../../../protocol/signals.ts";
import type { Program } from "../../../protocol/slot.ts";

/** Slurm pads a number to no more digits. */
const MAX_PADDING = 10;
/** Slurm's `NO_VAL`, which `%a` gives outside an array. */
const NO_INDEX = "4294967294";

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
  const { job, index, host, earlierAttempts } = task;
  return {
    SLURM_JOB_ID: jobIdOf(task),
    SLURM_JOBID: jobIdOf(task),
    SLURM_JOB_NAME: job.name,
    SLURM_JOB_USER: job.user,
    SLURMD_NODENAME: host,
    ...(isInArray(task) && { SLURM_ARRAY_JOB_ID: `${job.id}`, SLURM_ARRAY_TASK_ID: index }),
    ...(earlierAttempts > 0 && { SLURM_RESTART_COUNT: `${earlierAttempts}` }),
  };
}

/** Fills in sbatch's filename patterns, such as `%x-%4a.out`. A backslash turns them all off. */
export function slurmPath(pattern: string, task: SlurmTask): string {
  if (pattern.includes("\\")) return pattern.replace(/\\(\\?)/g, "$1");
  const { job, index, host } = task;
  const [id, a] = [jobIdOf(task), isInArray(task) ? index : NO_INDEX];
  const numbers: Record<string, string> = { A: `${job.id}`, a, J: id, j: id, n: "0", t: "0" };
  const words: Record<string, string> = {
    "%": "%",
    N: host.replace(/\..*/, ""),
    s: "batch",
    u: job.user,
    x: job.name,
  };
  return pattern.replace(/%(\d*)(.)/g, (whole, width: string, letter: string) => {
    const padding = Math.min(Number(width), MAX_PADDING);
    return numbers[letter]?.padStart(padding, "0") ?? words[letter] ?? whole;
  });
}

/** Whether each task of an array gets a file of its own. */
export function isSlurmPathOwn(pattern: string): boolean {
  return !pattern.includes("\\") && /%\d*[ajJ]/.test(pattern.replaceAll("%%", ""));
}

/** The script runs once, on the first node. The others only keep their resources until it ends. */
export function slurmProgram(program: Program, rank: number, hosts: readonly string[]): Program {
  const { warn } = program;
  const to = warn && targetOnHolder(warn.to);
  if (rank > 0)
    return {
      ...program,
      warn: warn && to && { ...warn, to },
      script: undefined,
      command: ["sleep", "2147483647"],
      env: {},
      cwd: undefined,
    };
  const nodes = hosts.join(",");
  return { ...program, env: { ...program.env, SLURM_JOB_NODELIST: nodes, SLURM_NODELIST: nodes } };
}

/** A task that only holds a node must outlive every signal, so only its steps may get one. */
export function targetOnHolder(to: SignalTarget): SignalTarget | undefined {
  return to === "first" ? undefined : "steps";
}
