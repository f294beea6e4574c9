/** Whether a task that could not start goes to another agent at no cost, or has failed. */
import { isFailedStart } from "../../../protocol/process.ts";
import type { Component } from "../state/component.ts";
import { componentOf, hasStarted, type Job, type LiveAttempt } from "../state/job.ts";
import { type Setbacks, setbacksOfTask, unfitAgents } from "../state/setbacks.ts";

/** How long an agent is avoided, and how long work that has started nowhere waits for a busy one. */
const PATIENCE_MS = 30_000;
/** Agents, or ports, that one task tries. */
const MAX_MOVES = 32;
/** Once so many of an array's tasks could start nowhere, and none could, the rest are not tried. */
const MAX_UNSTARTABLE = 1000;

/** `moves`: to run again, as if it had never been launched. `givesUp`: so do all that are pending. */
export type Verdict = "moves" | "fails" | "givesUp";

export function hasFailedToStart(ended: { state: string; reason?: string | undefined }): boolean {
  return ended.state === "failed" && isFailedStart(ended.reason);
}

/** One of the component's tasks has really run on that agent. */
export function noteRun(setbacks: Setbacks, { spec }: Component, agent: string): void {
  // Some of a gang may start wherever it goes, and the rest nowhere.
  if (spec.gang) return;
  Object.assign(setbacks, { hasRun: true, sinceMs: Infinity, unstartable: 0 });
  setbacks.unfit.delete(agent);
}

export interface FailedStart {
  readonly job: Job;
  readonly live: LiveAttempt;
  readonly agent: string;
  readonly reason: string;
  readonly nowMs: number;
}

export function judgeFailedStart(setbacks: Setbacks, failure: FailedStart): Verdict {
  const { job, live, agent, reason, nowMs } = failure;
  const component = componentOf(job, live);
  const task = setbacksOfTask(setbacks, live.ordinal);
  setbacks.cause = reason;
  setbacks.sinceMs = Math.min(setbacks.sinceMs, nowMs);
  task.sinceMs = Math.min(task.sinceMs, nowMs);
  // An agent that is tried again while the task waits for a busy one is no further move.
  if (!task.tried.has(agent) || task.isLastResort || reason === "port-in-use") task.moves += 1;
  task.tried.add(agent);
  const isFinal = task.moves >= MAX_MOVES || hasNowhereElse(setbacks, failure);
  const { isLastResort } = task;
  task.isLastResort = false;
  if (!isFinal) {
    // So that it goes to those where only others have failed.
    for (const other of isLastResort ? setbacks.unfit.keys() : [])
      if (!task.tried.has(other)) setbacks.unfit.delete(other);
    if (!PASSING.includes(reason)) setbacks.unfit.set(agent, nowMs + PATIENCE_MS);
    return "moves";
  }
  const isOwn = mayBeOwnFault(component, reason);
  // Then it says nothing of those agents.
  for (const other of isOwn ? task.tried : []) setbacks.unfit.delete(other);
  task.tried.clear();
  Object.assign(task, { moves: 0, sinceMs: Infinity });
  setbacks.unstartable += 1;
  if (isOwn || hasStartedSomewhere(setbacks, failure)) return "fails";
  const isNewService =
    component.spec.service && component.replicas?.instances.every(({ isAwaited }) => isAwaited);
  return isNewService || setbacks.unstartable >= MAX_UNSTARTABLE ? "givesUp" : "fails";
}

/** The same agent may well start it next time: with another port, or once other tasks have ended. */
const PASSING = ["port-in-use", "agent-overloaded"];

function hasNowhereElse(setbacks: Setbacks, failure: FailedStart): boolean {
  const { job, live, agent, reason, nowMs } = failure;
  const component = componentOf(job, live);
  const { isLastResort, tried, sinceMs } = setbacksOfTask(setbacks, live.ordinal);
  const isOverdue = nowMs >= setbacks.sinceMs + PATIENCE_MS;
  if (PASSING.includes(reason)) return isOverdue && !isRunningSomewhere(failure);
  const hasTriedAll = (): boolean => unfitAgents(setbacks, nowMs).every((one) => tried.has(one));
  if (mayBeOwnFault(component, reason))
    return (isLastResort && hasTriedAll()) || nowMs >= sinceMs + PATIENCE_MS;
  if (!hasStartedSomewhere(setbacks, failure))
    return isLastResort || (isOverdue && setbacks.unfit.has(agent));
  return isLastResort && (setbacks.unstartable >= MAX_MOVES || hasTriedAll());
}

/** Whether the cause may lie in what sets this task apart from its fellows. */
function mayBeOwnFault(
  { spec: { command, entries, replace } }: Component,
  reason: string,
): boolean {
  if (reason === "no-checkpoint") return true;
  if (entries === undefined) return false;
  const hasOwnProgram = replace !== undefined && command[0]?.includes(replace) === true;
  return reason === "spawn-failed" || (hasOwnProgram && reason.startsWith("not-"));
}

function hasStartedSomewhere({ hasRun }: Setbacks, failure: FailedStart): boolean {
  const { counts, spec } = componentOf(failure.job, failure.live);
  return !spec.gang && (hasRun || counts.succeeded > 0 || isRunningSomewhere(failure));
}

function isRunningSomewhere({ job, live }: FailedStart): boolean {
  if (job.startedAt === null || componentOf(job, live).spec.gang) return false;
  for (const other of job.live.values())
    if (other !== live && other.component === live.component && hasStarted(other)) return true;
  return false;
}
