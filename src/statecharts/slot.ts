/**
 * A slot, as the master, its agent and its executor each keep it. A `suspended` slot has given up
 * its CPUs. A `leaving` one has been told to make way, and `stays` if its task cannot be saved.
 * Messages carry the state as the two flags of those names.
 */

import type { Outgrowth } from "../protocol/loans.ts";
import type { Slot, Way } from "../protocol/slot.ts";
import { advance, defineChart, type StateOf } from "./chart.ts";

export interface SlotEvent {
  readonly type: Way | "resume" | "stays";
}

export const slotChart = defineChart({
  id: "slot",
  types: {} as { events: SlotEvent },
  actions: ["forbidDump"],
  initial: "running",
  on: { stays: { target: ".running", actions: "forbidDump" } },
  states: {
    running: { on: { suspend: "suspended", checkpoint: "leaving", requeue: "leaving" } },
    suspended: {
      on: { resume: "running", checkpoint: "leavingSuspended", requeue: "leavingSuspended" },
    },
    leaving: { on: { suspend: "leavingSuspended" } },
    leavingSuspended: { on: { resume: "leaving" } },
  },
});

type SlotState = StateOf<typeof slotChart>;

const FLAGS: Record<SlotState, Pick<Slot, "suspended" | "leaving">> = {
  running: { suspended: false, leaving: false },
  suspended: { suspended: true, leaving: false },
  leaving: { suspended: false, leaving: true },
  leavingSuspended: { suspended: true, leaving: true },
};

function stateOf({ suspended, leaving }: Slot): SlotState {
  if (leaving) return suspended ? "leavingSuspended" : "leaving";
  return suspended ? "suspended" : "running";
}

/** The fields that the event changes. Nothing else sets a slot's flags. */
export function slotChange(slot: Slot, type: SlotEvent["type"]): Partial<Slot> {
  const subject = { state: stateOf(slot) };
  const actions = advance(slotChart, subject, { type });
  return { ...FLAGS[subject.state], ...(actions.includes("forbidDump") && { canDump: false }) };
}

/** What it changes that a borrower was frozen for its memory: nothing, if it was resumed since. */
export function outgrownChange(
  slot: Slot,
  { turn, usedMem, isShort }: Outgrowth & { readonly turn: number },
): Partial<Slot> | undefined {
  if (slot.loan?.turn !== turn) return undefined;
  return { ...slotChange(slot, "suspend"), loan: { ...slot.loan, outgrown: { usedMem, isShort } } };
}
