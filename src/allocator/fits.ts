/** Which nodes could take a task, now or ever, without looking at them all each time. */

import { meets } from "../protocol/attributes.ts";
import { ensure, keepNewest } from "../protocol/collections.ts";
import type { Constraints } from "../protocol/job-spec.ts";
import { fits, NONE, type Resources } from "../protocol/resources.ts";
import { sizeOfTasks, tasksWithin } from "../protocol/sizes.ts";
import { readFreed } from "./freed.ts";
import { ceilingFor } from "./nodes.ts";
import {
  type Allocator,
  durationOf,
  type Fit,
  fixedPortsOf,
  type Node,
  type QueuedDemand,
  wantedBy,
  widthOf,
} from "./state.ts";

/** Remembered sizes and constraints. One that was forgotten costs a scan of the nodes. */
const MAX_FITS = 4096;
const MAX_SITE_LISTS = 256;
/** A hold gathers on this many nodes, or on enough to take its gang twice over. */
const SITES = 32;
const GANG_SITES = 256;

export function fitFor(state: Allocator, resources: Resources, require: Constraints): Fit {
  const fit = ensure(state.fits, JSON.stringify([resources, require]), () => ({
    resources,
    require,
    kind: JSON.stringify([Object.keys(resources).sort(), require]),
    open: new Set<Node>(),
    seen: 0,
    sites: new Map(),
  }));
  keepNewest(state.fits, MAX_FITS);
  return fit;
}

/**
 * A constraint's name may start with one of these, so that one label can have several. The first
 * two are met by the nodes whose label has none of its values.
 */
export const MARKS = { avoided: "!", excluded: "-", preferred: "+" } as const;

export function markedAs(mark: keyof typeof MARKS, constraints: Constraints = {}): Constraints {
  const entries = Object.entries(constraints);
  return Object.fromEntries(entries.map(([name, values]) => [MARKS[mark] + name, values]));
}

export function matches({ labels }: Node, require: Constraints): boolean {
  for (const name in require) {
    const isNegated = name[0] === MARKS.avoided || name[0] === MARKS.excluded;
    const label = labels[isNegated || name[0] === MARKS.preferred ? name.slice(1) : name];
    if (meets(label, require[name] as string[]) === isNegated) return false;
  }
  return true;
}

function hasRoom(node: Node, fit: Fit): boolean {
  return node.isUsable && fits(fit.resources, node.free);
}

/**
 * Visits nodes with enough free, until `visit` returns true. Those used before come first, which
 * packs tasks and keeps whole machines for large ones.
 */
export function visitOpen(state: Allocator, fit: Fit, visit: (node: Node) => boolean): void {
  for (const node of fit.open) {
    if (!hasRoom(node, fit)) fit.open.delete(node);
    else if (visit(node)) return;
  }
  fit.seen = readFreed(state.freed, fit.seen, fit.resources, (node) => {
    if (!matches(node, fit.require) || !hasRoom(node, fit) || fit.open.has(node)) return false;
    fit.open.add(node);
    return visit(node);
  });
}

/** How many of the demand's tasks fit in `room` on one node. */
export function tasksIn(queued: QueuedDemand, node: Node, room: Resources): number {
  const { demand } = queued;
  const most = fixedPortsOf(queued).length > 0 ? 1 : (demand.maxPerAgent ?? Infinity);
  return Math.min(tasksWithin(demand, room, wholeOf(queued, node)), most);
}

/** What so many of its tasks take there. */
export function sizeOn(queued: QueuedDemand, node: Node, tasks: number): Resources {
  return sizeOfTasks(queued.demand, tasks, wholeOf(queued, node));
}

/** A lane stays open to short tasks, even beside one that has the agent to itself. */
function wholeOf(queued: QueuedDemand, node: Node): Resources {
  return queued.demand.whole ? ceilingFor(node, durationOf(queued)) : node.total;
}

/** How many of its tasks the node could take, were it empty. */
export function capacityFor(queued: QueuedDemand, node: Node, fit = queued.fit): number {
  return node.isUsable && matches(node, fit.require) ? capacityOnceUsable(queued, node) : 0;
}

export function capacityOnceUsable(queued: QueuedDemand, node: Node): number {
  return tasksIn(queued, node, ceilingFor(node, queued.demand.takesLanes ? 0 : durationOf(queued)));
}

/** Parts that each fit, and fit in sum, may still not pack. Only their framework can tell. */
export function lacksRoomForParts(state: Allocator, queued: QueuedDemand): boolean {
  if (queued.parts.length === 0) return false;
  return (
    !fits(wantedBy(queued), state.total) ||
    queued.parts.some((part) => sitesFor(state, part) === null)
  );
}

/** The nodes on which a hold for the demand gathers, or null if it can never fit. */
export function sitesFor(
  state: Allocator,
  queued: QueuedDemand,
  fit = queued.fit,
): Set<Node> | null {
  if (lacksRoomForParts(state, queued)) return null;
  const key = sitesKey(queued);
  const known = fit.sites.get(key);
  if (known?.version === state.nodesVersion) return known.nodes;
  // While a large cluster registers, what fitted nowhere is tried on the newcomers alone.
  const isHopeless = known?.nodes === null && !hasNewcomer(state, queued, fit, known.seen);
  const nodes = isHopeless ? null : findSites(state, queued, fit);
  fit.sites.set(key, { version: state.nodesVersion, seen: state.freed.written, nodes });
  keepNewest(fit.sites, MAX_SITE_LISTS);
  return nodes;
}

/** Every pass asks for every shape, so the usual kind of demand builds no text. */
function sitesKey(queued: QueuedDemand): string | number {
  const { maxPerAgent, takesLanes, whole, perAgent } = queued.demand;
  const width = widthOf(queued);
  const spread = fixedPortsOf(queued).length > 0 ? "ports" : maxPerAgent;
  const durationMs = takesLanes ? 0 : durationOf(queued);
  const isUsual = width === 1 && spread === undefined && whole === undefined;
  return isUsual ? durationMs : `${width} ${spread} ${durationMs} ${whole} ${perAgent}`;
}

function hasNewcomer(state: Allocator, queued: QueuedDemand, fit: Fit, seen: number): boolean {
  let isFound = false;
  readFreed(state.freed, seen, NONE, (node) => {
    isFound = capacityFor(queued, node, fit) > 0;
    return isFound;
  });
  return isFound;
}

function findSites(state: Allocator, queued: QueuedDemand, fit: Fit): Set<Node> | null {
  const width = widthOf(queued);
  const hosts = fixedPortsOf(queued).length > 0 ? new Set<string>() : undefined;
  const nodes = new Set<Node>();
  let capacity = 0;
  for (const node of state.nodes.values()) {
    const tasks = capacityFor(queued, node, fit);
    if (tasks === 0) continue;
    nodes.add(node);
    capacity = hosts?.add(node.host).size ?? capacity + tasks;
    if (capacity >= 2 * width && nodes.size >= (width > 1 ? GANG_SITES : SITES)) break;
  }
  return capacity >= width ? nodes : null;
}
