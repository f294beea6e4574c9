/** The master's claim for a demand that does not fit yet. */
import { defineChart, type StateOf, type Timed } from "./chart.ts";

export interface HoldContext {
  deadlineMs: number;
}

/** `idling`: it keeps free resources from other work, and no time limit says for how long. */
export type HoldEvent = Timed<"idling" | "tick" | "granted">;

export const holdChart = defineChart({
  id: "hold",
  types: {} as { context: HoldContext; events: HoldEvent },
  guards: { isDue: ({ context, event }) => event.nowMs >= context.deadlineMs },
  actions: ["anchor", "startPatience", "startRest"],
  initial: "gathering",
  on: { granted: ".granted" },
  states: {
    gathering: { entry: "anchor", on: { idling: "idling" } },
    idling: { entry: "startPatience", on: { tick: { guard: "isDue", target: "expired" } } },
    // It keeps its rank, and is twice as patient next time, so it outlasts any task that ends.
    expired: { entry: "startRest", on: { tick: { guard: "isDue", target: "gathering" } } },
    granted: { type: "final" },
  },
});

export type HoldState = StateOf<typeof holdChart>;
