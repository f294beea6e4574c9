/**
 * An agent's executor, as the agent sees it. An agent that starts is `searching` for the executor
 * of its last run. One that was just started, or has fallen silent, calls by itself. The agent
 * pauses between two executors, so that one which cannot start is not started in a loop.
 */
import { defineChart, type StateOf, type Timed } from "./chart.ts";

export interface SupervisionContext {
  /** The next announcement, the end of the executor's silence, or the end of the pause. */
  readonly deadlineMs: number;
}

/** `stopping` comes in every step of an agent that is to stop. */
export type SupervisionEvent = Timed<"opened" | "registered" | "gone" | "stopping" | "tick">;

const AWAY = { registered: "connected", gone: "pausing" } as const;

export const supervisionChart = defineChart({
  id: "supervision",
  types: {} as { context: SupervisionContext; events: SupervisionEvent },
  guards: { isDue: ({ context, event }) => event.nowMs >= context.deadlineMs },
  actions: [
    "announce",
    "reportSilence",
    "reportDeath",
    "disconnect",
    "startPause",
    "startExecutor",
    "exit",
  ],
  initial: "opening",
  states: {
    opening: { on: { opened: "searching" } },
    searching: { on: { ...AWAY, tick: { guard: "isDue", actions: "announce" } } },
    waiting: { on: AWAY },
    connected: {
      exit: "disconnect",
      on: {
        tick: { guard: "isDue", target: "waiting", actions: "reportSilence" },
        gone: { target: "pausing", actions: "reportDeath" },
      },
    },
    pausing: {
      entry: "startPause",
      on: {
        tick: { guard: "isDue", target: "waiting", actions: "startExecutor" },
        stopping: "ended",
      },
    },
    ended: { type: "final", entry: "exit" },
  },
});

export type SupervisionState = StateOf<typeof supervisionChart>;
