/** A notification, as the batch scheduler keeps it until a master's notifier has delivered it. */
import { defineChart, type StateOf, type Timed } from "./chart.ts";

export const MAX_NOTIFY_TRIES = 10;

export interface NotificationContext {
  readonly failures: number;
  readonly deadlineMs: number;
}

export type NotificationEvent = Timed<"asked" | "delivered" | "failed">;

export const notificationChart = defineChart({
  id: "notification",
  types: {} as { context: NotificationContext; events: NotificationEvent },
  guards: {
    isDue: ({ context, event }) => event.nowMs >= context.deadlineMs,
    isLastTry: ({ context }) => context.failures + 1 >= MAX_NOTIFY_TRIES,
  },
  actions: ["handOut", "backOff", "forget", "logLoss"],
  initial: "waiting",
  // A report may be of what an earlier scheduler handed out.
  on: {
    delivered: ".delivered",
    failed: [
      { guard: "isLastTry", target: ".abandoned" },
      { target: ".waiting", actions: "backOff" },
    ],
  },
  states: {
    waiting: { on: { asked: { guard: "isDue", target: "out", actions: "handOut" } } },
    // Its notifier has died, or never got it. That spends no try.
    out: { on: { asked: { guard: "isDue", actions: "handOut" } } },
    delivered: { type: "final", entry: "forget" },
    abandoned: { type: "final", entry: ["logLoss", "forget"] },
  },
});

export type NotificationState = StateOf<typeof notificationChart>;
