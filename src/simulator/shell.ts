import type { Actor, Effect, HostEffect, Input, Time } from "../actors/actor.ts";
import type { Address } from "../protocol/address.ts";
import { pack } from "../protocol/codec.ts";
import { EffectQueue } from "../runtime/shell/effect-queue.ts";
import { PHASE } from "./agenda.ts";
import type { Disk } from "./disk.ts";
import type { Surroundings } from "./events.ts";
import { OpenJournal, type Writer } from "./journal.ts";
import type { SimulatedLease } from "./lease.ts";
import { type Network, STORE } from "./network.ts";

/** Past these, an actor is taken to be stopping time: with no input, and with any. */
const MAX_IDLE_STEPS_PER_INSTANT = 1000;
const MAX_STEPS_PER_INSTANT = 100_000;

const MAX_CLOCK_ORIGIN_MS = 1_000_000_000;

export interface ShellSurroundings extends Surroundings {
  readonly network: Network;
  readonly lease: SimulatedLease;
  /** The chance that a write is a snapshot. */
  readonly snapshotChance: number;
  wallMs(name: string): number;
}

/** How to start a process, and start it again. */
export interface Program {
  readonly name: string;
  /** `instance` differs for every process ever started. */
  create(instance: string): Actor<unknown>;
  readonly disk?: Disk;
  readonly host?: {
    perform(effect: HostEffect, from: Shell): void;
    /** The process has crashed or exited. */
    onEnded?(shell: Shell): void;
  };
  /** At each instant, it steps only once all others have gone quiet. */
  readonly stepsLast?: boolean;
}

type QueuedEffect = Exclude<Effect, { type: "log" | "listen" | "store" | "open" | "close" }>;

/** One life of one process: it steps an actor, and performs its effects. */
export class Shell implements Writer {
  readonly name: string;
  readonly address: Address;
  readonly actor: Actor<unknown>;
  status: "running" | "paused" | "crashed" | "exited" = "running";

  readonly #world: ShellSurroundings;
  readonly #program: Program;
  readonly #originMs: number;
  #inbox: Input[] = [];
  #groups: readonly Address[] = [];
  #journal: OpenJournal | null = null;
  readonly #queue = new EffectQueue<QueuedEffect>((effect) => this.#perform(effect));
  #onResume: (() => void)[] = [];
  #willStep = false;
  /** On the world's clock: when the actor asked to be woken, and the earliest alarm that is set. */
  #wakeAtMs = Number.POSITIVE_INFINITY;
  #alarmMs = Number.POSITIVE_INFINITY;
  readonly #instant = { atMs: -1, steps: 0, idleSteps: 0 };

  constructor(world: ShellSurroundings, program: Program, instance: string) {
    this.#world = world;
    this.#program = program;
    this.name = program.name;
    this.actor = program.create(instance);
    this.address = this.actor.address;
    this.#originMs = world.random.int(0, MAX_CLOCK_ORIGIN_MS) - world.agenda.nowMs;
    world.network.subscribe(this, this.address);
    this.deliver({ type: "start" });
  }

  get isAlive(): boolean {
    return this.status === "running" || this.status === "paused";
  }

