/** Whether short tasks may go on queueing in a slot, or it must go back to be shared. */
import { add, dominantShare, excess, isNone, NONE } from "../protocol/resources.ts";
import { findDemand } from "./demands.ts";
import { capacityFor, sitesFor } from "./fits.ts";
import { overtakenRank } from "./holds.ts";
import { isQueuedBefore } from "./order.ts";
import { startPass } from "./pass.ts";
import { isGuaranteed, pastLimit, queuedIn, weightedShare } from "./roles.ts";
import type { Allocator, Grant, QueuedDemand } from "./state.ts";

/** With more rivals than this to look at, one of them is taken to want it. */
const MAX_RIVALS = 256;

/** True if, were the grant released, a demand that could use its node would go first. */
export function isWantedElsewhere(state: Allocator, grant: Grant, nowMs: number): boolean {
  const { node, share, slot } = grant;
  const { role } = share;
  if (!node.isUsable || slot?.leaving || slot?.suspended || slot?.gang !== undefined) return true;
  if (grant.borrowing) return true;
  if (slot?.isKept) return false;
  if (!isNone(pastLimit(role, grant.held, excess(role.used, grant.held)))) return true;
  for (const other of node.grants) if (other.slot?.suspended && !other.borrowing) return true;

  const couldUse = (rival: QueuedDemand): boolean =>
    capacityFor(rival, node) > 0 &&
    !rival.refusals?.has(node) &&
    isNone(
      pastLimit(
        rival.share.role,
        rival.demand.resources,
        rival.share.role === role ? NONE : rival.share.role.used,
      ),
    ) &&
    sitesFor(state, rival) !== null;
  for (const rival of state.interactive) if (couldUse(rival)) return true;

  const own = findDemand(state, share.framework, grant.demand);
  const one = slot?.resources ?? own?.demand.resources ?? grant.held;
  const roleRank = weightedShare(state, role, excess(role.used, one));
  const shareRank = dominantShare(excess(share.used, one), state.total);
  const pass = startPass(state, nowMs);
  let looked = 0;
  for (const other of state.waiting) {
    const isAhead =
      other !== role &&
      (weightedShare(state, other) <= roleRank || overtakenRank(pass, other) !== undefined);
    if (other !== role && !isAhead && other.settings.guarantee === undefined) continue;
    for (const rival of queuedIn(other, 1)) {
      const { resources } = rival.demand;
      const goesFirst =
        rival.share === share
          ? own !== undefined && isQueuedBefore(rival, own)
          : other === role
            ? dominantShare(rival.share.used, state.total) <= shareRank
            : isAhead || isGuaranteed(other, resources, add(other.used, resources));
      if (!goesFirst) continue;
      looked += 1;
      if (looked > MAX_RIVALS || couldUse(rival)) return true;
    }
  }
  return false;
}
