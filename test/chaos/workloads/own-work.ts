/** The work of a framework that a user wrote, and what must hold of the news that it gets. */
import { isFailedStart, type ProcessSpec } from "../../../src/protocol/process.ts";
import type { Run } from "../../../src/simulator/events.ts";
import { STORM_MS } from "../scenario.ts";
import { MAX_FINISH_MS, MAX_SETTLE_MS } from "../users.ts";
import { hasSucceeded } from "./outcomes.ts";
import type { PlannedTask, Setting } from "./workload.ts";

/** After these its work is launched again. `returned`: it was preempted, or never started. */
const UNDONE = ["returned", "lost", "unknown"] as const;
export type Outcome = "succeeded" | "failed" | "killed" | (typeof UNDONE)[number];

interface Launched {
  outcome: Outcome | null;
  /** Its work has been launched again, or is done. */
  isSettled: boolean;
  isKilled: boolean;
  run: Run | null;
}

/** It outlives the framework's schedulers, as their database would. */
export class OwnWork {
  readonly role: string;
  /** Pieces of work that wait for a task. */
  waiting: number;
  readonly tasks = new Map<string, Launched>();
  readonly #name: string;
  readonly #setting: Setting;
  /** Tasks that a machine would not start. */
  readonly #refused = new Set<string>();

  /** `kill` is called for a few tasks, at random moments. */
  constructor(name: string, setting: Setting, kill: (id: string) => void) {
    const { scenario, users, random } = setting;
    this.#name = name;
    this.#setting = setting;
    setting.cluster.observe((event) => {
      for (const input of event.type === "stepped" ? event.inputs : []) {
        if (input.type === "exited" && isFailedStart(input.exit.reason))
          this.#refused.add(input.task);
      }
    });
    this.role = random.pick([...scenario.roles.keys()]);
    this.waiting = random.int(3, 12);
    for (let left = random.int(0, 3); left > 0; left--) {
      users.after(random.int(0, STORM_MS), () => {
        if (this.unsettled.length === 0) return;
        const id = random.pick(this.unsettled);
        this.#task(id).isKilled = true;
        kill(id);
      });
    }
  }

  get unsettled(): string[] {
    return [...this.tasks].flatMap(([id, { isSettled }]) => (isSettled ? [] : id));
  }

  /** Returns the new task's id. */
  launch(): string {
    const id = `${this.#name}-${this.tasks.size + 1}`;
    this.tasks.set(id, { outcome: null, isSettled: false, isKilled: false, run: null });
    this.waiting--;
    return id;
  }

  /** Its work waits for another task. */
  giveUp(id: string): void {
    const task = this.#task(id);
    if (!task.isSettled) this.waiting++;
    task.isSettled = true;
  }

  heard(id: string, outcome: Outcome, exitCode: number | null): void {
    const task = this.#task(id);
    const untruth = this.#findUntruth(task, outcome, exitCode, this.#refused.has(id));
    if (untruth)
      this.#setting.checker.fail("outcome-is-true", `${id} is ${outcome}, but ${untruth}`);
    if (UNDONE.some((one) => one === outcome)) this.giveUp(id);
    task.outcome ??= outcome;
    task.isSettled = true;
  }

  planOf({ task: id }: ProcessSpec): PlannedTask | undefined {
    const task = this.tasks.get(id);
    const { conducts, checker } = this.#setting;
    return (
      task && {
        role: this.role,
        maySuspend: this.#name === "library",
        conduct: () => ({
          runMs: conducts.int(1, conducts.pick([50, 2000, 8000])),
          exit: { reason: "exit", exitCode: conducts.pick([0, 0, 0, 3]) },
          termMs: conducts.pick([0, 100, Infinity]),
        }),
        started(run) {
          task.run = run;
          if (task.outcome === null || checker.mayHaveLostTasks) return;
          checker.fail("outcome-is-true", `${id} started after it was ${task.outcome}`);
        },
      }
    );
  }

  finish(): void {
    const { users, checker } = this.#setting;
    const unheard = (isDue: (task: Launched) => boolean) => (): string[] =>
      [...this.tasks].flatMap(([id, task]) =>
        task.outcome === null && isDue(task) ? `${id} has no outcome` : [],
      );
    users.expect("work-finishes", MAX_FINISH_MS, () => {
      const running = [...this.tasks.values()].filter(({ run }) => run?.exit === null).length;
      return this.waiting + running > 0
        ? [`${this.#name}: ${this.waiting} wait, ${running} run`]
        : [];
    });
    // With no scheduler to hear of it, the loss of a task is told to nobody.
    const isDue = ({ isSettled, run }: Launched): boolean =>
      !isSettled || (run !== null && !checker.mayHaveLostTasks);
    users.expect("outcome-is-heard", MAX_SETTLE_MS, unheard(isDue));
  }

  #task(id: string): Launched {
    const task = this.tasks.get(id);
    if (task === undefined)
      throw new Error(`${this.#name} heard of ${id}, which it never launched`);
    return task;
  }

  #findUntruth(
    { run, isKilled, outcome: earlier }: Launched,
    outcome: Outcome,
    exitCode: number | null,
    wasRefused: boolean,
  ) {
    const { mayHaveLostTasks, agentStops } = this.#setting.checker;
    const seen = run === null ? "it never started" : `it ended as ${JSON.stringify(run.exit)}`;
    if ((outcome === "lost" || outcome === "unknown") && mayHaveLostTasks) return undefined;
    // A task is forgotten once its outcome is acknowledged.
    if (outcome === "unknown" && earlier !== null) return undefined;
    if (run?.exit === null) return "it still runs";
    switch (outcome) {
      case "succeeded":
        return run && hasSucceeded(run) ? undefined : seen;
      case "failed":
        if (run === null && wasRefused) return undefined;
        // One that overran a lane fails, whatever its code.
        return exitCode === run?.exit?.exitCode && (exitCode || run.disturbedBy) ? undefined : seen;
      case "killed":
        return isKilled || agentStops > 0 ? undefined : "nobody killed it";
      default:
        // An exit may cross a preemption, but only a signal or a loss can hide one.
        return run === null || run.disturbedBy !== null ? undefined : seen;
    }
  }
}
