/**
 * An executor outlives its agent, and so may have an older version or older settings. The agent
 * replaces such a one as soon as it holds nothing. It leaves the master first, so that a launch on
 * its way is void and goes back as never started, rather than reach an executor that is exiting.
 */
import { defineChart, type StateOf } from "./chart.ts";

/**
 * `old` comes whenever such an executor registers. `idle` ends each step in which it is
 * connected, and has no slot and no outcome that a framework has yet to store.
 */
export interface ReplacementEvent {
  readonly type: "old" | "idle" | "gone";
}

export const replacementChart = defineChart({
  id: "replacement",
  types: {} as { events: ReplacementEvent },
  actions: ["leaveMaster", "dismissExecutor"],
  initial: "current",
  states: {
    current: { on: { old: "outdated" } },
    outdated: { on: { idle: "dismissed", gone: "current" } },
    // One that registers again has missed the order, which ended with its session.
    dismissed: {
      entry: ["leaveMaster", "dismissExecutor"],
      on: { old: "outdated", gone: "current" },
    },
  },
});

export type ReplacementState = StateOf<typeof replacementChart>;
