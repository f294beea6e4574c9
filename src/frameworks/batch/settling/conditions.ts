/** What a job waits for in others besides their success or end: a failure, a start, or each task. */
import { append, partitionPoint } from "../../../protocol/collections.ts";
import { indexOf, moveTask, nextWithStatus, ordinalOf, statusOf } from "../state/component.ts";
import { type Condition, DEPENDENCY_FAILED, isApplication, type Job } from "../state/job.ts";
import { finalStateOf, type JobTable } from "../state/table.ts";
import { unarchive } from "../stored/archive.ts";

/** An attempt that was dropped does not count. */
export function hasBegun(job: Job): boolean {
  return job.attempts > 0 && (isApplication(job) || job.live.size > 0 || job.startedAt !== null);
}

export function progressOf(
  table: JobTable,
  job: Job,
  { job: id, until }: Condition,
): "met" | "awaited" | "lost" {
  const other = table.jobs.get(id);
  if (other !== undefined) return until === "start" && hasBegun(other) ? "met" : "awaited";
  const state = finalStateOf(table, id);
  if (until === "start") return "met";
  if (until === "each") return state === "succeeded" ? "met" : "lost";
  // Slurm's afternotok counts a job that was cancelled.
  const isSlurm = job.components[0]?.spec.slurm === true;
  return state === "failed" || (state === "cancelled" && isSlurm) ? "met" : "lost";
}

/** Drops those that are met. Returns false if the job can no longer start at all. */
export function checkConditions(table: JobTable, job: Job): boolean {
  const judge = (condition: Condition): Condition[] => {
    const progress = condition.isLost ? "awaited" : progressOf(table, job, condition);
    if (progress !== "lost") return progress === "met" ? [] : [condition];
    if (condition.until === "each") cancelUnmatched(table, job, condition.job);
    return [{ ...condition, isLost: true }];
  };
  const judged = job.conditions.flatMap(judge);
  // A gate is kept for as long as this is the same list.
  if (job.conditions.some((one, at) => one !== judged[at])) job.conditions = judged;
  return !judged.some(({ until, isLost }) => isLost && until === "failure");
}

/** False if the job has no such index: a task that waits for one waits for all of the job. */
export function hasSucceededAt({ components }: Job, index: number): boolean {
  let isFound = false;
  for (const component of components) {
    const ordinal = ordinalOf(component, index);
    if (ordinal === undefined) continue;
    if (statusOf(component, ordinal) !== "succeeded") return false;
    isFound = true;
  }
  return isFound;
}

function cancelUnmatched({ finished }: JobTable, job: Job, id: number): void {
  const archived = finished.get(id);
  const other = archived && unarchive(archived);
  for (const component of job.components) {
    let ordinal = nextWithStatus(component, "pending", 0);
    for (; ordinal < component.size; ordinal = nextWithStatus(component, "pending", ordinal + 1)) {
      if (other && hasSucceededAt(other, indexOf(component, ordinal))) continue;
      moveTask(component, ordinal, "cancel");
      component.reason = DEPENDENCY_FAILED;
    }
  }
}

/** The latest of its user's earlier jobs of the same name that has not ended. */
export function namesakeBefore({ ids, jobs }: JobTable, job: Job, id = job.id): number | undefined {
  for (let at = partitionPoint(ids, (other) => other < id) - 1; at >= 0; at -= 1) {
    const other = jobs.get(ids[at] as number);
    if (other?.name === job.name && other.user === job.user) return other.id;
  }
  return undefined;
}

/** A singleton waits for its namesakes one at a time, so that a long chain stores little. */
export function awaitNamesake(table: JobTable, job: Job): void {
  const id = namesakeBefore(table, job);
  job.awaitsNamesakes = id !== undefined;
  if (id === undefined) return;
  job.afterAny = [id];
  append(table.dependents, id, job.id);
}
