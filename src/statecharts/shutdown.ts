/**
 * An agent's orderly stop. It evicts its tasks, waits a little for their outcomes to be stored,
 * and tells its executor to exit. It starts again if the executor comes back on a new session.
 */
import { defineChart, type StateOf } from "./chart.ts";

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

const EVICT = { target: "evicting", actions: "evictAll" } as const;

export const shutdownChart = defineChart({
  id: "shutdown",
  types: {} as { context: ShutdownContext; events: ShutdownEvent },
  guards: { isDue: ({ context, event }) => event.nowMs >= context.giveUpAtMs },
  actions: ["tellMaster", "evictAll", "startWait", "endWait", "dismissExecutor"],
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
});

export type ShutdownState = StateOf<typeof shutdownChart>;
