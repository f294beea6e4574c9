/**
 * An agent's executor, as the agent sees it. An agent that starts is `searching` for the executor
 * of its last run. One that was just started, or has fallen silent, calls by itself. The agent
 * pauses between two executors, so that one which cannot start is not started in a loop.
 */
import { setup } from "xstate";
import { compile, named, type StateOf, type Timed } from "./chart.ts";

export interface SupervisionContext {
  /** The next announcement, the end of the executor's silence, or the end of the pause. */
  readonly deadlineMs: number;
}

/** `stopping` comes in every step of an agent that is to stop. */
export type SupervisionEvent = Timed<"opened" | "registered" | "gone" | "stopping" | "tick">;

const ACTIONS = [
  "announce",
  "reportSilence",
  "reportDeath",
  "disconnect",
  "startPause",
  "startExecutor",
  "exit",
] as const;

const AWAY = { registered: "connected", gone: "pausing" } as const;

export const supervisionChart = compile(
  setup({
    types: {
      context: {} as SupervisionContext,
      input: {} as SupervisionContext,
      events: {} as SupervisionEvent,
    },
    guards: { isDue: ({ context, event }) => event.nowMs >= context.deadlineMs },
    actions: named(ACTIONS),
  }).createMachine({
    id: "supervision",
    context: ({ input }) => input,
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
  }),
  ACTIONS,
);

export type SupervisionState = StateOf<typeof supervisionChart>;
