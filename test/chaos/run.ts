/** One seed: draws a cluster, work and faults; checks throughout; heals; and demands an end. */

import { createHash } from "node:crypto";
import { kindOf } from "../../src/protocol/address.ts";
import type { ProcessSpec } from "../../src/protocol/process.ts";
import { type Actors, REAL_ACTORS, SimulatedCluster } from "../../src/simulator/cluster.ts";
import { conductOfCommand } from "../../src/simulator/conduct.ts";
import type { WorldEvent } from "../../src/simulator/events.ts";
import { Random } from "../../src/simulator/random.ts";
import { trace } from "../support/trace.ts";
import { Checker, type Violation } from "./checker.ts";
import { MAX_DELAY_MS, Storm } from "./faults.ts";
import { drawScenario, STORM_MS } from "./scenario.ts";
import { checkSnapshots } from "./snapshots.ts";
import { MAX_SETTLE_MS, Users } from "./users.ts";
import { Applications } from "./workloads/applications.ts";
import { Controls } from "./workloads/controls.ts";
import { Jobs } from "./workloads/jobs.ts";
import { LibraryFramework } from "./workloads/library.ts";
import { Loans } from "./workloads/loans.ts";
import { MesosFramework } from "./workloads/mesos.ts";
import { Schedules } from "./workloads/schedules.ts";
import { Sequence } from "./workloads/sequence.ts";
import { Steps } from "./workloads/steps.ts";
import type { PlannedTask, Setting, Workload } from "./workloads/workload.ts";

/**
 * With the chance that each takes part in a seed, in the order in which they are finished: services
 * go first, as a gang may need their CPUs. Each draws from its own two streams of the seed.
 */
export const WORKLOADS = {
  applications: { Kind: Applications, chance: 0.4, stream: 6 },
  library: { Kind: LibraryFramework, chance: 0.25, stream: 8 },
  mesos: { Kind: MesosFramework, chance: 0.25, stream: 10 },
  schedules: { Kind: Schedules, chance: 0.2, stream: 30 },
  steps: { Kind: Steps, chance: 0.25, stream: 40 },
  controls: { Kind: Controls, chance: 0.2, stream: 50 },
  sequence: { Kind: Sequence, chance: 0.2, stream: 70 },
  loans: { Kind: Loans, chance: 0.8, stream: 90 },
  jobs: { Kind: Jobs, chance: 1, stream: 2 },
};
export type WorkloadName = keyof typeof WORKLOADS;
const STREAMS = { scenario: 1, faults: 4, workloads: 5 };

export interface ChaosOptions {
  readonly trace?: ((line: string) => void) | undefined;
  /** This workload alone, in every seed. */
  readonly only?: WorkloadName | undefined;
  /** Stand-ins for the real ones. */
  readonly actors?: Partial<Actors>;
  readonly tamper?: Setting["tamper"];
  /** In place of the one that the seed draws. */
  readonly snapshotChance?: number;
}

const upgradedAgent: Actors["agent"] = (config) => REAL_ACTORS.agent({ ...config, version: "new" });

interface SeedResult {
  readonly seed: number;
  /** Starts of a task, by workload. */
  readonly attempts: Readonly<Record<string, number>>;
  readonly faults: Readonly<Record<string, number>>;
  /** Times that a process started from one. */
  readonly snapshots: number;
  readonly violation: Violation | null;
  /** Of every frame, fault and task, with its time. */
  readonly digest: string;
}

/** What all workloads share. */
type Shared = Pick<Setting, "cluster" | "scenario" | "checker" | "users">;

export function runSeed(seed: number, options: ChaosOptions = {}): SeedResult {
  const scenario = drawScenario(new Random(seed, STREAMS.scenario));
  options.trace?.(JSON.stringify({ ...scenario, roles: [...scenario.roles] }));
  const workloads = new Map<string, Workload>();
  const cluster = new SimulatedCluster({
    ...scenario.options,
    ...options,
    // With no version of its own, an executor seems old to each agent that inherits it.
    actors: { ...(seed % 2 === 0 && { agent: upgradedAgent }), ...options.actors },
    seed,
    agents: scenario.agents,
    conduct: (process) => planOf(workloads, process)?.conduct() ?? conductOfCommand(process),
  });
  if (options.trace) trace(cluster, options.trace);
  const checker = new Checker(cluster, scenario);
  const shared = { cluster, scenario, checker, users: new Users(cluster, checker) };
  const { history, ...tally } = watch(shared, workloads);
  const snapshots = checkSnapshots(cluster, checker);
  try {
    cluster.runUntilReady();
    for (const [name, change] of scenario.roles) cluster.request({ type: "setRole", name, change });
    play(shared, workloads, options);
  } catch (error) {
    checker.fail("no-failure", error instanceof Error ? error.message : String(error));
    for (let cause = error; cause instanceof Error; cause = cause.cause) {
      if (!cause.cause) options.trace?.(String(cause.stack));
    }
  }
  const digest = createHash("sha256").update(history.join("\n")).digest("hex");
  return { seed, ...tally, snapshots: snapshots.opened, violation: checker.violation, digest };
}

