/** Judges a run by what hosts, the bus and users see, and never by an actor's own state. */
import { type Address, kindOf } from "../../protocol/address.ts";
import type { Frame } from "../../protocol/frame.ts";
import type { ProcessSpec } from "../../protocol/process.ts";
import type { Refusal } from "../../protocol/requests.ts";
import { add, describe, fits, NONE, type Resources } from "../../protocol/resources.ts";
import type { Task } from "../../protocol/views.ts";
import type { SimulatedCluster } from "../cluster.ts";
import type { Run, WorldEvent } from "../events.ts";
import { falseStartsOf, hasSucceeded, judgeOutcome, judgeRuns, variableOf } from "./outcomes.ts";
import type { PlannedComponent, PlannedJob, Scenario } from "./scenario.ts";

export type Invariant =
  | "no-overcommit"
  | "one-leader-per-epoch"
  | "attempt-starts-once"
  | "one-outcome"
  | "outcome-is-true"
  | "no-extra-runs"
  | "job-remembered"
  | "one-job-per-key"
  | "constraints-hold"
  | "one-generation"
  | "work-finishes"
  | "nothing-held"
  | "no-failure";

export interface Violation {
  readonly invariant: Invariant;
  readonly atMs: number;
  readonly message: string;
}

/** Faults that can excuse nothing. */
const HARMLESS = new Set(["clock-step", "duplication"]);

export function planOf(
  { jobs }: Scenario,
  { command }: ProcessSpec,
): { job: PlannedJob; component: PlannedComponent } | undefined {
  const job = jobs.find(({ name }) => name === command[1]);
  const component = job?.components.find(({ name }) => name === command[2]);
  return job && component && { job, component };
}

/** A suspended task holds no CPUs, even if it is then thawed to be ended. */
function total(scenario: Scenario, runs: readonly Run[]): Resources {
  return runs.reduce((sum, { process, frozen, disturbedBy, exit }) => {
    const way = planOf(scenario, process)?.component.onPreempt;
    const maySuspend = way === "auto" || way === "suspend";
    const isEnding = disturbedBy !== null || exit !== null;
    const isExcused = maySuspend && (frozen || isEnding);
    return add(sum, isExcused ? { ...process.resources, cpus: 0 } : process.resources);
  }, NONE);
}

export class Checker {
  /** The first: later ones tend to follow from it. */
  violation: Violation | null = null;
  readonly acknowledged = new Map<PlannedJob, string>();
  /** What users have asked for, whether or not it was done. */
  readonly cancelled = new Set<PlannedJob>();
  readonly retried = new Set<PlannedJob>();
  hasDrained = false;

  readonly #cluster: SimulatedCluster;
  readonly #scenario: Scenario;
  readonly #leaders = new Map<number, Address>();
  readonly #attempts = new Set<string>();
  /** By component, then by task index. */
  readonly #runs = new Map<PlannedComponent, Map<number, Run[]>>();
  readonly #outcomes = new Map<string, Task>();
  readonly #ids = new Map<string, string>();
  #isCalm = true;
  #agentStops = 0;

