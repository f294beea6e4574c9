/** A state of the whole cluster: a few dozen ids. */
import type { Effect, Input, LeaseState } from "../../src/actors/actor.ts";
import type { Address } from "../../src/protocol/address.ts";
import type { Resources } from "../../src/protocol/resources.ts";
import type { Update } from "../../src/protocol/slot.ts";
import type { StepRef } from "../../src/protocol/steps.ts";
import type { Part } from "./graph.ts";
import type { Life } from "./lives.ts";
import type { Fault } from "./scenario.ts";

/** What a shell keeps for its actor. */
export interface Shell {
  /** Of its processes so far. */
  readonly starts: number;
  readonly groups: readonly Address[];
  /** The journal: closed, being opened, or open. */
  readonly journal: { readonly term: number; readonly isOpen: boolean } | null;
  /** Those not yet durable, oldest first, each with the effects that wait for it. */
  readonly writes: readonly Write[];
  /** The disk has no room for them. */
  readonly isStalled?: true;
  /** See `cutOff`, `separate` and `holdBack` in events.ts. */
  readonly isCutOff?: true;
  readonly outOfReach?: readonly number[];
  readonly tap?: { readonly to: number; readonly type: string; readonly isCopy: boolean };
}

export interface Write {
  readonly records: readonly Part<Effect>[];
  readonly held: readonly Part<Effect>[];
}

export interface Disk {
  readonly term: number;
  readonly writer: Address | null;
  readonly snapshot: Part<unknown> | null;
  /** Those since the snapshot. */
  readonly records: readonly Part<Effect>[];
}

export function recordsOf(stores: readonly Part<Effect>[]): unknown[] {
  return stores.map(({ value }) => (value as Extract<Effect, { type: "store" }>).record);
}

/** Inputs on their way. Those of one lane arrive in order, and a late one has a lane to itself. */
export interface Letter {
  readonly id: number;
  readonly to: number;
  readonly lane: number;
  readonly isLate: boolean;
  readonly inputs: Part<readonly Input[]>;
}

/** The host of one agent. */
export interface Machine {
  readonly generation: number | null;
  readonly isWatched: boolean;
  /** Nothing can start on it. */
  readonly isBroken?: true;
}

/** A start of a task, as its host saw it. */
export interface Run {
  readonly framework: string;
  readonly task: string;
  readonly slot: string;
  readonly machine: number;
  readonly generation: number;
  readonly resources: Resources;
  readonly command: readonly string[];
  /** The same for every attempt of one task. */
  readonly of: string;
  /** Of a step, which runs inside another. */
  readonly step?: StepRef;
  readonly isGang: boolean;
  /** Of a gang: its job and attempt, and the task whose checkpoint it goes on from. */
  readonly gang?: string;
  readonly from?: string;
  /** It ends only by a signal. */
  readonly isEndless: boolean;
  readonly state: "running" | "frozen" | "ended";
  readonly signal?: "SIGTERM" | "SIGKILL" | "SIGUSR1";
  /** It has had its user's signal, of which a scenario sends one. */
  readonly isSignalled?: boolean;
  readonly exitCode?: number;
}

export type Budget = Readonly<Record<Fault | "total" | "waits", number>>;

export interface World {
  /** By service. Null while no process has it. */
  lives: (Life | null)[];
  shells: Part<Shell>[];
  disks: Part<Disk>[];
  machines: Part<Machine>[];
  /** In order of lane. */
  letters: Letter[];
  lease: Part<LeaseState>;
  /** How many requests were answered, and whether the next has been sent. */
  answered: number;
  isAsking: boolean;
  /** How many were refused, as a disk was full. */
  refused: number;
  budget: Part<Budget>;
  /** The past, as far as the invariants need it. Attempts are named by `keyOf`. */
  runs: Part<Readonly<Record<string, Run>>>;
  outcomes: Part<Readonly<Record<string, Omit<Update, "task">>>>;
  leaders: Part<Readonly<Record<number, Address>>>;
}

export function copyOf(world: World): World {
  return {
    ...world,
    lives: world.lives.slice(),
    shells: world.shells.slice(),
    disks: world.disks.slice(),
    machines: world.machines.slice(),
    letters: world.letters.slice(),
  };
}

const scratch = Buffer.alloc(4096);

/** Equal for equal worlds. Three bytes hold any id, as a Map has at most 2^24 entries. */
export function keyOfWorld(world: World): string {
  let at = 0;
  const put = (id: number): void => {
    scratch[at++] = id;
    scratch[at++] = id >> 8;
    scratch[at++] = id >> 16;
  };
  for (const life of world.lives) put(life === null ? -1 : life.id);
  for (const { id } of world.shells) put(id);
  for (const { id } of world.disks) put(id);
  for (const { id } of world.machines) put(id);
  put(world.lease.id);
  put(2 * world.answered + (world.isAsking ? 1 : 0));
  put(world.refused);
  put(world.budget.id);
  put(world.runs.id);
  put(world.outcomes.id);
  put(world.leaders.id);
  for (const { id } of world.letters) put(id);
  return scratch.toString("latin1", 0, at);
}