  /** On its own clocks. */
  get time(): Time {
    const nowMs = this.#originMs + this.#world.agenda.nowMs;
    return { nowMs, wallMs: this.#world.wallMs(this.name) };
  }

  deliver(input: Input): void {
    if (!this.isAlive) return;
    this.#inbox.push(input);
    this.wake();
  }

  /** Steps the actor at this instant, with or without an input. */
  wake(): void {
    if (this.#willStep) return;
    this.#willStep = true;
    const { agenda } = this.#world;
    const step = (): void => {
      if (this.status === "running") this.#step();
      else if (this.status === "paused") this.#onResume.push(() => this.#wakeAgain());
    };
    agenda.at(agenda.nowMs, step, this.#program.stepsLast ? PHASE.stepLast : PHASE.step);
  }

  pause(): void {
    if (this.status === "running") this.status = "paused";
  }

  resume(): void {
    if (this.status !== "paused") return;
    this.status = "running";
    for (const action of this.#onResume.splice(0)) this.after(0, action);
  }

  end(status: "crashed" | "exited"): void {
    if (!this.isAlive) return;
    this.status = status;
    this.#closeJournal();
    this.#listen([]);
    this.#world.network.unsubscribe(this, this.address);
    this.#program.host?.onEnded?.(this);
  }

  after(delayMs: number, action: () => void): void {
    this.#world.agenda.after(delayMs, () => {
      if (this.status === "running") action();
      else if (this.status === "paused") this.#onResume.push(action);
    });
  }

  hasUnread(type: Input["type"]): boolean {
    return this.#inbox.some((input) => input.type === type);
  }

  reaches(disk: Disk): boolean {
    return !disk.shared || this.#world.network.reaches(this.name, STORE);
  }

  snapshot(): Uint8Array | null {
    if (!this.#world.random.chance(this.#world.snapshotChance)) return null;
    return pack(this.actor.snapshot(this.actor.state));
  }

  onStored(records: number): void {
    this.#queue.stored(records);
  }

  onFenced(term: number): void {
    this.#closeJournal();
    // Ahead of the rest, so that the actor stores nothing more in answer to them.
    this.#inbox.unshift({ type: "fenced", term });
    this.wake();
  }

  #wakeAgain(): void {
    this.#willStep = false;
    this.wake();
  }

  #step(): void {
    const { actor, name } = this;
    const inputs = this.#inbox;
    this.#inbox = [];
    this.#willStep = false;
    this.#countStep(inputs.length === 0);
    if (inputs.some(({ type }) => type === "stalled")) this.#queue.revoke();
    let effects: readonly Effect[] = [];
    try {
      effects = actor.step(actor.state, inputs, this.time);
    } catch (cause) {
      throw new Error(`${name} threw: ${cause instanceof Error ? cause.message : cause}`, {
        cause,
      });
    } finally {
      this.#world.emit({ type: "stepped", name, inputs, effects });
    }
    for (const effect of effects) if (this.isAlive) this.#accept(effect);
    if (!this.isAlive) return;
    this.#journal?.onStepped();
    this.#wakeAtMs = Math.ceil(actor.wakeAtMs(actor.state)) - this.#originMs;
    if (Number.isNaN(this.#wakeAtMs)) throw new Error(`${name} asked to be woken at NaN`);
    this.#setAlarm();
  }

  #countStep(isIdle: boolean): void {
    const instant = this.#instant;
    if (instant.atMs !== this.#world.agenda.nowMs) {
      instant.atMs = this.#world.agenda.nowMs;
      instant.steps = instant.idleSteps = 0;
    }
    instant.idleSteps = isIdle ? instant.idleSteps + 1 : 0;
    if (instant.idleSteps > MAX_IDLE_STEPS_PER_INSTANT) {
      throw new Error(`${this.name} keeps asking to be woken at or before the present`);
    }
    if (++instant.steps > MAX_STEPS_PER_INSTANT) {
      throw new Error(`${this.name} stepped ${MAX_STEPS_PER_INSTANT} times with no time passing`);
    }
  }

  /** Most steps put the deadline off, so an early alarm is left to ring and is then set again. */
  #setAlarm(): void {
    const atMs = this.#wakeAtMs;
    if (atMs <= this.#world.agenda.nowMs) {
      this.wake();
    } else if (atMs < this.#alarmMs) {
      this.#alarmMs = atMs;
      this.#world.agenda.at(atMs, () => {
        if (this.#alarmMs !== atMs || !this.isAlive) return;
        this.#alarmMs = Number.POSITIVE_INFINITY;
        this.#setAlarm();
      });
    }
  }

  #accept(effect: Effect): void {
    const journal = this.#journal;
    switch (effect.type) {
      case "log":
        break;
      case "listen":
        this.#listen(effect.groups);
        break;
      case "close":
        this.#closeJournal();
        break;
      case "open":
        this.#openJournal(effect.term);
        break;
      case "store":
        if (!journal) throw new Error(`${this.name} stored a record with no journal open`);
        journal.add(effect.record);
        this.#queue.wrote();
        break;
      default:
        if (effect.type === "send" && effect.urgent) this.#perform(effect);
        else this.#queue.push(effect);
    }
  }

  #perform(effect: QueuedEffect): void {
    if (!this.isAlive) return;
    const { network, lease } = this.#world;
    if (effect.type === "send") {
      network.publish(this, effect.to, effect.frame, effect.from);
    } else if (effect.type === "readLease" || effect.type === "claimLease") {
      lease.call(effect, network.reaches(this.name, STORE), (input) => this.deliver(input));
    } else if (effect.type === "exit") {
      this.#world.emit({ type: "exited", name: this.name, error: effect.error });
      this.end("exited");
    } else if (this.#program.host) {
      this.#program.host.perform(effect, this);
    } else {
      throw new Error(`${this.name} asked for ${effect.type}, but has no host`);
    }
  }

  #listen(groups: readonly Address[]): void {
    const { network } = this.#world;
    for (const group of this.#groups) if (group !== this.address) network.unsubscribe(this, group);
    for (const group of groups) network.subscribe(this, group);
    this.#groups = [...groups];
  }

  #openJournal(term: number): void {
    const { disk } = this.#program;
    if (!disk) throw new Error(`${this.name} opened a journal, but has none`);
    this.#closeJournal();
    this.#journal = new OpenJournal(this.#world, disk, term, this);
  }

  #closeJournal(): void {
    this.#journal?.close();
    this.#journal = null;
    this.#queue.clear();
  }
}
