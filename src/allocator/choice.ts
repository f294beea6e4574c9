/** For a framework that places a gang itself: more agents than it needs, to choose from. */

import { MAX_CHOICES, type Offer } from "../protocol/demand.ts";
import { dominantShare, type Resources } from "../protocol/resources.ts";
import { isAvoiding } from "./avoid.ts";
import { closesTooSoon } from "./closing.ts";
import { matches, visitOpen } from "./fits.ts";
import { withoutDevices } from "./gpus/devices.ts";
import { costTo } from "./holds.ts";
import { besideBorrowers } from "./loans/room.ts";
import { imageLabel } from "./nodes.ts";
import { type Pass, roomOn } from "./pass.ts";
import type { Placement } from "./placement.ts";
import { isPortTaken } from "./ports.ts";
import { type Allocator, durationOf, type Node, type QueuedDemand } from "./state.ts";

/** Nodes with room among which the most idle are sought. */
const MAX_SURVEYED = 2000;

function busyness({ used, total, load }: Node): number {
  return Math.max(dominantShare(used, total), load?.cpus ?? 0);
}

/** All that is free on the nodes of `needed` and on the most idle others, where no hold minds. */
export function widen(pass: Pass, queued: QueuedDemand, needed: readonly Placement[]): Placement[] {
  const durationMs = durationOf(queued);
  const byNode = new Map(needed.map((placement) => [placement.node, placement]));
  const others: Node[] = [];
  visitOpen(
    pass.state,
    queued.fit,
    (node) =>
      !byNode.has(node) && !closesTooSoon(node, queued) && others.push(node) === MAX_SURVEYED,
  );
  const rank = (node: Node): number =>
    busyness(node) + (queued.preferred && !matches(node, queued.preferred.require) ? 1 : 0);
  others.sort((a, b) => rank(a) - rank(b));
  for (const node of [...byNode.keys(), ...others.slice(0, MAX_CHOICES)]) {
    const tasks = byNode.get(node)?.tasks ?? 0;
    const resources = besideBorrowers(node, roomOn(pass, node, durationMs));
    const whole = { queued, node, resources, durationMs, tasks };
    const isHeld = pass.holdings.some((holding) => costTo(pass, holding, whole) > 0);
    if (!isHeld && Object.keys(whole.resources).length > 0) byNode.set(node, whole);
  }
  return [...byNode.values()];
}

/** What a framework is told of resources on a node, whether they are offered or only planned. */
export function describeOffer(
  state: Allocator,
  queued: QueuedDemand,
  node: Node,
  booking: Resources,
): Omit<Offer, "id"> {
  const { demand } = queued;
  const offer = {
    demand: demand.id,
    agent: node.name,
    agentId: node.id,
    host: node.host,
    attributes: node.attributes,
    resources: withoutDevices(node, booking),
    load: node.load,
    isLastResort: (demand.avoid && !isAvoiding(queued)) || undefined,
  };
  if (!demand.choice) return offer;
  return {
    ...offer,
    total: node.total,
    gpus: booking.gpus
      ? node.gpus.map(({ name, model }) => ({ model, free: booking[name] ?? 0 }))
      : undefined,
    hasImage: demand.image !== undefined && imageLabel(demand.image) in node.labels,
    takenPorts: demand.fixedPorts?.filter((port) => isPortTaken(state, node, port)),
  };
}
