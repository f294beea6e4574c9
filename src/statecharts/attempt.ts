/** A task, as its framework knows it: one outcome, however often and late the news comes. */
import type { LiveState } from "../protocol/slot.ts";
import { defineChart, type StateOf, type Timed } from "./chart.ts";

type AttemptEvent = Timed<LiveState | "unready" | "unreachable" | "ended">;

export const attemptChart = defineChart({
  id: "attempt",
  types: {} as { events: AttemptEvent },
  actions: ["notify", "forget"],
  initial: "launching",
  // Any news may be missed, so any may follow any other. A state ignores its own, repeated.
  on: {
    running: ".running",
    ready: ".ready",
    unready: ".unready",
    suspended: ".suspended",
    quiesced: ".quiesced",
    unreachable: ".unreachable",
    ended: ".ended",
  },
  states: {
    launching: {},
    running: { entry: "notify", on: { running: {} } },
    ready: { entry: "notify", on: { ready: {} } },
    unready: { entry: "notify", on: { unready: {} } },
    suspended: { entry: "notify", on: { suspended: {} } },
    quiesced: { entry: "notify", on: { quiesced: {} } },
    unreachable: {},
    ended: { type: "final", entry: ["forget", "notify"] },
  },
});

export type AttemptState = StateOf<typeof attemptChart>;
