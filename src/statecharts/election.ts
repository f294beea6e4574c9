/** One master's part in the election. Only compare-and-set decides it; clocks just start it. */
import { type ActionOf, defineChart, type StateOf, type Timed } from "./chart.ts";

export interface ElectionContext {
  /** When a follower runs for election, or a leader announces itself again. */
  deadlineMs: number;
}

/**
 * From the lease: `vacant`, `won`, `taken`, or `unknown` when the store did not answer. From other
 * processes: `announce`, of the newest epoch known; `superseded`, word of one newer than that.
 */
export type ElectionEvent = Timed<
  "vacant" | "won" | "taken" | "unknown" | "announce" | "superseded" | "opened" | "tick"
>;

// A leader stands down only for a newer epoch: a slow store is no reason.
const inOffice = {
  tick: { guard: "isDue", actions: "announce" },
  superseded: { target: "following", actions: "standDown" },
} as const;

export const electionChart = defineChart({
  id: "election",
  types: {} as { context: ElectionContext; events: ElectionEvent },
  guards: { isDue: ({ context, event }) => event.nowMs >= context.deadlineMs },
  actions: ["readLease", "claim", "wait", "openRegistry", "announce", "lead", "standDown"],
  initial: "reading",
  states: {
    reading: {
      entry: "readLease",
      on: { vacant: "claiming", taken: "following", unknown: "following" },
    },
    following: {
      entry: "wait",
      on: {
        announce: { actions: "wait" },
        superseded: { actions: "wait" },
        tick: { guard: "isDue", target: "claiming" },
      },
    },
    claiming: {
      entry: "claim",
      on: {
        won: "opening",
        vacant: { actions: "claim" },
        taken: "following",
        unknown: "following",
      },
    },
    opening: { entry: ["openRegistry", "announce"], on: { ...inOffice, opened: "leading" } },
    leading: { entry: "lead", on: inOffice },
  },
});

export type ElectionState = StateOf<typeof electionChart>;
export type ElectionAction = ActionOf<typeof electionChart>;
