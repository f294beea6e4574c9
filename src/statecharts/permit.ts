/**
 * An executor's permit to run tasks that may be replaced. The leader renews it or, while there is
 * none, a majority of the voters do. Only a leader can end a freeze, as only it knows whether the
 * tasks were replaced. An executor is `unguarded` until it has reached its voters.
 */
import { defineChart, type StateOf, type Timed } from "./chart.ts";

export interface PermitContext {
  /** When to ask the voters next, and when the permit runs out. */
  readonly pollAtMs: number;
  readonly expiresAtMs: number;
}

export type PermitEvent = Timed<"reachedVoters" | "noVoters" | "permit" | "majority" | "tick">;

const expiry = { guard: "hasExpired", target: "frozen" } as const;

export const permitChart = defineChart({
  id: "permit",
  types: {} as { context: PermitContext; events: PermitEvent },
  guards: {
    hasExpired: ({ context, event }) => event.nowMs >= context.expiresAtMs,
    isValid: ({ context, event }) => event.nowMs < context.expiresAtMs,
    isPollDue: ({ context, event }) => event.nowMs >= context.pollAtMs,
  },
  actions: ["poll", "renew", "freeze", "thaw"],
  initial: "unguarded",
  states: {
    unguarded: { on: { reachedVoters: "permitted" } },
    permitted: {
      on: { tick: [expiry, { guard: "isPollDue", target: "polling" }], noVoters: "unguarded" },
    },
    polling: {
      entry: "poll",
      on: {
        tick: [expiry, { guard: "isPollDue", actions: "poll" }],
        majority: { target: "permitted", actions: "renew" },
        permit: "permitted",
        noVoters: "unguarded",
      },
    },
    frozen: {
      entry: "freeze",
      exit: "thaw",
      on: { permit: { guard: "isValid", target: "permitted" }, noVoters: "unguarded" },
    },
  },
});

export type PermitState = StateOf<typeof permitChart>;
