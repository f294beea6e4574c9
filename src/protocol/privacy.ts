/**
 * Everyone sees the whole queue: names, sizes, states, times and places. What a job runs, and on
 * what, may hold secrets. No view has its environment or script, and these take out the rest.
 */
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
