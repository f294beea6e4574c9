/** An offer, as the master keeps it. */
import { defineChart, type StateOf, type Timed } from "./chart.ts";

export interface OfferContext {
  readonly expiresAtMs: number;
}

export type OfferEvent = Timed<"accept" | "decline" | "rescind" | "tick">;

export const offerChart = defineChart({
  id: "offer",
  types: {} as { context: OfferContext; events: OfferEvent },
  guards: { isDue: ({ context, event }) => event.nowMs >= context.expiresAtMs },
  actions: ["release", "tellRescinded", "passOver"],
  initial: "outstanding",
  states: {
    outstanding: {
      exit: "release",
      on: {
        accept: "accepted",
        decline: "declined",
        rescind: "rescinded",
        // Or a framework that never answers would be offered the same again at once.
        tick: { guard: "isDue", target: "rescinded", actions: "passOver" },
      },
    },
    accepted: { type: "final" },
    declined: { type: "final" },
    rescinded: { type: "final", entry: "tellRescinded" },
  },
});

export type OfferState = StateOf<typeof offerChart>;
