/** A task, as its executor runs it. */
import { setup } from "xstate";
import { compile, named, type StateOf, type Timed } from "./chart.ts";

export interface TaskContext {
  /** The time limit while it runs, and the end of the grace period once it is told to stop. */
  deadlineMs: number;
}

export type TaskEvent = Timed<
  | "start"
  | "withdraw"
  | "stop"
  | "suspend"
  | "resume"
  | "retime"
  | "tick"
  | "exited"
  | "lingered"
  | "gone"
>;

const ACTIONS = [
  "spawn",
  "startClock",
  "stopClock",
  "freeze",
  "thaw",
  "blameOrder",
  "blameTimeLimit",
  "terminate",
  "kill",
  "report",
  "conclude",
] as const;
export type TaskAction = (typeof ACTIONS)[number];

const stop = { target: "terminating", actions: "blameOrder" } as const;
const ending = { exited: "exited", lingered: "terminating" } as const;

export const taskChart = compile(
  setup({
    types: { context: {} as TaskContext, input: {} as TaskContext, events: {} as TaskEvent },
    guards: { isDue: ({ context, event }) => event.nowMs >= context.deadlineMs },
    actions: named(ACTIONS),
  }).createMachine({
    id: "task",
    context: ({ input }) => input,
    initial: "queued",
    states: {
      queued: {
        on: {
          start: { target: "running", actions: "spawn" },
          withdraw: "ended",
          stop: { target: "ended", actions: "blameOrder" },
        },
      },
      running: {
        entry: ["startClock", "report"],
        exit: "stopClock",
        on: {
          ...ending,
          stop,
          suspend: "suspended",
          retime: { actions: ["stopClock", "startClock"] },
          tick: { guard: "isDue", target: "terminating", actions: "blameTimeLimit" },
        },
      },
      // Its time limit does not run. It may have exited just before it was frozen.
      suspended: {
        entry: ["freeze", "report"],
        on: { ...ending, stop, resume: { target: "running", actions: "thaw" } },
      },
      // The first process may be gone already, and have left others behind.
      terminating: {
        entry: "terminate",
        on: { tick: { guard: "isDue", target: "killing" }, gone: "ended" },
      },
      killing: { entry: "kill", on: { gone: "ended" } },
      // A stop that comes now is too late to change the outcome.
      exited: { on: { gone: "ended" } },
      ended: { type: "final", entry: "conclude" },
    },
  }),
  ACTIONS,
);

export type TaskState = StateOf<typeof taskChart>;
