/**
 * A scheduler, from its start to its exit. Once promoted, it opens its journal, if it has one, and
 * reads it a slice at a time. It is `stalled` while the journal has no room. It is `deposed` by the
 * master, or `fenced` when a successor opens the journal.
 */
import { type ActionOf, defineChart, type StateOf } from "./chart.ts";

export interface SchedulerContext {
  readonly hasJournal: boolean;
  /** When it stops waiting for the master to confirm that it has left. */
  readonly giveUpAtMs: number;
}

export type SchedulerChartEvent =
  | { readonly type: "promoted" | "connected" | "deposed" | "request" }
  | { readonly type: "opened" | "read" | "stalled" | "unstalled" | "fenced" }
  | { readonly type: "resign" | "teardown" | "exit" }
  | { readonly type: "tick"; readonly nowMs: number; readonly hasSession: boolean };

const IN_A_TERM = {
  deposed: { target: "standby", actions: ["forget", "closeJournal"] },
  fenced: { target: "standby", actions: ["forget", "registerAgain"] },
  resign: "resigning",
  teardown: "tearingDown",
} as const;
const OPENED = { target: "reading", actions: "startReading" } as const;

export const schedulerChart = defineChart({
  id: "scheduler",
  types: {} as { context: SchedulerContext; events: SchedulerChartEvent },
  guards: {
    hasJournal: ({ context }) => context.hasJournal,
    isDue: ({ context, event }) => event.type === "tick" && event.nowMs >= context.giveUpAtMs,
    hasNoSession: ({ event }) => event.type === "tick" && !event.hasSession,
  },
  actions: [
    "openJournal",
    "startReading",
    "activate",
    "forget",
    "closeJournal",
    "registerAgain",
    "reportStall",
    "undoUnstored",
    "endStall",
    "hold",
    "refuse",
    "serve",
    "sayResign",
    "sayTeardown",
  ],
  initial: "standby",
  on: { exit: ".stopped" },
  states: {
    standby: {
      on: {
        promoted: [
          { guard: "hasJournal", target: "opening", actions: "openJournal" },
          { target: "active", actions: "activate" },
        ],
        resign: "resigning",
        // Only the active scheduler may end the framework.
        teardown: "resigning",
      },
    },
    opening: {
      on: {
        ...IN_A_TERM,
        opened: OPENED,
        stalled: "openingStalled",
        request: { actions: "hold" },
      },
    },
    openingStalled: {
      entry: "reportStall",
      exit: "endStall",
      on: { ...IN_A_TERM, opened: OPENED, unstalled: "opening", request: { actions: "refuse" } },
    },
    reading: {
      on: {
        ...IN_A_TERM,
        read: { target: "active", actions: "activate" },
        request: { actions: "hold" },
      },
    },
    active: { on: { ...IN_A_TERM, stalled: "stalled", request: { actions: "serve" } } },
    stalled: {
      entry: ["reportStall", "undoUnstored"],
      exit: "endStall",
      on: {
        ...IN_A_TERM,
        stalled: { actions: "undoUnstored" },
        unstalled: "active",
        request: { actions: "serve" },
      },
    },
    // The master confirms by ending the session.
    resigning: {
      entry: "sayResign",
      on: {
        tick: [
          { guard: "isDue", target: "stopped" },
          { guard: "hasNoSession", target: "stopped" },
        ],
      },
    },
    // The master confirms by saying `removed`, on which the scheduler exits.
    tearingDown: {
      entry: "sayTeardown",
      on: {
        connected: { actions: "sayTeardown" },
        deposed: { target: "standby", actions: ["forget", "closeJournal"] },
        tick: { guard: "isDue", target: "stopped" },
      },
    },
    stopped: { type: "final" },
  },
});

export type SchedulerState = StateOf<typeof schedulerChart>;
export type SchedulerAction = ActionOf<typeof schedulerChart>;
