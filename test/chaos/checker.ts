/**
 * Judges a run by what hosts, the bus and users see, and never by an actor's own state. What holds
 * of every task is here; each workload adds checks of its own.
 */
import { type Address, kindOf } from "../../src/protocol/address.ts";
import type { Frame } from "../../src/protocol/frame.ts";
import type { Refusal } from "../../src/protocol/requests.ts";
import { add, describe, fits, NONE, type Resources, SCALE } from "../../src/protocol/resources.ts";
import type { SimulatedCluster } from "../../src/simulator/cluster.ts";
import type { Run, WorldEvent } from "../../src/simulator/events.ts";
import { Copies } from "./copies.ts";
import type { Scenario } from "./scenario.ts";
import { variableOf } from "./workloads/outcomes.ts";

/** See docs/simulator.md. */
export type Invariant =
  | "no-overcommit"
  | "one-leader-per-epoch"
  | "attempt-starts-once"
  | "one-copy"
  | "one-outcome"
  | "outcome-is-true"
  | "no-extra-runs"
  | "broken-agents-cost-nothing"
  | "borrowers-are-spared"
  | "job-remembered"
  | "one-job-per-key"
  | "fires-once"
  | "user-is-notified"
  | "constraints-hold"
  | "one-generation"
  | "service-has-count"
  | "running-is-true"
  | "addresses-are-current"
  | "outcome-is-heard"
  | "updates-in-order"
  | "snapshot-is-whole"
  | "work-finishes"
  | "nothing-held"
  | "no-failure";

export interface Violation {
  readonly invariant: Invariant;
  readonly atMs: number;
  readonly message: string;
}

/** What the common checks must know of a task. */
export interface TaskFacts {
  readonly role: string;
  readonly maySuspend: boolean;
}

/** When an attempt of a task may work beside the next. */
export type Overlap = "never" | "if cut off" | "always";

/** Faults that can excuse nothing. */
const HARMLESS = new Set(["clock-step", "duplication"]);

/** The tasks of which the frame says that they borrow. */
function borrowersIn(frame: Frame): string[] {
  type Message = { updates?: { task: string; reason?: string }[] };
  const messages = frame.type === "data" ? (frame.messages as Message[]) : [];
  return messages
    .flatMap(({ updates = [] }) => updates)
    .flatMap(({ task, reason }) => (reason === "borrows" ? task : []));
}

function ordersSuspension(frame: Frame): boolean {
  const messages = frame.type === "data" ? (frame.messages as { way?: string }[]) : [];
  return messages.some(({ way }) => way === "suspend");
}

export class Checker {
  /** The first: later ones tend to follow from it. */
  violation: Violation | null = null;
  /** What has happened so far that may excuse something. */
  isCalm = true;
  hasDrained = false;
  agentStops = 0;
  /** An executor has died, or the master has given up an agent. */
  mayHaveLostTasks = false;
  readonly borrowers = new Set<string>();

  readonly #cluster: SimulatedCluster;
  readonly #scenario: Scenario;
  readonly #leaders = new Map<number, Address>();
  readonly #attempts = new Set<string>();
  readonly #facts = new Map<Run, TaskFacts>();
  readonly #copies: Copies;
  readonly #ids = new Map<string, string>();
  #suspendedAtMs = -Infinity;

