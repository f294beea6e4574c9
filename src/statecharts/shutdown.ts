/**
 * An agent's orderly stop. It evicts its tasks, waits a little for their outcomes to be stored,
 * and tells its executor to exit. It starts again if the executor comes back on a new session.
 */
import { setup } from "xstate";
import { compile, named, type StateOf } from "./chart.ts";

export interface ShutdownContext {
  readonly giveUpAtMs: number;
}

/**
 * Each step ends with `busy`, or with `empty` if the executor is connected and has no slot. Then
 * comes `settled` if no master is left to wait for, and `tick` otherwise.
 */
export interface ShutdownEvent {
  readonly type: "stop" | "registered" | "busy" | "empty" | "settled" | "tick";
  readonly nowMs: number;
}

const ACTIONS = ["tellMaster", "evictAll", "startWait", "endWait", "dismissExecutor"] as const;

const EVICT = { target: "evicting", actions: "evictAll" } as const;

export const shutdownChart = compile(
  setup({
    types: {
      context: {} as ShutdownContext,
      input: {} as ShutdownContext,
      events: {} as ShutdownEvent,
    },
    guards: { isDue: ({ context, event }) => event.nowMs >= context.giveUpAtMs },
    actions: named(ACTIONS),
  }).createMachine({
    id: "shutdown",
    context: ({ input }) => input,
    initial: "serving",
    states: {
      serving: { on: { stop: { target: "evicting", actions: ["tellMaster", "evictAll"] } } },
      evicting: { on: { registered: EVICT, empty: "settling" } },
      settling: {
        entry: "startWait",
        exit: "endWait",
        on: {
          registered: EVICT,
          busy: "evicting",
          settled: "dismissed",
          tick: { guard: "isDue", target: "dismissed" },
        },
      },
      dismissed: { entry: "dismissExecutor", on: { registered: EVICT } },
    },
  }),
  ACTIONS,
);

export type ShutdownState = StateOf<typeof shutdownChart>;
