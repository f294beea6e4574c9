/** How a component's tasks divide the offers that were made for them. */
import type { Offer } from "../../../protocol/demand.ts";
import { type ComponentSpec, taskCount } from "../../../protocol/job-spec.ts";
import { fits, type Resources, timesItFits } from "../../../protocol/resources.ts";
import { sizeOfTasks, tasksWithin } from "../../../protocol/sizes.ts";

/** Room for one task. */
export interface Place {
  readonly offer: Offer;
  readonly resources: Resources;
  /** Only in a gang that spreads: how many of its ranks are here. */
  readonly ranks?: number;
}

/** For up to `count` tasks; or for all the ranks of a gang that spreads, or else none. */
export function placesOn(spec: ComponentSpec, offers: readonly Offer[], count: number): Place[] {
  const { resources, whole, spread } = spec;
  if (spread) return count === 0 ? [] : spreadOver(spec, offers);
  const places = offers.flatMap((offer): Place[] => {
    if (!whole) return Array(timesItFits(resources, offer.resources)).fill({ offer, resources });
    if (!fits(resources, offer.resources)) return [];
    return [{ offer, resources: sizeOfTasks(spec, 1, offer.resources) }];
  });
  return places.slice(0, count);
}

function spreadOver(spec: ComponentSpec, offers: readonly Offer[]): Place[] {
  const sizing = { ...spec, perAgent: spec.spread?.perAgent };
  const places: Place[] = [];
  let left = taskCount(spec);
  for (const offer of offers) {
    const ranks = Math.min(left, tasksWithin(sizing, offer.resources));
    if (ranks === 0) continue;
    places.push({ offer, ranks, resources: sizeOfTasks(sizing, ranks, offer.resources) });
    left -= ranks;
  }
  return left === 0 ? places : [];
}
