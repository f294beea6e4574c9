/** Turns the room that was found for a demand into its offers of this pass. */

import type { Slot } from "../protocol/slot.ts";
import { slotChange } from "../statecharts/slot.ts";
import { widen } from "./choice.ts";
import { changeSlot, countTurn, growOffer, openOffer } from "./grants.ts";
import { lendPastHolds, moveHold } from "./holds.ts";
import type { Pass } from "./pass.ts";
import type { Placement } from "./placement.ts";
import type { Grant, QueuedDemand } from "./state.ts";

export function lend(pass: Pass, queued: QueuedDemand, placements: readonly Placement[]): void {
  if (queued.borrower !== null) return endLoan(pass, queued.borrower, placements[0] as Placement);
  const { state, nowMs } = pass;
  let offers = pass.offers.get(queued);
  if (offers === undefined) {
    offers = { grants: [], byNode: new Map() };
    pass.offers.set(queued, offers);
    pass.decisions.push({ type: "offer", queued, grants: offers.grants });
  }
  moveHold(pass, queued, "granted");
  for (const placement of queued.demand.choice ? widen(pass, queued, placements) : placements) {
    const { node, durationMs } = placement;
    lendPastHolds(pass, placement);
    let grant = offers.byNode.get(node);
    if (grant?.durationMs !== durationMs) {
      grant = openOffer(state, queued, node, durationMs, nowMs);
      offers.byNode.set(node, grant);
      offers.grants.push(grant);
    }
    growOffer(state, grant, placement.tasks, placement.resources);
  }
}

/** A borrower's turn has come. It needs no offer, as it has its slot. */
function endLoan(pass: Pass, grant: Grant, placement: Placement): void {
  const { state, nowMs } = pass;
  lendPastHolds(pass, placement);
  changeSlot(state, grant, { ...slotChange(grant.slot as Slot, "resume"), loan: undefined }, nowMs);
  countTurn(state, grant, placement.resources);
  pass.decisions.push({ type: "resume", grant });
}
