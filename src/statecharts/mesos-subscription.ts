/** A Mesos framework's subscription. Once it is closed, the framework has a while to make another. */
import { setup } from "xstate";
import { compile, named, type StateOf, type Timed } from "./chart.ts";

export interface MesosSubscriptionContext {
  expiresAtMs: number;
}

export type MesosSubscriptionEvent = Timed<"promoted" | "closed" | "removed" | "tick">;

const ACTIONS = ["tellSubscribed", "startFailoverTimeout", "forgetTasks"] as const;

export const mesosSubscriptionChart = compile(
  setup({
    types: {
      context: {} as MesosSubscriptionContext,
      input: {} as MesosSubscriptionContext,
      events: {} as MesosSubscriptionEvent,
    },
    guards: { isDue: ({ context, event }) => event.nowMs >= context.expiresAtMs },
    actions: named(ACTIONS),
  }).createMachine({
    id: "mesosSubscription",
    context: ({ input }) => input,
    initial: "subscribing",
    on: { removed: ".removed" },
    states: {
      subscribing: { on: { promoted: "subscribed", closed: "disconnected" } },
      subscribed: { entry: "tellSubscribed", on: { closed: "disconnected" } },
      disconnected: {
        entry: "startFailoverTimeout",
        on: { tick: { guard: "isDue", target: "removed" } },
      },
      removed: { type: "final", entry: "forgetTasks" },
    },
  }),
  ACTIONS,
);

export type MesosSubscriptionState = StateOf<typeof mesosSubscriptionChart>;
