/** Where an application's instances go. The scheduler, `plan` and `why` all ask here. */
import type { Layout, Part } from "../../../protocol/applications.ts";
import type { Offer } from "../../../protocol/demand.ts";
import { add, describe, dominantShare, NONE } from "../../../protocol/resources.ts";
import type { Reason } from "../../../protocol/views.ts";
import { callOrders, EPSILON, graphOf, type Item, itemsOf, weightWithin } from "./call-order.ts";
import { hasRoom, mostIdle, occupy, type Site, sitesOf } from "./idleness.ts";

export interface Placement extends Item {
  readonly offer: Offer;
  readonly gpus: number[] | undefined;
}

/** A place for every instance, or the first for which there is none. */
type Placing = { readonly placements: Placement[] } | { readonly misfit: Part };

export function place(layout: Layout, offers: readonly Offer[]): Placing {
  const byRule = layout.rule === "big-data" ? spread(layout, offers) : pack(layout, offers);
  return "placements" in byRule ? byRule : squeeze(layout, offers);
}

function placeEach(items: readonly Item[], pick: (part: Part) => Site | undefined): Placing {
  const placements: Placement[] = [];
  for (const item of items) {
    const site = pick(item.part);
    if (site === undefined) return { misfit: item.part };
    placements.push({ ...item, offer: site.offer, gpus: occupy(site, item.part) });
  }
  return { placements };
}

/** SAF: each instance in turn goes to the agent that is most idle now. */
function spread({ parts, placed }: Layout, offers: readonly Offer[]): Placing {
  const sites = sitesOf(offers, placed);
  return placeEach(itemsOf(parts), (part) => mostIdle(sites, part));
}

/** SAL, in the order that takes the fewest calls across the network. */
function pack(layout: Layout, offers: readonly Offer[]): Placing {
  const graph = graphOf(layout);
  let best: Placing = { misfit: layout.parts[0] as Part };
  let mostWithin = -Infinity;
  for (const order of callOrders(layout, graph)) {
    const sites = sitesOf(offers, layout.placed);
    const placing = fillInTurn(order, sites);
    if ("misfit" in placing) continue;
    const within = weightWithin(
      graph,
      sites.map(({ instances }) => instances),
    );
    if (within > mostWithin + EPSILON) [best, mostWithin] = [placing, within];
  }
  return best;
}

/** Later instances of an application go first to the agents where it runs already. */
function fillInTurn(order: readonly Item[], sites: readonly Site[]): Placing {
  const rest = new Set(sites);
  const homes = sites.filter(({ instances }) => instances.size > 0);
  let current: Site | undefined;
  return placeEach(order, (part) => {
    if (current !== undefined && hasRoom(current, part)) return current;
    const unused = homes.filter((site) => rest.has(site));
    current = mostIdle(unused, part) ?? mostIdle(rest, part);
    if (current !== undefined) rest.delete(current);
    return current;
  });
}

/**
 * Either rule can strand room that the application needs. Rather than have it wait, this puts the
 * hardest instances first, each where it leaves the least.
 */
function squeeze({ parts, placed }: Layout, offers: readonly Offer[]): Placing {
  const sites = sitesOf(offers, placed).sort((a, b) => (a.offer.agent < b.offer.agent ? -1 : 1));
  const all = offers.reduce((sum, { resources }) => add(sum, resources), NONE);
  const roomsFor = (part: Part): Site[] => sites.filter((site) => hasRoom(site, part));
  const choices = new Map(parts.map((part) => [part, roomsFor(part).length]));
  const isShy = ({ fixedPorts, maxPerAgent }: Part): number =>
    Number(fixedPorts.length > 0 || maxPerAgent !== undefined);
  const hardest = parts.toSorted(
    (a, b) =>
      (choices.get(a) as number) - (choices.get(b) as number) ||
      isShy(b) - isShy(a) ||
      dominantShare(b.resources, all) - dominantShare(a.resources, all),
  );
  return placeEach(itemsOf(hardest), (part) =>
    roomsFor(part)
      .sort((a, b) => dominantShare(part.resources, b.free) - dominantShare(part.resources, a.free))
      .at(0),
  );
}

function misfitReason(part: Part): Reason {
  const needs = [
    describe(part.resources),
    ...(part.gpuType === undefined ? [] : [`GPU type ${part.gpuType.join(" or ")}`]),
    ...part.fixedPorts.map((port) => `port ${port}`),
    ...Object.entries(part.require).map(([name, values]) => `${name}=${values.join(",")}`),
    ...(part.maxPerAgent === undefined ? [] : [`at most ${part.maxPerAgent} to an agent`]),
  ];
  const message = `it is placed all or nothing, and no agent has room left for an instance of ${part.component} (${needs.join(", ")})`;
  return { code: "no-placement", message };
}

/** For `plan` and `why`, from the master's `Explanation.choices`. With none, it says nothing. */
export function planPlacements(
  layout: Layout,
  choices: readonly Offer[],
): { placements: { component: string; index: number; agent: string }[]; reasons: Reason[] } {
  if (choices.length === 0) return { placements: [], reasons: [] };
  // Ports are assigned only with a real offer.
  const parts = layout.parts.map((part) => ({ ...part, ports: 0 }));
  const placing = place({ ...layout, parts }, choices);
  if ("misfit" in placing) return { placements: [], reasons: [misfitReason(placing.misfit)] };
  const rank = (part: Part): number => parts.indexOf(part);
  const placements = placing.placements
    .toSorted((a, b) => rank(a.part) - rank(b.part) || a.index - b.index)
    .map(({ part, index, offer }) => ({ component: part.component, index, agent: offer.agent }));
  return { placements, reasons: [] };
}
