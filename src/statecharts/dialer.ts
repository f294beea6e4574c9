/**
 * The side of a link that looks for its peer. It says hello until it is welcomed, and starts again
 * when the session ends: the peer resets it, falls silent, or is followed by one of a newer epoch.
 */
import { defineChart, type StateOf } from "./chart.ts";

export interface DialerContext {
  /** Counts the calls, so that the welcome to an earlier one is not taken for this one's. */
  readonly calls: number;
  /** The newest seen. A peer of an older epoch is never spoken to again. */
  readonly epoch: number;
  readonly channel: { readonly epoch: number } | null;
}

export type DialerEvent =
  | { readonly type: "dial" | "hangUp" | "reset" | "silent" }
  | { readonly type: "welcome"; readonly epoch: number; readonly nonce: string }
  | { readonly type: "announce"; readonly epoch: number };

export const dialerChart = defineChart({
  id: "dialer",
  types: {} as { context: DialerContext; events: DialerEvent },
  guards: {
    answersThisCall: ({ context, event }) =>
      event.type === "welcome" &&
      event.nonce === `${context.calls}` &&
      event.epoch >= context.epoch,
    isOtherEpoch: ({ context, event }) =>
      event.type === "announce" && event.epoch !== context.channel?.epoch,
  },
  actions: ["startCall", "callSoon", "openSession", "endSession"],
  initial: "hungUp",
  states: {
    hungUp: { on: { dial: "calling" } },
    calling: {
      entry: "startCall",
      on: {
        dial: { target: "calling", reenter: true },
        hangUp: "hungUp",
        welcome: { guard: "answersThisCall", target: "connected" },
        announce: { actions: "callSoon" },
      },
    },
    connected: {
      entry: "openSession",
      exit: "endSession",
      on: {
        dial: "calling",
        hangUp: "hungUp",
        reset: "calling",
        silent: "calling",
        announce: { guard: "isOtherEpoch", target: "calling" },
      },
    },
  },
});

export type DialerState = StateOf<typeof dialerChart>;