  constructor(cluster: SimulatedCluster, scenario: Scenario) {
    this.#cluster = cluster;
    this.#scenario = scenario;
    cluster.observe((event) => this.#observe(event));
  }

  fail(invariant: Invariant, message: string): void {
    this.violation ??= { invariant, atMs: this.#cluster.nowMs, message };
  }

  /** From an acknowledgement. */
  sawId(job: PlannedJob, id: string): void {
    this.acknowledged.set(job, id);
    this.sawJob(job.name, id);
  }

  /** From anywhere. A job's name is its key. */
  sawJob(key: string, id: string): void {
    if (this.#ids.get(key) === id) return;
    for (const [otherKey, otherId] of this.#ids) {
      if (otherKey === key) this.fail("one-job-per-key", `${key} made jobs ${otherId} and ${id}`);
      if (otherId === id) this.fail("one-job-per-key", `${otherKey} and ${key} share the id ${id}`);
    }
    this.#ids.set(key, id);
  }

  sawRefusal(request: string, { code, message }: Refusal): void {
    const isForgotten = code === "not-found" && !request.endsWith("Agent");
    this.fail(isForgotten ? "job-remembered" : "no-failure", `${request} was refused: ${message}`);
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
        this.fail("one-outcome", `${label} was ${summarize(before)}, then ${summarize(task)}`);
      }
      if (before?.state !== "succeeded") this.#outcomes.set(label, task);
      const untruth = judgeOutcome(task, component, this.#runsOf(component, task.index));
      if (untruth) this.fail("outcome-is-true", `${label} ${untruth}`);
    }
  }

  /** Once nothing runs, and no answer can be stale. */
  sawFinalTasks(job: PlannedJob, tasks: readonly Task[]): void {
    this.sawTasks(job, tasks);
    const planned = job.components.reduce((sum, component) => sum + component.tasks, 0);
    if (tasks.length !== planned) {
      this.fail("job-remembered", `${job.name} has ${tasks.length} of its ${planned} tasks`);
    }
    const mayRevoke = [...this.#scenario.roles.values()].some(
      (role) => role.guarantee || role.reclaimAfterMs !== undefined,
    );
    const excuses = {
      isCalm: this.#isCalm,
      mayPreempt:
        mayRevoke || this.hasDrained || this.#scenario.jobs.some((other) => other.interactive),
      agentStops: this.#agentStops,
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
        this.fail("one-outcome", `${label} was ${summarize(first)}, then ${summarize(task)}`);
      }
      const runs = this.#runsOf(component, task.index);
      const falseStarts = component.gang ? falseStartsOf(component, this.#runs.get(component)) : 0;
      const problem = judgeRuns(task, component, runs, { ...excuses, falseStarts });
      if (problem) this.fail(problem.invariant, `${label} ${problem.message}`);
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

  #observe(event: WorldEvent): void {
    if (event.type === "sent") {
      this.#checkLeader(event.name, event.frame);
    } else if (event.type === "runStarted") {
      this.#checkMachine(event.run);
      this.#checkRun(event.run);
    } else if (event.type === "fault") {
      if (!HARMLESS.has(event.kind)) this.#isCalm = false;
      if (event.kind === "agent-stop") this.#agentStops++;
    } else if (event.type === "exited" && event.error !== undefined) {
      this.fail("no-failure", `${event.name} gave up: ${event.error}`);
    }
  }

  #checkLeader(name: string, frame: Frame): void {
    if (frame.type !== "announce" && frame.type !== "welcome") return;
    const { address } = this.#cluster.process(name);
    if (kindOf(address) !== "master") return;
    const leader = this.#leaders.get(frame.epoch) ?? address;
    this.#leaders.set(frame.epoch, leader);
    if (leader === address) return;
    this.fail("one-leader-per-epoch", `${leader} and ${address} both led epoch ${frame.epoch}`);
  }

  #checkMachine({ machine: name }: Run): void {
    const machine = this.#cluster.machines.get(name);
    if (!machine) return;
    const { running, resources } = machine;
    const used = total(this.#scenario, running);
    if (!fits(used, resources)) {
      this.fail("no-overcommit", `${name} runs ${describe(used)} on ${describe(resources)}`);
    }
    const gpus = running.flatMap((run) => run.process.gpus);
    if (new Set(gpus).size < gpus.length) this.fail("no-overcommit", `${name} lent a GPU twice`);
  }

  #checkRun(run: Run): void {
    const { process } = run;
    const plan = planOf(this.#scenario, process);
    if (!plan) return;
    const { job, component } = plan;
    const index = Number(variableOf(process, "ALLOT_TASK_INDEX"));
    const label = `${job.name}/${component.name}/${index}`;
    this.sawJob(job.name, String(variableOf(process, "ALLOT_JOB_ID")));
    const numbered = `attempt ${variableOf(process, "ALLOT_ATTEMPT")} of ${label}`;
    for (const attempt of [process.task, numbered]) {
      if (this.#attempts.has(attempt)) this.fail("attempt-starts-once", `${attempt} started twice`);
      this.#attempts.add(attempt);
    }
    this.#runsOf(component, index).push(run);
    if (component.gang) this.#checkGeneration(run, component, index, label);
    const problem = this.#brokenConstraint(run, job, component);
    if (problem) this.fail("constraints-hold", `${label} started ${problem}`);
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
      this.fail(
        "one-generation",
        `${label} goes on from ${own}, rank ${rank} from ${generationOf(peer, rank)}`,
      );
    }
  }

  #brokenConstraint(run: Run, job: PlannedJob, component: PlannedComponent): string | null {
    const scenario = this.#scenario;
    const rack = scenario.agents.find(({ name }) => name === run.machine)?.attributes.rack;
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

    // Under faults, attempts that were given up as lost may still run.
    const limit = scenario.roles.get(job.role)?.limit;
    if (!limit || !this.#isCalm) return null;
    const running = [...this.#cluster.machines.values()].flatMap((machine) => machine.running);
    const own = running.filter(({ process }) => planOf(scenario, process)?.job.role === job.role);
    return (total(scenario, own).cpus ?? 0) > (limit.cpus ?? 0) ? "beyond its role's limit" : null;
  }
}

function summarize({ state, reason, exitCode, attempts }: Task): string {
  return `${state} (${reason}, code ${exitCode}, attempt ${attempts})`;
}
