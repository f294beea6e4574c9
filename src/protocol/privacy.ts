/**
 * Everyone sees the whole queue: names, sizes, states, times and places. What a job runs, and on
 * what, may hold secrets. No view has its environment or script, and these take out the rest.
 */
import type { ListedJob } from "./queue.ts";
import type * as view from "./views.ts";

/** For someone who is neither its owner nor an admin. */
export function publicJob(job: view.Job): view.Job {
  const components = job.components.map(({ stdout: _out, stderr: _err, ...rest }) => ({
    ...rest,
    command: [],
  }));
  return { ...job, components };
}

/** A message may quote a command or a path. */
export function publicTask(task: view.Task): view.Task {
  return { ...task, entry: null, message: null };
}

/** The options of a Slurm job that tell of its size and place. */
const PUBLIC_OPTIONS =
  /^(partition|qos|constraint|nodelist|exclude|exclusive|dependency|licenses|gres|nice|nodes|(no-)?requeue|(ntasks|cpus|gpus|mem)(-per-\w+)?)$/;

export function publicListing({ cwd: _, slurmOptions, ...listed }: ListedJob): ListedJob {
  const options = Object.entries(slurmOptions ?? {}).filter(([name]) => PUBLIC_OPTIONS.test(name));
  return {
    ...listed,
    job: publicJob(listed.job),
    tasks: listed.tasks.map(publicTask),
    ...(slurmOptions && { slurmOptions: Object.fromEntries(options) }),
  };
}
