/** One task's part of a step, as its executor keeps it. */
import { type ActionOf, defineChart, type Timed } from "./chart.ts";

export interface StepContext {
  /** When its client will have been silent for too long; later, the end of its time to stop. */
  deadlineMs: number;
  /** Its client has closed it, or has fallen silent, so nobody will read its output. */
  isAbandoned: boolean;
}

type Order = "claim" | "start" | "signal" | "stop" | "close";
export type StepChartEvent = Timed<Order | "grant" | "exited" | "taskGone" | "tick">;

const silence = { guard: "isDue", target: "closed" } as const;
const unstarted = { stop: "closed", close: "closed", taskGone: "closed", tick: silence } as const;
const alive = {
  exited: [{ guard: "isAbandoned", target: "closed" }, { target: "ended" }],
  close: { target: "killing", actions: "abandon" },
  // It may have been waiting for the task's container.
  taskGone: "killing",
} as const;

export const stepChart = defineChart({
  id: "step",
  types: {} as { context: StepContext; events: StepChartEvent },
  guards: {
    isDue: ({ context, event }) => event.nowMs >= context.deadlineMs,
    isAbandoned: ({ context }) => context.isAbandoned,
  },
  actions: ["spawn", "pass", "abandon", "terminate", "kill", "awaitReader", "forget"],
  initial: "new",
  states: {
    // A close can overtake its start, which must then find the step closed.
    new: { on: { claim: "waiting", start: "running", stop: "closed", close: "closed" } },
    // For its siblings to leave it room.
    waiting: { on: { ...unstarted, grant: "granted" } },
    // It holds its shares until it is closed, as its parts in other tasks may run for longer.
    granted: { on: { ...unstarted, start: "running" } },
    // Its processes are its task's: they are frozen, stopped and measured with the rest.
    running: {
      entry: "spawn",
      on: {
        ...alive,
        signal: { actions: "pass" },
        stop: "terminating",
        tick: { guard: "isDue", target: "terminating", actions: "abandon" },
      },
    },
    terminating: {
      entry: "terminate",
      on: { ...alive, signal: { actions: "pass" }, tick: { guard: "isDue", target: "killing" } },
    },
    killing: { entry: "kill", on: { exited: alive.exited, close: { actions: "abandon" } } },
    ended: {
      entry: "awaitReader",
      on: { close: "closed", taskGone: { actions: "awaitReader" }, tick: silence },
    },
    closed: { type: "final", entry: "forget" },
  },
});

export type StepAction = ActionOf<typeof stepChart>;
