/**
 * The tasks of one slot, which its executor runs one after another. A slot closes when it runs out
 * of tasks, unless it is kept. One that is recalled returns its queue, and takes no more.
 */
import { defineChart, type StateOf } from "./chart.ts";

const MAX_QUEUE_LENGTH = 1024;

export interface SlotQueueContext {
  readonly queue: readonly unknown[];
  readonly program: { readonly keepMs?: number | undefined };
}

/** `vacated`: the task that ran has no more use for the slot. */
export interface SlotQueueEvent {
  readonly type: "add" | "vacated" | "recall";
}

export const slotQueueChart = defineChart({
  id: "slot queue",
  types: {} as { context: SlotQueueContext; events: SlotQueueEvent },
  guards: {
    hasRoom: ({ context }) => context.queue.length < MAX_QUEUE_LENGTH,
    hasNext: ({ context }) => context.queue.length > 0,
    isKept: ({ context }) => context.program.keepMs !== undefined,
  },
  actions: ["enqueue", "refuse", "startNext", "keep", "returnQueue", "release"],
  initial: "empty",
  states: {
    empty: {
      on: { add: { target: "busy", actions: ["enqueue", "startNext"] }, recall: "closed" },
    },
    busy: {
      on: {
        add: [{ guard: "hasRoom", actions: "enqueue" }, { actions: "refuse" }],
        vacated: [
          { guard: "hasNext", actions: "startNext" },
          { guard: "isKept", target: "empty", actions: "keep" },
          { target: "closed" },
        ],
        recall: "recalled",
      },
    },
    recalled: { entry: "returnQueue", on: { add: { actions: "refuse" }, vacated: "closed" } },
    closed: { type: "final", entry: "release" },
  },
});

export type SlotQueueState = StateOf<typeof slotQueueChart>;
