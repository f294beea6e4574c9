/** One task of a job, as its scheduler sees it across all its attempts. */
import type { Outcome } from "../protocol/slot.ts";
import { defineChart, type StateOf } from "./chart.ts";

interface TaskStatusContext {
  /** The end of its attempt was not its fault, or it has retries left, or it is a service. */
  readonly runsAgain: boolean;
}

/** An outcome is that of its attempt. `retry` is asked for by its user, or follows an update. */
export type TaskStatusEvent = { readonly type: "launch" | "cancel" | "retry" | Outcome };

const again = { guard: "runsAgain", target: "pending" } as const;
const ended = { on: { retry: "pending" } } as const;

export const taskStatusChart = defineChart({
  id: "taskStatus",
  types: {} as { context: TaskStatusContext; events: TaskStatusEvent },
  guards: { runsAgain: ({ context }) => context.runsAgain },
  initial: "pending",
  states: {
    pending: { on: { launch: "launched", cancel: "cancelled" } },
    launched: {
      on: {
        succeeded: [again, { target: "succeeded" }],
        failed: [again, { target: "failed" }],
        lost: [again, { target: "lost" }],
        cancelled: [again, { target: "cancelled" }],
        preempted: [again, { target: "cancelled" }],
        dropped: [again, { target: "cancelled" }],
      },
    },
    succeeded: ended,
    failed: ended,
    lost: ended,
    cancelled: ended,
  },
});

export type TaskStatus = StateOf<typeof taskStatusChart>;
