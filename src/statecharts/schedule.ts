/** A schedule, which submits a job whenever one of its times has come. */
import type { Overlap } from "../protocol/schedules.ts";
import { defineChart } from "./chart.ts";

/** With `queue`, how many of a schedule's jobs may be unended. */
const MAX_QUEUED_RUNS = 100;

export type ScheduleEvent =
  /** `unended` counts the jobs that it has submitted before. */
  | { readonly type: "due"; readonly overlap: Overlap; readonly unended: number }
  | { readonly type: "clockWentBack" | "hold" | "release" };

export const scheduleChart = defineChart({
  id: "schedule",
  types: {} as { events: ScheduleEvent },
  guards: {
    mayRun: ({ event }) =>
      event.type === "due" && (event.unended === 0 || event.overlap === "allow"),
    mayQueue: ({ event }) =>
      event.type === "due" && event.overlap === "queue" && event.unended < MAX_QUEUED_RUNS,
  },
  actions: ["submit", "submitBehind", "skip", "spendTime", "forgoMissed", "plan"],
  initial: "active",
  states: {
    active: {
      on: {
        due: [
          { guard: "mayRun", actions: ["submit", "spendTime", "plan"] },
          { guard: "mayQueue", actions: ["submitBehind", "spendTime", "plan"] },
          { actions: ["skip", "spendTime", "plan"] },
        ],
        clockWentBack: { actions: "plan" },
        hold: "onHold",
      },
    },
    // What it seems to have missed may have run, in the time that a restore has forgotten.
    onHold: { on: { release: { target: "active", actions: ["forgoMissed", "plan"] } } },
  },
});
