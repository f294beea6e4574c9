/** A slot of a batch job, as its scheduler sees it. Short tasks queue in it, until it is recalled. */
import { defineChart, type StateOf } from "./chart.ts";

interface BatchSlotContext {
  /** Those in it that have no outcome yet. */
  attempts: number;
}

/** `dropped`: a task came back unstarted, so the slot is wanted elsewhere. */
export type BatchSlotEvent = { readonly type: "mayQueue" | "refilled" | "ended" | "dropped" };

const close = { guard: "isEmpty", target: "closed" } as const;
const stopQueueing = [close, { target: "takesNoMore" }] as const;

export const batchSlotChart = defineChart({
  id: "batchSlot",
  types: {} as { context: BatchSlotContext; events: BatchSlotEvent },
  guards: { isEmpty: ({ context }) => context.attempts === 0 },
  actions: ["awaitRefill", "forget"],
  initial: "takesNoMore",
  states: {
    takesNoMore: { on: { mayQueue: "hasRoom", ended: close, dropped: close } },
    hasRoom: {
      entry: "awaitRefill",
      on: { refilled: "filled", ended: close, dropped: stopQueueing },
    },
    filled: { on: { ended: [close, { target: "hasRoom" }], dropped: stopQueueing } },
    closed: { type: "final", entry: "forget" },
  },
});

export type BatchSlotState = StateOf<typeof batchSlotChart>;
