/** What must hold of batch jobs. */
import { isFailedStart } from "../../../src/protocol/process.ts";
import type { Task } from "../../../src/protocol/views.ts";
import type { Run } from "../../../src/simulator/events.ts";
import type { Checker } from "../checker.ts";
import type { PlannedComponent, PlannedJob, Scenario } from "../scenario.ts";
import { falseStartsOf, hasSucceeded, judgeOutcome, judgeRuns, variableOf } from "./outcomes.ts";

export class JobChecks {
  readonly acknowledged = new Map<PlannedJob, string>();
  /** What users have asked for, whether or not it was done. */
  readonly cancelled = new Set<PlannedJob>();
  readonly retried = new Set<PlannedJob>();

  readonly #checker: Checker;
  readonly #scenario: Scenario;
  /** By component, then by task index. */
  readonly #runs = new Map<PlannedComponent, Map<number, Run[]>>();
  readonly #outcomes = new Map<string, Task>();

  constructor(checker: Checker, scenario: Scenario) {
    this.#checker = checker;
    this.#scenario = scenario;
  }

  /** From an acknowledgement. */
  sawId(job: PlannedJob, id: string): void {
    this.acknowledged.set(job, id);
    this.#checker.sawJob(job.name, id);
  }

  /** Answers overtake each other, so only outcomes are compared. */
  sawTasks(job: PlannedJob, tasks: readonly Task[]): void {
    for (const task of tasks) {
      const component = job.components.find(({ name }) => name === task.component);
      if (!component || ["pending", "running", "suspended"].includes(task.state)) continue;
      const label = `${job.name}/${task.component}/${task.index}`;
      const before = this.#outcomes.get(label);
      const wasRetried = this.#wasRetried(job);
      if (before && summarize(before) !== summarize(task) && !wasRetried) {
        this.#checker.fail(
          "one-outcome",
          `${label} was ${summarize(before)}, then ${summarize(task)}`,
        );
      }
      if (before?.state !== "succeeded") this.#outcomes.set(label, task);
      // Every task here can start on every agent that works.
      if (isFailedStart(task.reason ?? undefined))
        this.#checker.fail("broken-agents-cost-nothing", `${label} was ${summarize(task)}`);
      const untruth = judgeOutcome(task, component, this.#runsOf(component, task.index));
      if (untruth) this.#checker.fail("outcome-is-true", `${label} ${untruth}`);
    }
  }

  /** Once nothing runs, and no answer can be stale. */
  sawFinalTasks(job: PlannedJob, tasks: readonly Task[]): void {
    this.sawTasks(job, tasks);
    const planned = job.components.reduce((sum, component) => sum + component.tasks, 0);
    if (tasks.length !== planned) {
      this.#checker.fail(
        "job-remembered",
        `${job.name} has ${tasks.length} of its ${planned} tasks`,
      );
    }
    const mayRevoke = [...this.#scenario.roles.values()].some(
      (role) => role.guarantee || role.reclaimAfterMs !== undefined,
    );
    const { isCalm, hasDrained, agentStops } = this.#checker;
    const excuses = {
      isCalm,
      mayPreempt: mayRevoke || hasDrained || this.#scenario.jobs.some((other) => other.interactive),
      agentStops,
      wasRetried: this.#wasRetried(job),
      mayCancel: this.cancelled.has(job) || job.dependency?.key === "after",
    };
    for (const task of tasks) {
      const label = `${job.name}/${task.component}/${task.index}`;
      const component = job.components.find(({ name }) => name === task.component);
      if (!component) continue;
      const first = this.#outcomes.get(label);
      // A gang is retried whole, with the members that had succeeded.
      const isSettled = first?.state === "succeeded" && !component.gang;
      if (isSettled && summarize(first) !== summarize(task)) {
        this.#checker.fail(
          "one-outcome",
          `${label} was ${summarize(first)}, then ${summarize(task)}`,
        );
      }
      const runs = this.#runsOf(component, task.index);
      const falseStarts = component.gang ? falseStartsOf(component, this.#runs.get(component)) : 0;
      const freezesOnLoan = runs
        .filter(({ process }) => this.#checker.borrowers.has(process.task))
        .reduce((sum, { pausesMs = [] }) => sum + Math.ceil(pausesMs.length / 2), 0);
      const problem = judgeRuns(task, component, runs, { ...excuses, falseStarts, freezesOnLoan });
      if (problem) this.#checker.fail(problem.invariant, `${label} ${problem.message}`);
    }
  }

  /** A retry also revives the jobs that were cancelled for the sake of the retried one. */
  #wasRetried(job: PlannedJob): boolean {
    return this.retried.has(job) || (!!job.dependency && this.#wasRetried(job.dependency.on));
  }

  #runsOf(component: PlannedComponent, index: number): Run[] {
    const byIndex = this.#runs.get(component) ?? new Map<number, Run[]>();
    const runs = byIndex.get(index) ?? [];
    this.#runs.set(component, byIndex.set(index, runs));
    return runs;
  }

  sawRun(run: Run, job: PlannedJob, component: PlannedComponent): void {
    const index = Number(variableOf(run.process, "ALLOT_TASK_INDEX"));
    const label = `${job.name}/${component.name}/${index}`;
    // Nobody could foresee that its user would run it again.
    const isByHand = !component.gang && this.#wasRetried(job);
    this.#checker.sawAttempt(run, job.name, label, isByHand ? "if cut off" : "never");
    this.#runsOf(component, index).push(run);
    if (component.gang) this.#checkGeneration(run, component, index, label);
    const problem = this.#brokenConstraint(run, job, component);
    if (problem) this.#checker.fail("constraints-hold", `${label} started ${problem}`);
  }

  /** Every rank goes on from its own checkpoint, and all from those of one earlier attempt. */
  #checkGeneration(run: Run, component: PlannedComponent, index: number, label: string): void {
    const attemptOf = (one?: Run): unknown => one && variableOf(one.process, "ALLOT_ATTEMPT");
    const generationOf = ({ process }: Run, rank: number): unknown => {
      const from = process.checkpoints?.from;
      const saver = this.#runsOf(component, rank).find((one) =>
        from?.endsWith(` ${one.process.task}`),
      );
      return from === undefined ? "the start" : (attemptOf(saver) ?? `another rank's ${from}`);
    };
    const own = generationOf(run, index);
    for (const [rank, runs] of this.#runs.get(component) ?? []) {
      const peer = runs.find((one) => attemptOf(one) === attemptOf(run));
      if (peer === undefined || generationOf(peer, rank) === own) continue;
      this.#checker.fail(
        "one-generation",
        `${label} goes on from ${own}, rank ${rank} from ${generationOf(peer, rank)}`,
      );
    }
  }

  #brokenConstraint(run: Run, job: PlannedJob, component: PlannedComponent): string | null {
    const rack = this.#scenario.agents.find(({ name }) => name === run.machine)?.attributes.rack;
    if (component.rack !== null && component.rack !== rack) return `on rack ${rack}`;

    const needed = [
      ...job.components.filter(({ name }) => name === component.after),
      ...(job.dependency?.key === "after" ? job.dependency.on.components : []),
    ];
    for (const other of needed) {
      const tasks = [...(this.#runs.get(other)?.values() ?? [])];
      if (tasks.filter((runs) => runs.some(hasSucceeded)).length < other.tasks) {
        return "before what it depends on had succeeded";
      }
    }

    return null;
  }
}

function summarize({ state, reason, exitCode, attempts }: Task): string {
  return `${state} (${reason}, code ${exitCode}, attempt ${attempts})`;
}