  constructor(cluster: SimulatedCluster, scenario: Scenario) {
    this.#cluster = cluster;
    this.#scenario = scenario;
    this.#copies = new Copies(cluster, (message) => this.fail("one-copy", message));
    cluster.observe((event) => this.#observe(event));
  }

  fail(invariant: Invariant, message: string): void {
    this.violation ??= { invariant, atMs: this.#cluster.nowMs, message };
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

  /** Every start of every task. */
  sawRun(run: Run, facts: TaskFacts | undefined): void {
    this.#startOnce(`${run.process.task} of ${run.process.framework}`);
    if (facts) this.#facts.set(run, facts);
    this.checkMachine(run);
    // Under faults, attempts that were given up as lost may still run.
    if (facts && this.isCalm) this.#checkLimit(run, facts);
  }

  /** The start of an attempt of `task`, which belongs to the job with that key. */
  sawAttempt(run: Run, key: string, task: string, overlap: Overlap): void {
    this.sawJob(key, String(variableOf(run.process, "ALLOT_JOB_ID")));
    this.#startOnce(`attempt ${variableOf(run.process, "ALLOT_ATTEMPT")} of ${task}`);
    if (overlap !== "always") this.#copies.saw(run, task, overlap === "if cut off");
  }

  #startOnce(attempt: string): void {
    if (this.#attempts.has(attempt)) this.fail("attempt-starts-once", `${attempt} started twice`);
    this.#attempts.add(attempt);
  }

  #observe(event: WorldEvent): void {
    if (event.type === "sent") {
      this.#checkLeader(event.name, event.frame);
      if (event.name.endsWith("/executor"))
        for (const task of borrowersIn(event.frame)) this.borrowers.add(task);
      if (ordersSuspension(event.frame)) this.#suspendedAtMs = this.#cluster.nowMs;
    } else if (event.type === "fault") {
      if (!HARMLESS.has(event.kind)) this.isCalm = false;
      if (event.kind === "agent-stop") this.agentStops++;
      this.mayHaveLostTasks ||=
        event.kind === "power-loss" ||
        event.kind === "agent-stop" ||
        (event.kind === "crash" && event.detail.endsWith("/executor"));
    } else if (event.type === "stepped") {
      this.mayHaveLostTasks ||= event.effects.some(
        (effect) => effect.type === "log" && effect.message === "an agent is lost",
      );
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

  checkMachine({ machine: name }: Run): void {
    const machine = this.#cluster.machines.get(name);
    if (!machine) return;
    const { running, resources } = machine;
    const used = this.#total(running);
    if (!fits(used, resources)) {
      this.fail("no-overcommit", `${name} runs ${describe(used)} on ${describe(resources)}`);
    }
    const booked: number[] = [];
    for (const { gpus, resources } of running.map((run) => run.process)) {
      for (const at of gpus) booked[at] = (booked[at] ?? 0) + Math.min(SCALE, resources.gpus ?? 0);
    }
    if (booked.some((sum) => sum > SCALE)) this.fail("no-overcommit", `${name} over-booked a GPU`);
  }

  #checkLimit({ process }: Run, { role }: TaskFacts): void {
    const limit = this.#scenario.roles.get(role)?.limit;
    if (!limit) return;
    const running = [...this.#cluster.machines.values()].flatMap((machine) => machine.running);
    const own = running.filter((run) => this.#facts.get(run)?.role === role && !run.frozen);
    const pauses = own.map(({ pausesMs }) => pausesMs?.length);
    const check = () => {
      const unpaused = own.filter(({ pausesMs }, at) => pausesMs?.length === pauses[at]);
      if ((this.#total(unpaused).cpus ?? 0) <= (limit.cpus ?? 0)) return;
      this.fail("constraints-hold", `${process.task} started beyond the limit of ${role}`);
    };
    // An order to suspend frees CPUs as it leaves, and takes two hops to another machine. The agent
    // there passes it on only after earlier launches, which wait for a write in flight and their own.
    const writeMs = this.#scenario.options.storeLatencyMs?.[1] ?? 0;
    const arrivesAtMs =
      this.#suspendedAtMs + 2 * (this.#cluster.network.latencyMs[1] + writeMs) + 1;
    if (arrivesAtMs > this.#cluster.nowMs) this.#cluster.agenda.at(arrivesAtMs, check);
    else check();
  }

  /** A suspended task holds no CPUs, even if it is then thawed to be ended. */
  #total(runs: readonly Run[]): Resources {
    return runs.reduce((sum, run) => {
      const { process, frozen, disturbedBy, exit } = run;
      const isEnding = disturbedBy !== null || exit !== null;
      const isExcused = this.#facts.get(run)?.maySuspend && (frozen || isEnding);
      return add(sum, isExcused ? { ...process.resources, cpus: 0 } : process.resources);
    }, NONE);
  }
}
