/** A Mesos framework's subscription. Once it is closed, the framework has a while to make another. */
import { defineChart, type StateOf, type Timed } from "./chart.ts";

export interface MesosSubscriptionContext {
  expiresAtMs: number;
}

export type MesosSubscriptionEvent = Timed<"promoted" | "closed" | "removed" | "tick">;

export const mesosSubscriptionChart = defineChart({
  id: "mesosSubscription",
  types: {} as { context: MesosSubscriptionContext; events: MesosSubscriptionEvent },
  guards: { isDue: ({ context, event }) => event.nowMs >= context.expiresAtMs },
  actions: ["tellSubscribed", "startFailoverTimeout", "forgetTasks"],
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
});

export type MesosSubscriptionState = StateOf<typeof mesosSubscriptionChart>;
