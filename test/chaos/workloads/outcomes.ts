/** Compares what the cluster says of a task with what the hosts saw of it. */
import { CHECKPOINTED, type ProcessSpec } from "../../../src/protocol/process.ts";
import type { Task } from "../../../src/protocol/views.ts";
import type { Run } from "../../../src/simulator/events.ts";
import type { PlannedComponent } from "../scenario.ts";

/** What happened in a run that may explain a task's fate. */
interface Excuses {
  /** No fault struck that could lose a task. */
  readonly isCalm: boolean;
  readonly mayPreempt: boolean;
  readonly mayCancel: boolean;
  readonly agentStops: number;
  /** Times that its gang was launched, but not every member started. */
  readonly falseStarts: number;
  readonly wasRetried: boolean;
  /** A borrower may be frozen for any other work. */
  readonly freezesOnLoan: number;
}

const SHORTAGES = ["out-of-memory", "out-of-disk"];

export function variableOf(process: ProcessSpec, name: string): string | undefined {
  return process.env[name] ?? process.sharedEnv[name];
}

export function hasSucceeded({ exit }: Run): boolean {
  return exit?.reason === "exit" && exit.exitCode === 0;
}

export function attemptOf(run: Run): number {
  return Number(variableOf(run.process, "ALLOT_ATTEMPT"));
}

export function falseStartsOf(
  { tasks }: PlannedComponent,
  runsByIndex: ReadonlyMap<number, readonly Run[]> | undefined,
): number {
  const attempts = [...(runsByIndex?.values() ?? [])].flat().map(attemptOf);
  const startsOf = (attempt: number): number =>
    attempts.filter((other) => other === attempt).length;
  return [...new Set(attempts)].filter((attempt) => startsOf(attempt) < tasks).length;
}

/** Says what is untrue of an outcome, if anything is. */
export function judgeOutcome(
  task: Task,
  { timeLimitMs, gang }: Pick<PlannedComponent, "timeLimitMs" | "gang">,
  runs: readonly Run[],
): string | null {
  const run = runs.find((other) => attemptOf(other) === task.attempts);
  const seen = run ? `ended as ${JSON.stringify(run.exit)}` : "never started";
  const claim = `is ${task.state} (${task.reason}), but attempt ${task.attempts}`;
  if (task.state === "succeeded") return run && hasSucceeded(run) ? null : `${claim} ${seen}`;
  if (task.reason === "exit" && (task.exitCode === 0 || task.exitCode !== run?.exit?.exitCode)) {
    return `${claim} ${seen}, and is reported with code ${task.exitCode}`;
  }
  const isOwnEnd = ["exit", "signal", ...SHORTAGES].includes(task.reason ?? "");
  const isShortage = [task.reason, run?.exit?.reason].some((one) => SHORTAGES.includes(one ?? ""));
  if (isOwnEnd && isShortage && task.reason !== run?.exit?.reason) return `${claim} ${seen}`;
  if (task.reason === "time-limit" && !gang) {
    // Time before a checkpoint counts against the limit.
    const ranMs = runs
      .filter((other) => other === run || other.exit?.exitCode === CHECKPOINTED)
      .reduce(
        (sum, { startedAtMs, exitedAtMs }) => sum + (exitedAtMs ?? startedAtMs) - startedAtMs,
        0,
      );
    if (ranMs < (timeLimitMs ?? 0)) return `${claim} ran ${ranMs} of ${timeLimitMs} ms`;
  }
  return null;
}

/** Once all is over: whether a task ran as often as it should have, and ended for a reason. */
export function judgeRuns(
  task: Task,
  { retries, gang, after }: PlannedComponent,
  runs: readonly Run[],
  { isCalm, mayPreempt, mayCancel, agentStops, falseStarts, wasRetried, freezesOnLoan }: Excuses,
): { invariant: "no-extra-runs" | "outcome-is-true" | "work-finishes"; message: string } | null {
  const extra = (message: string) => ({ invariant: "no-extra-runs", message }) as const;
  const untrue = (message: string) => ({ invariant: "outcome-is-true", message }) as const;
  if (["pending", "running", "suspended"].includes(task.state)) {
    return { invariant: "work-finishes", message: `is ${task.state} in a job that has ended` };
  }
  if (task.state === "succeeded" && runs.some((run) => attemptOf(run) > task.attempts)) {
    return extra("ran again after it had succeeded");
  }
  const allowed =
    (1 + retries) * (wasRetried ? 2 : 1) + task.preemptions + agentStops + falseStarts;
  if (runs.length > allowed) return extra(`ran ${runs.length} times, with ${allowed} allowed`);
  if (task.preemptions > freezesOnLoan && !mayPreempt && agentStops === 0 && !gang) {
    return extra("was preempted for no reason");
  }
  // A gang's members are ended, and run again, for each other's sake.
  if (gang) return null;
  if (task.state === "cancelled" && !mayCancel && after === null) {
    return untrue("was cancelled for no reason");
  }
  if (!isCalm) return null;
  if (task.state === "lost") return untrue("was lost with no fault");
  const hadSucceeded = runs.slice(0, -1).some((run) => hasSucceeded(run) && !run.disturbedBy);
  return hadSucceeded && !mayCancel ? extra("ran again after it had exited with 0") : null;
}
