/** A framework, as the master sees it: one active scheduler at a time, and any standbys. */
import { type ActionOf, defineChart, type StateOf, type Timed } from "./chart.ts";

export interface FrameworkContext {
  /** When the active scheduler's silence lets a standby replace it. Infinity with no standby. */
  replaceAtMs: number;
  /** When it counts as gone, and when the failover timeout ends after that. */
  silentAtMs: number;
  expiresAtMs: number;
}

/** `return`: the active scheduler registers again. `takeOver`: another asks for its place. */
export type FrameworkEvent = Timed<"return" | "takeOver" | "resign" | "tick" | "teardown">;

const promote = { target: "active", actions: "promote", reenter: true } as const;
const anyTime = {
  return: { target: "active", reenter: true },
  takeOver: promote,
  teardown: "removed",
} as const;

export const frameworkChart = defineChart({
  id: "framework",
  types: {} as { context: FrameworkContext; events: FrameworkEvent },
  guards: {
    isReplaceable: ({ context, event }) => event.nowMs >= context.replaceAtMs,
    isSilent: ({ context, event }) => event.nowMs >= context.silentAtMs,
    hasExpired: ({ context, event }) => event.nowMs >= context.expiresAtMs,
  },
  actions: ["promote", "activate", "deactivate", "killTasks"],
  initial: "disconnected",
  states: {
    // Its tasks keep running.
    disconnected: {
      on: {
        ...anyTime,
        tick: [
          { guard: "isReplaceable", ...promote },
          { guard: "hasExpired", target: "removed" },
        ],
      },
    },
    active: {
      entry: "activate",
      exit: "deactivate",
      on: {
        ...anyTime,
        resign: "disconnected",
        tick: [
          { guard: "isReplaceable", ...promote },
          { guard: "isSilent", target: "disconnected" },
        ],
      },
    },
    removed: { type: "final", entry: "killTasks" },
  },
});

export type FrameworkState = StateOf<typeof frameworkChart>;
export type FrameworkAction = ActionOf<typeof frameworkChart>;
