/**
 * An update, a rollback or a restart of an application. It replaces one instance at a time, and
 * puts each successor on trial. A later update or rollback takes its place, whatever its state.
 */
import { defineChart, type StateOf } from "./chart.ts";

export interface RolloutEvent {
  readonly type: /** An instance has failed its trial, and there is a version to go back to; or there is none. */
    | "reject"
    | "fail"
    /** Every instance that was on trial has passed it. */
    | "recover"
    /** So, and none is left to replace. */
    | "finish"
    | "cancel";
}

export const rolloutChart = defineChart({
  id: "rollout",
  types: {} as { events: RolloutEvent },
  actions: ["revert", "keepVersion", "halt", "end"],
  initial: "rolling",
  states: {
    rolling: {
      on: {
        finish: { target: "done", actions: "keepVersion" },
        reject: { target: "rollingBack", actions: "revert" },
        fail: { target: "failed", actions: "halt" },
        cancel: "cancelled",
      },
    },
    rollingBack: { on: { finish: "rolledBack", fail: "stuck", cancel: "cancelled" } },
    // The old version fails too. It goes on by itself once that instance has been stable.
    stuck: { on: { recover: "rollingBack", finish: "rolledBack", cancel: "cancelled" } },
    done: { type: "final", entry: "end" },
    // It replaces no more, and leaves the instances as they are.
    failed: { type: "final", entry: "end" },
    rolledBack: { type: "final", entry: "end" },
    cancelled: { type: "final", entry: "end" },
  },
});

export type RolloutState = StateOf<typeof rolloutChart>;
