/**
 * Each task of a Slurm array has an id of its own, as scripts compute with `SLURM_JOB_ID`. An array
 * takes the ids that follow its job's, so nothing is stored for a task.
 */
import { partitionPoint } from "../../../protocol/collections.ts";
import { type ComponentSpec, taskCount } from "../../../protocol/job-spec.ts";
import type { JobTable } from "./table.ts";

export function withTaskIds(job: number, components: readonly ComponentSpec[]): ComponentSpec[] {
  let next = job + 1;
  return components.map((spec) => {
    if (!spec.slurm || spec.env.SLURM_ARRAY_TASK_COUNT === undefined) return spec;
    const firstTaskId = next;
    next += taskCount(spec);
    return { ...spec, firstTaskId };
  });
}

/** The first id that neither the job nor any of its tasks has. */
export function idAfter(job: number, components: readonly ComponentSpec[]): number {
  const last = components.findLast(({ firstTaskId }) => firstTaskId !== undefined);
  return last?.firstTaskId === undefined ? job + 1 : last.firstTaskId + taskCount(last);
}

/** The only job that can have this id, or a task with it. */
export function jobAtOrBefore({ ids, jobs, finished }: JobTable, id: number): number | undefined {
  const job = ids[partitionPoint(ids, (one) => one <= id) - 1] ?? 0;
  return jobs.has(job) || finished.has(job) ? job : undefined;
}

export function ordinalWithId(spec: ComponentSpec, id: number): number | undefined {
  const ordinal = id - (spec.firstTaskId ?? Infinity);
  return ordinal >= 0 && ordinal < taskCount(spec) ? ordinal : undefined;
}
