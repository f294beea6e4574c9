/** A task, as its executor runs it. */
import { type ActionOf, defineChart, type StateOf, type Timed } from "./chart.ts";

export interface TaskContext {
  /** The time limit while it runs; later, the end of the time that it has to stop or to save. */
  deadlineMs: number;
  /** While it runs: when it gets the signal that its time limit is near. */
  warnAtMs: number;
  /** It was asked for a checkpoint, and exited with the code that says it has saved one. */
  hasSaved: boolean;
}

type Order = "start" | "withdraw" | "stop" | "suspend" | "resume" | "retime" | "quiesce" | "save";
type News = "exited" | "lingered" | "gone" | "ready" | "dumpFailed" | "stored";
export type TaskEvent = Timed<Order | News | "tick">;

const alive = {
  exited: "exited",
  lingered: "terminating",
  stop: { target: "terminating", actions: "recordOrder" },
} as const;
const gone = [{ guard: "hasSaved", target: "storing" }, { target: "ended" }] as const;

export const taskChart = defineChart({
  id: "task",
  types: {} as { context: TaskContext; events: TaskEvent },
  guards: {
    isDue: ({ context, event }) => event.nowMs >= context.deadlineMs,
    isWarningDue: ({ context, event }) => event.nowMs >= context.warnAtMs,
    hasSaved: ({ context }) => context.hasSaved,
  },
  actions: [
    "spawn",
    "startClock",
    "stopClock",
    "startGrace",
    "warn",
    "freeze",
    "thaw",
    "recordOrder",
    "recordTimeLimit",
    "recordPreemption",
    "askToSave",
    "stay",
    "terminate",
    "kill",
    "store",
    "report",
    "conclude",
  ],
  initial: "queued",
  states: {
    queued: {
      on: {
        start: { target: "running", actions: "spawn" },
        withdraw: "ended",
        stop: { target: "ended", actions: "recordOrder" },
      },
    },
    running: {
      entry: ["startClock", "report"],
      exit: "stopClock",
      on: {
        ...alive,
        ready: { actions: "report" },
        retime: { actions: ["stopClock", "startClock"] },
        suspend: "suspended",
        quiesce: { target: "quiesced", actions: "freeze" },
        save: "saving",
        tick: [
          { guard: "isDue", target: "terminating", actions: "recordTimeLimit" },
          { guard: "isWarningDue", actions: "warn" },
        ],
      },
    },
    // Its time limit does not run. It may have exited just before it was frozen.
    suspended: {
      entry: ["freeze", "report"],
      on: {
        ...alive,
        resume: { target: "running", actions: "thaw" },
        quiesce: "quiesced",
        save: "saving",
      },
    },
    // Frozen until the rest of its gang is too, which its framework says with `save`.
    quiesced: {
      entry: ["startGrace", "report"],
      on: {
        ...alive,
        save: "saving",
        tick: { guard: "isDue", target: "terminating", actions: "recordPreemption" },
      },
    },
    saving: {
      entry: ["startGrace", "askToSave"],
      on: {
        ...alive,
        dumpFailed: { target: "running", actions: "stay" },
        tick: { guard: "isDue", target: "killing", actions: "recordPreemption" },
      },
    },
    // The first process may be gone already, and have left others behind.
    terminating: {
      entry: ["startGrace", "terminate"],
      on: { tick: { guard: "isDue", target: "killing" }, gone },
    },
    killing: { entry: "kill", on: { gone } },
    // A stop that comes now is too late to change the outcome.
    exited: { on: { gone } },
    // Its slot is free already. The checkpoint counts only if it is stored in time.
    storing: {
      entry: "store",
      on: { stored: "ended", tick: { guard: "isDue", target: "ended" } },
    },
    ended: { type: "final", entry: "conclude" },
  },
});

export type TaskState = StateOf<typeof taskChart>;
export type TaskAction = ActionOf<typeof taskChart>;
