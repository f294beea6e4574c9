/** An offer, as the master keeps it. */
import { setup } from "xstate";
import { compile, named, type StateOf, type Timed } from "./chart.ts";

export interface OfferContext {
  readonly expiresAtMs: number;
}

export type OfferEvent = Timed<"accept" | "decline" | "rescind" | "tick">;

const ACTIONS = ["release", "tellRescinded", "passOver"] as const;

export const offerChart = compile(
  setup({
    types: { context: {} as OfferContext, input: {} as OfferContext, events: {} as OfferEvent },
    guards: { isDue: ({ context, event }) => event.nowMs >= context.expiresAtMs },
    actions: named(ACTIONS),
  }).createMachine({
    id: "offer",
    context: ({ input }) => input,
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
  }),
  ACTIONS,
);

export type OfferState = StateOf<typeof offerChart>;
