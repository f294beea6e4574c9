import { write } from "../../cli/display/streams.ts";
import type { Directives } from "../../job-file/sbatch/table.ts";
import { complain, connect, Failure } from "../invocation.ts";
import { readJobOptions } from "../job-options.ts";
import { allocationOf, findJob } from "../steps/allocation.ts";
import { readStepOptions } from "../steps/options.ts";
import { closeOrphan, ORPHAN_VARIABLE } from "../steps/orphans.ts";
import { runStep, type StepCall } from "../steps/run-step.ts";
import { Interrupted, Signals } from "../steps/signals.ts";

export const usage = `Usage: srun [OPTION...] COMMAND [ARG...]

Inside a job, runs a step on its nodes. Outside one, makes a job first, with the options of sbatch.

  -n, --ntasks=N           tasks in all           -N, --nodes=N            nodes to run on
      --ntasks-per-node=N  tasks on each node     -c, --cpus-per-task=N    CPUs for each task
  -w, --nodelist=HOSTS     nodes to use           -x, --exclude=HOSTS      nodes not to use
      --gpus-per-task=N    GPUs for each task     -m, --distribution=WAY   block or cyclic
      --overlap            share with other steps -O, --overcommit         more tasks than CPUs
  -o, --output=PATTERN     where stdout goes      -e, --error=PATTERN      where stderr goes
  -i, --input=PATTERN      where stdin is from    -l, --label              rank before each line
      --pty                a terminal for task 0  -D, --chdir=DIR          where to run
      --export=VARIABLES   what to pass on        -K, --kill-on-bad-exit   end all if one fails
      --jobid=ID           the job to run in          --mpi=TYPE           pmi2 or none`;

export async function run(args: readonly string[]): Promise<number> {
  const orphan = process.env[ORPHAN_VARIABLE];
  if (orphan !== undefined) return closeOrphan(orphan).then(() => 0);
  const signals = new Signals();
  const { directives, operands: command } = readJobOptions("srun", args);
  if (directives.get("mpi")?.value === "list") {
    await write(process.stdout, "MPI plugin types are...\n\tnone\n\tpmi2\n");
    return 0;
  }
  const options = readStepOptions(directives);
  if (command.length === 0) throw new Failure("srun: fatal: No command given to execute.");
  try {
    const api = await connect();
    const found = await signals.wait(findJob(api, directives, process.env));
    if (found === undefined)
      return await runInOwnJob({ api, options, command, signals }, directives);
    const own = found.isOwn ? process.env : undefined;
    const allocation = await signals.wait(allocationOf(api, found, own));
    return await runStep({ api, allocation, options, command, signals });
  } catch (error) {
    if (error instanceof Interrupted) return error.exitCode;
    throw error;
  }
}

async function runInOwnJob(
  call: Omit<StepCall, "allocation">,
  directives: Directives,
): Promise<number> {
  // Loaded only now, as a step has no need to read a job's options.
  const { allocate } = await import("../steps/allocate.ts");
  const {
    api,
    command: [program = ""],
    signals,
  } = call;
  const { allocation, release } = await allocate(
    api,
    { command: "srun", directives, program },
    signals,
  );
  // These have shaped the job, and the step has all of it.
  const options = {
    ...call.options,
    ...{ nodes: undefined, required: [], excluded: [], firstNode: undefined },
    ...{ takes: undefined, timeLimitMs: undefined, immediateMs: undefined },
  };
  let exitCode = 1;
  try {
    exitCode = await runStep({ ...call, allocation, options });
    return exitCode;
  } finally {
    const job = await release(exitCode);
    if (job?.state === "cancelled") complain("srun: ", `Force Terminated job ${job.id}`);
    if (job?.state === "failed" && exitCode > 128) await explainEnd(api, job.id);
  }
}

/** The ranks have seen only a signal. */
async function explainEnd(api: StepCall["api"], id: string): Promise<void> {
  for await (const { reason, message } of api.listTasks(id, { state: "failed" })) {
    if (reason === "time-limit")
      return complain("srun: error: ", `*** JOB ${id} CANCELLED DUE TO TIME LIMIT ***`);
    if (message !== null) return complain("srun: error: ", message);
  }
}
