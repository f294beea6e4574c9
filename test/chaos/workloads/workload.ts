/** What a kind of work must provide to take part in a run. The kinds are listed in ../run.ts. */
import type { Actor } from "../../../src/actors/actor.ts";
import type { ProcessSpec } from "../../../src/protocol/process.ts";
import type { SimulatedCluster } from "../../../src/simulator/cluster.ts";
import type { Conduct } from "../../../src/simulator/conduct.ts";
import type { Run } from "../../../src/simulator/events.ts";
import type { Random } from "../../../src/simulator/random.ts";
import type { Checker, TaskFacts } from "../checker.ts";
import type { Scenario } from "../scenario.ts";
import type { Users } from "../users.ts";

export interface Setting {
  readonly cluster: SimulatedCluster;
  readonly scenario: Scenario;
  readonly checker: Checker;
  readonly users: Users;
  /** Streams of the workload's own: for what its users do, and for what its tasks do. */
  readonly random: Random;
  readonly conducts: Random;
  /** A test's way to put a flaw into a scheduler that the workload starts. */
  tamper<State>(scheduler: Actor<State>): Actor<State>;
}

export interface PlannedTask extends TaskFacts {
  conduct(): Conduct;
  started(run: Run): void;
}

/** Made once the cluster is ready, as the faults begin. */
export interface Workload {
  /** Undefined for a task of another workload. */
  planOf(process: ProcessSpec): PlannedTask | undefined;
  /** All is healed. Runs the cluster until this work is over, and ends what would run for ever. */
  finish(): void;
  /** Nothing runs any more, so no answer can be stale. */
  judge?(): void;
}
