/** The options of Slurm 22.05 that describe a job: of `#SBATCH` lines, sbatch, srun and salloc. */
import { type OptionSyntax, syntaxOf } from "./getopt.ts";

export type JobCommand = "sbatch" | "srun" | "salloc";

/** An option as it was given. */
export interface Directive {
  /** Empty if it has none. */
  readonly value: string;
  /** For messages. Like `job.sbatch:3: --time`, `--time` or `SBATCH_TIMELIMIT`. */
  readonly place: string;
}

/** By long name, in the order given. Of two with one name, the later counts. */
export type Directives = ReadonlyMap<string, Directive>;

const SHARED = `
  A,account= acctg-freq= bb= bbf= b,begin= D,chdir= cluster-constraint= M,clusters|cluster= comment=
  C,constraint= container= contiguous S,core-spec= cores-per-socket= cpu-freq= cpus-per-gpu=
  c,cpus-per-task= deadline= delay-boot= d,dependency= m,distribution= x,exclude= exclusive?
  B,extra-node-info= gid= gpu-bind= gpu-freq= G,gpus= gpus-per-node= gpus-per-socket= gpus-per-task=
  gres= gres-flags= h,help hint= H,hold J,job-name= L,licenses= mail-type= mail-user= mcs-label= mem=
  mem-bind= mem-per-cpu= mem-per-gpu= mincpus= network= nice? k,no-kill? F,nodefile= w,nodelist=
  N,nodes= n,ntasks= ntasks-per-core= ntasks-per-gpu= ntasks-per-node|tasks-per-node=
  ntasks-per-socket= O,overcommit s,oversubscribe p,partition= power= prefer= priority= profile=
  q,qos= Q,quiet reboot reservation= signal= sockets-per-node= spread-job switches= thread-spec=
  threads-per-core= t,time= time-min= tmp= uid= usage use-min-nodes v,verbose V,version wckey=`;

const OWN: Record<JobCommand, string> = {
  sbatch: `
    a,array= batch= e,error= export= export-file= get-user-env? ignore-pbs i,input=
    kill-on-invalid-dep= no-requeue open-mode= o,output= parsable propagate? requeue test-only W,wait
    wait-all-nodes= wrap=`,
  srun: `
    accel-bind= bcast? bcast-exclude= compress? cpu-bind|cpu_bind= X,disable-status epilog= e,error=
    exact export= het-group= I,immediate? i,input= jobid= K,kill-on-bad-exit? l,label mpi=
    msg-timeout= multi-prog Z,no-allocate open-mode= o,output= overlap E,preserve-env prolog=
    propagate? pty quit-on-interrupt r,relative= resv-ports? send-libs? slurmd-debug= task-epilog=
    task-prolog= test-only T,threads= u,unbuffered W,wait= whole x11?`,
  salloc: "bell get-user-env? I,immediate? K,kill-command? no-bell no-shell wait-all-nodes= x11?",
};

export function optionsOf(command: JobCommand): OptionSyntax[] {
  return syntaxOf(`${SHARED} ${OWN[command]}`);
}

/** A variable is named after its option, unless `:` gives the option. */
const SHARED_VARIABLES = `
  ACCOUNT ACCTG_FREQ CLUSTERS CONSTRAINT CORE_SPEC CPUS_PER_GPU DEBUG:verbose DELAY_BOOT EXCLUSIVE
  GPU_BIND GPU_FREQ GPUS GPUS_PER_NODE GPUS_PER_TASK GRES GRES_FLAGS HINT MEM_BIND MEM_PER_CPU
  MEM_PER_GPU MEM_PER_NODE:mem NETWORK NO_KILL OVERCOMMIT PARTITION POWER PROFILE QOS
  REQ_SWITCH:switches RESERVATION SIGNAL SPREAD_JOB THREAD_SPEC THREADS_PER_CORE TIMELIMIT:time
  USE_MIN_NODES WCKEY`;

/** By prefix. Of two variables for one option, the later counts. */
const VARIABLES: Record<JobCommand, Readonly<Record<string, string>>> = {
  sbatch: {
    SLURM: "CLUSTERS HINT",
    SBATCH: `${SHARED_VARIABLES} ARRAY_INX:array BATCH CONTAINER DISTRIBUTION ERROR EXPORT
      GET_USER_ENV IGNORE_PBS INPUT JOB_NAME NO_REQUEUE OPEN_MODE OUTPUT REQUEUE WAIT WAIT_ALL_NODES`,
  },
  srun: {
    SLURM: `${SHARED_VARIABLES} BCAST CPU_BIND DEPENDENCY DISABLE_STATUS DISTRIBUTION EPILOG EXACT
      EXPORT_ENV:export IMMEDIATE JOB_ID:jobid JOB_NAME KILL_BAD_EXIT:kill-on-bad-exit LABELIO:label
      MPI_TYPE:mpi NNODES:nodes JOB_NUM_NODES:nodes NPROCS:ntasks NTASKS NTASKS_PER_CORE
      NTASKS_PER_GPU NTASKS_PER_NODE OPEN_MODE OVERLAP PROLOG REMOTE_CWD:chdir STDERRMODE:error
      STDINMODE:input STDOUTMODE:output TASK_EPILOG TASK_PROLOG UNBUFFEREDIO:unbuffered WAIT
      WORKING_DIR:chdir`,
    SRUN: "CONTAINER CPUS_PER_TASK EXPORT_ENV:export",
  },
  salloc: {
    SLURM: "CLUSTERS HINT",
    SALLOC: `${SHARED_VARIABLES} BELL CONTAINER IMMEDIATE KILL_CMD:kill-command NO_BELL
      WAIT_ALL_NODES`,
  },
};

/** The options that variables give. They override a script's, and the command line overrides them. */
export function directivesInEnv(
  command: JobCommand,
  env: Readonly<Record<string, string | undefined>>,
): Map<string, Directive> {
  const flags = optionsOf(command).filter(({ value }) => value === "none");
  const directives = new Map<string, Directive>();
  for (const [prefix, list] of Object.entries(VARIABLES[command])) {
    for (const item of list.trim().split(/\s+/)) {
      const [suffix = "", name = suffix.toLowerCase().replaceAll("_", "-")] = item.split(":");
      const place = `${prefix}_${suffix}`;
      const value = env[place];
      if (value === undefined) continue;
      if (!flags.some((flag) => flag.name === name)) directives.set(name, { value, place });
      else if (/^(yes|0*[1-9]\d*|)$/i.test(value)) directives.set(name, { value: "", place });
    }
  }
  return directives;
}