function play(shared: Shared, workloads: Map<string, Workload>, options: ChaosOptions): void {
  const { cluster, checker, users } = shared;
  const { only, tamper = (same) => same } = options;
  const draw = (stream: number): Random => new Random(cluster.seed, stream);
  const choice = draw(STREAMS.workloads);
  for (const [name, { Kind, chance, stream }] of Object.entries(WORKLOADS)) {
    if (only === undefined ? !choice.chance(chance) : only !== name) continue;
    const own = { conducts: draw(stream), random: draw(stream + 1), tamper };
    workloads.set(name, new Kind({ ...shared, ...own }));
  }
  const drained = planDrains(shared, choice);
  const storm = new Storm(cluster, draw(STREAMS.faults));
  const heal = (): void => {
    storm.heal();
    users.awaitAnswers();
    // A copy of a drain or a retry may still be on its way.
    cluster.runFor(MAX_DELAY_MS * 1.1);
    for (const name of drained) users.send({ type: "resumeAgent", name });
    users.awaitAnswers();
  };
  const stages = [
    () => cluster.tryUntil(() => checker.violation !== null, STORM_MS),
    heal,
    ...[...workloads.values()].map((workload) => () => workload.finish()),
    () => settle(shared),
    ...[...workloads.values()].map((workload) => () => workload.judge?.()),
    () => fillEveryAgent(shared),
  ];
  for (const stage of stages) if (!checker.violation) stage();
}

function planOf(
  workloads: ReadonlyMap<string, Workload>,
  process: ProcessSpec,
): (PlannedTask & { workload: string }) | undefined {
  for (const [workload, one] of workloads) {
    const plan = one.planOf(process);
    if (plan) return { ...plan, workload };
  }
  return undefined;
}

/** Shows each start to the checks, and keeps count of all that happens. */
function watch({ cluster, checker }: Shared, workloads: ReadonlyMap<string, Workload>) {
  const history: string[] = [];
  const faults: Record<string, number> = {};
  const attempts: Record<string, number> = {};
  cluster.observe((event) => {
    if (event.type === "stepped" || event.type === "stored" || event.type === "opened") return;
    history.push(`${cluster.nowMs} ${fingerprint(event)}`);
    if (event.type === "runStarted") {
      const plan = planOf(workloads, event.run.process);
      checker.sawRun(event.run, plan);
      plan?.started(event.run);
      if (plan) attempts[plan.workload] = (attempts[plan.workload] ?? 0) + 1;
    } else if (event.type === "fault") {
      const victim = event.kind === "crash" && kindOf(cluster.process(event.detail).address);
      const kind = victim ? `crash-${victim}` : event.kind;
      faults[kind] = (faults[kind] ?? 0) + 1;
    }
  });
  return { history, faults, attempts };
}

function fingerprint(event: WorldEvent): string {
  if (event.type === "sent") {
    const { name, to, frame } = event;
    // Contents are slow to spell out, and show in what they set off.
    const detail =
      frame.type === "data" ? `${frame.seq} ${frame.ack} ${frame.messages.length}` : "";
    return `${name} ${to} ${frame.type} ${detail}`;
  }
  if (!("run" in event)) return JSON.stringify(event);
  return `${event.type} ${event.run.machine} ${event.run.process.task} ${event.run.exit?.exitCode}`;
}

/** An operator drains some agents for a while, now or at a set time. Returns their names. */
function planDrains({ cluster, scenario, checker, users }: Shared, random: Random): string[] {
  const names = scenario.agents.map(({ name }) => name).filter(() => random.chance(0.12));
  for (const name of names) {
    const deadline = random.chance(0.6) && { deadlineMs: random.pick([0, 800]) };
    const inMs = random.pick([null, 300, 1500]);
    users.after(random.int(0, STORM_MS), () => {
      checker.hasDrained = true;
      const at = inMs === null ? {} : { at: Math.round(cluster.wallMs("master-1") + inMs) };
      users.send({ type: "drainAgent", name, ...deadline, ...at }, () =>
        users.after(random.int(0, 3000), () => users.send({ type: "resumeAgent", name })),
      );
    });
  }
  return names;
}

function settle({ cluster, users }: Shared): void {
  users.expect("nothing-held", MAX_SETTLE_MS, () => {
    const status = cluster.request({ type: "status" });
    const holders = [
      { name: "the cluster", used: status.used, waiting: 0 },
      ...cluster.request({ type: "listRoles" }),
      ...cluster.request({ type: "listFrameworks" }),
    ].filter(({ used, waiting }) => waiting > 0 || Object.values(used).some(Boolean));
    return [
      ...holders.map(
        ({ name, used, waiting }) => `${name} uses ${JSON.stringify(used)} and wants ${waiting}`,
      ),
      ...cluster.runs
        .filter((run) => run.goneAtMs === null)
        .map((run) => `${run.process.task} runs`),
      ...(status.readyAgents < cluster.machines.size ? ["not every agent is ready"] : []),
    ];
  });
}

/** A hold or a slot that no listing shows would still be in the way of this. */
function fillEveryAgent({ cluster, users, scenario: { agents } }: Shared): void {
  const components = Object.fromEntries(
    agents.map(({ name, cpus }) => [name, { command: ["true"], cpus, require: { name } }]),
  );
  const id = cluster.submit({ role: "last", components });
  users.expect("nothing-held", MAX_SETTLE_MS, () => {
    const { state } = cluster.job(id);
    return state === "succeeded" ? [] : [`a job for all CPUs of the idle cluster is ${state}`];
  });
}
