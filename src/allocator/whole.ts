/** A role's limit, for tasks whose size is known only once their agent is. */
import { add, isNone, NONE, type Resources, times } from "../protocol/resources.ts";
import { capacityFor, sizeOn } from "./fits.ts";
import { pastLimit } from "./roles.ts";
import { type Node, type QueuedDemand, widthOf } from "./state.ts";

/** Whether enough agents like this one would take the role past its limit. */
export function isTooLargeForRole(queued: QueuedDemand, node: Node, used?: Resources): boolean {
  const { role } = queued.share;
  if (queued.demand.whole === undefined || role.settings.limit === undefined) return false;
  const tasks = Math.max(1, Math.min(widthOf(queued), capacityFor(queued, node)));
  const agents = Math.ceil(widthOf(queued) / tasks);
  return !isNone(pastLimit(role, times(sizeOn(queued, node, tasks), agents), used));
}

/** A hold on others would keep them idle for nothing. Null if too few are left. */
export function sitesWithinLimit(queued: QueuedDemand, sites: Set<Node>): Set<Node> | null {
  if (queued.demand.whole === undefined || !queued.share.role.settings.limit) return sites;
  const kept = [...sites].filter((node) => !isTooLargeForRole(queued, node));
  const capacity = kept.reduce((sum, node) => sum + capacityFor(queued, node), 0);
  return capacity >= widthOf(queued) ? new Set(kept) : null;
}

/** A gang that spreads takes more with each agent, so its sum is checked once it has been placed. */
export function passesLimit(
  { demand, share: { role } }: QueuedDemand,
  placements: readonly { readonly resources: Resources }[],
): boolean {
  if (demand.perAgent === undefined || role.settings.limit === undefined) return false;
  const all = placements.reduce((sum, { resources }) => add(sum, resources), NONE);
  return !isNone(pastLimit(role, all));
}
