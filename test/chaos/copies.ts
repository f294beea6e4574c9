/** Once a task's next attempt has started, no earlier one may work: see docs/guarantees.md. */
import type { SimulatedCluster } from "../../src/simulator/cluster.ts";
import type { Run, WorldEvent } from "../../src/simulator/events.ts";
import { variableOf } from "./workloads/outcomes.ts";

const attemptOf = ({ process }: Run): number => Number(variableOf(process, "ALLOT_ATTEMPT"));

export class Copies {
  readonly #cluster: SimulatedCluster;
  readonly #fail: (message: string) => void;
  readonly #runs = new Map<string, Run[]>();
  /** Those that have been replaced, with their tasks. */
  readonly #stale = new Map<Run, string>();
  /** Machines whose executors last said that they have voters. */
  readonly #guarded = new Set<string>();
  /** Machines that were given up; with no promise; and whose executors were held up. */
  readonly #givenUp = new Set<string>();
  readonly #unguarded = new Set<string>();
  readonly #paused = new Set<string>();

  constructor(cluster: SimulatedCluster, fail: (message: string) => void) {
    this.#cluster = cluster;
    this.#fail = fail;
    cluster.observe((event) => this.#observe(event));
  }

  /** `mayOverlap`: nothing promises that this task's attempts are frozen behind a partition. */
  saw(run: Run, task: string, mayOverlap: boolean): void {
    const runs = [...(this.#runs.get(task) ?? []), run];
    this.#runs.set(task, runs);
    const newest = Math.max(...runs.map(attemptOf));
    for (const one of runs) {
      if (attemptOf(one) === newest || one.exit !== null || this.#stale.has(one)) continue;
      const { machine } = one;
      const isExcused = mayOverlap || this.#unguarded.has(machine) || this.#paused.has(machine);
      if (isExcused && this.#givenUp.has(machine)) continue;
      this.#stale.set(one, task);
    }
    this.#checkSoon();
  }

  #observe(event: WorldEvent): void {
    if (event.type === "sent" && event.frame.type === "checkIn") {
      if (event.frame.panel === undefined) this.#guarded.delete(machineOf(event.name));
      else this.#guarded.add(machineOf(event.name));
    } else if (event.type === "fault" && event.kind === "pause") {
      if (event.detail.endsWith("/executor")) this.#paused.add(machineOf(event.detail));
    } else if (event.type === "stepped") {
      for (const effect of event.effects) {
        if (effect.type !== "log" || effect.message !== "an agent is lost") continue;
        const machine = String(effect.fields?.agent);
        this.#givenUp.add(machine);
        if (!effect.fields?.hasFrozen || !this.#guarded.has(machine)) this.#unguarded.add(machine);
      }
      this.#checkSoon();
    }
  }

  /** SIGKILL thaws a task, and ends it within the same instant. */
  #checkSoon(): void {
    if (this.#stale.size > 0) this.#cluster.agenda.after(1, () => this.#check());
  }

  #check(): void {
    for (const [run, task] of this.#stale) {
      if (run.exit !== null) this.#stale.delete(run);
      else if (!run.frozen)
        this.#fail(`attempt ${attemptOf(run)} of ${task} works on ${run.machine}, beside the next`);
    }
  }
}

function machineOf(process: string): string {
  return process.replace("/executor", "");
}
