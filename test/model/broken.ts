/** Actors with one bug each. They wrap the real ones, and tamper with their state, inputs or effects. */
import type { Actor, Effect, Input } from "../../src/actors/actor.ts";
import { REAL_ACTORS } from "../../src/simulator/cluster.ts";
import type { Bounds, Invariant, Scenario } from "./scenario.ts";

export interface Tampering {
  before?(state): void;
  input?(input: Input, state): Input;
  effect?(effect: Effect): Effect;
  /** Changes the copy of its state from which a snapshot is taken. */
  beforeSnapshot?(state): void;
}

export function tampered(
  real: Actor<unknown>,
  { before, input, effect, beforeSnapshot }: Tampering,
): Actor<unknown> {
  return {
    ...real,
    step(state, inputs, time) {
      before?.(state);
      const effects = real.step(
        state,
        input ? inputs.map((one) => input(one, state)) : inputs,
        time,
      );
      return effect ? effects.map(effect) : effects;
    },
    snapshot(state) {
      beforeSnapshot?.(state);
      return real.snapshot(state);
    },
  };
}

/** For a scenario's `actors`. */
export function broken(kind: keyof typeof REAL_ACTORS, tampering: Tampering) {
  return { [kind]: (config) => tampered(REAL_ACTORS[kind](config), tampering) };
}

/** Replaces each message of that type that reaches the actor. */
export function rewriting(type: string, rewrite: (message) => unknown): Tampering {
  return {
    input(input) {
      if (input.type !== "frame" || input.frame.type !== "data") return input;
      const messages = input.frame.messages.map((one) => (one.type === type ? rewrite(one) : one));
      return { ...input, frame: { ...input.frame, messages } };
    },
  };
}

/** It logs and drops a message that it cannot read. */
export function ignoring(type: string): Tampering {
  return rewriting(type, () => ({ type: "unreadable" }));
}

export function neverStoring(type: string): Tampering {
  const nothing = { type: "log", level: "debug", message: "" } as const;
  return { effect: (one) => (one.type === "store" && one.record.type === type ? nothing : one) };
}

/** Changes the records that a scheduler stores in each step. */
export function withRecords(change: (records) => unknown[]): Tampering {
  return {
    effect: (one) =>
      one.type === "store"
        ? { ...one, record: { ...one.record, records: change(one.record.records) } }
        : one,
  };
}

export const sendsBeforeStoring: Tampering = {
  effect: (effect) => (effect.type === "send" ? { ...effect, urgent: true } : effect),
};

export interface Bug {
  readonly name: string;
  readonly scenario: Scenario;
  readonly change: Partial<Scenario>;
  /** By default, those of the scenario. */
  readonly bounds?: Bounds;
  readonly breaks: Invariant;
  /** What the trace must say, so that it is this bug that was found. */
  readonly says: RegExp;
}
