/** The variables of a step's ranks: srun's own, and those by which Slurm tells each its place. */
import { compressHosts } from "../../job-file/sbatch/hostlist.ts";
import { type Allocation, compressCounts, type Variables } from "./allocation.ts";
import type { NodeLayout } from "./layout.ts";
import type { StepOptions } from "./options.ts";

/** These are true only of the task that srun runs in, and each rank has those of its own task. */
const OF_ONE_TASK = /^(ALLOT_|PMI_|CUDA_VISIBLE_DEVICES$)/;
/** srun's own options, which must not steer an srun that a rank calls. */
const OF_ONE_CALL = /^SLURM_(LABELIO|STD(IN|OUT|ERR)MODE|UNBUFFEREDIO|REMOTE_CWD|WORKING_DIR)$/;

type Env = Record<string, string>;

export interface StepFacts {
  readonly allocation: Allocation;
  readonly options: StepOptions;
  readonly layout: readonly NodeLayout[];
  readonly number: number;
}

/** A task's own temporary folder lies in its agent's, as does its sandbox. */
function isTasksOwn(name: string, value: string, { ALLOT_SANDBOX = "" }: Variables): boolean {
  const agents = ALLOT_SANDBOX.replace(/(\/[^/]+){2}$/, "/");
  return name === "TMPDIR" && agents.length > 1 && value.startsWith(agents);
}

function exported({ isAll, named }: StepOptions["variables"], own: Variables): Env {
  const env: Env = {};
  for (const [name, value = ""] of Object.entries(own)) {
    const isWanted = isAll || name === "PATH" || name.startsWith("SLURM_") || named.includes(name);
    const isLocal =
      OF_ONE_TASK.test(name) || OF_ONE_CALL.test(name) || isTasksOwn(name, value, own);
    if (isWanted && !isLocal) env[name] = value;
  }
  for (const item of named) {
    const at = item.indexOf("=");
    if (at > 0) env[item.slice(0, at)] = item.slice(at + 1);
  }
  return env;
}

/** Those that all ranks share. */
export function stepVariables(
  { allocation, options, layout, number }: StepFacts,
  own: Variables,
): Env {
  const counts = layout.map(({ ranks }) => ranks.length);
  const size = `${counts.reduce((all, count) => all + count, 0)}`;
  const { job, nodes, variables } = allocation;
  return {
    // A job that was not submitted through Slurm's commands has none of its own.
    SLURM_JOB_NUM_NODES: `${nodes.length}`,
    ...exported(options.variables, { ...own, ...variables }),
    SLURM_STEP_ID: `${number}`,
    SLURM_STEPID: `${number}`,
    SLURM_STEP_NUM_TASKS: size,
    SLURM_STEP_NUM_NODES: `${layout.length}`,
    SLURM_STEP_NODELIST: compressHosts(layout.map(({ node }) => node.name)),
    SLURM_STEP_TASKS_PER_NODE: compressCounts(counts),
    ...(variables.SLURM_JOB_ID === undefined && { SLURM_JOB_NAME: job.name }),
    ...(!options.preservesEnv && {
      ...{ SLURM_NTASKS: size, SLURM_NPROCS: size, SLURM_NNODES: `${layout.length}` },
      SLURM_TASKS_PER_NODE: compressCounts(counts),
    }),
    ...(options.cpusPerTask && { SLURM_CPUS_PER_TASK: `${options.cpusPerTask}` }),
    ...(options.hasPmi && { PMI_FD: "3", PMI_SIZE: size }),
  };
}

export function nodeVariables(
  { node, ranks, cpus, gpus }: NodeLayout,
  at: number,
  shared: Env,
  own: Variables,
): Env {
  const threads = shared.OMP_NUM_THREADS;
  // What allot has set is for one process with all of the task's CPUs.
  const isChosen = threads !== undefined && threads !== `${Math.ceil(Number(own.ALLOT_CPUS))}`;
  return {
    ...shared,
    SLURM_NODEID: `${at}`,
    SLURMD_NODENAME: node.name,
    SLURM_GTIDS: ranks.join(),
    SLURM_CPUS_ON_NODE: `${cpus}`,
    ...(gpus && { SLURM_GPUS_ON_NODE: `${gpus.length}` }),
    ...(!isChosen && { OMP_NUM_THREADS: `${Math.max(1, Math.floor(cpus / ranks.length))}` }),
  };
}

export function rankVariables(rank: number, local: number, { hasPmi }: StepOptions): Env {
  return {
    SLURM_PROCID: `${rank}`,
    SLURM_LOCALID: `${local}`,
    ...(hasPmi && { PMI_RANK: `${rank}` }),
  };
}
