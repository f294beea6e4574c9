/** Turns the room that was found for a demand into its offers of this pass. */
import { widen } from "./choice.ts";
import { growOffer, openOffer } from "./grants.ts";
import { lendPastHolds, moveHold } from "./holds.ts";
import type { Pass } from "./pass.ts";
import type { Placement } from "./placement.ts";
import type { QueuedDemand } from "./state.ts";

export function lend(pass: Pass, queued: QueuedDemand, placements: readonly Placement[]): void {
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
