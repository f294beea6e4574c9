/** Which nodes could take a task, now or ever, without looking at them all each time. */

import { meets } from "../protocol/attributes.ts";
import { ensure, keepNewest } from "../protocol/collections.ts";
import type { Demand } from "../protocol/demand.ts";
import { timesGpusFit, typeName } from "../protocol/gpu-room.ts";
import type { Constraints } from "../protocol/job-spec.ts";
import { fits, NONE, type Resources } from "../protocol/resources.ts";
import { sizeOfTasks, tasksWithin } from "../protocol/sizes.ts";
import { closesTooSoon, openUntilMs } from "./closing.ts";
import { readFreed, rowsWritten } from "./freed.ts";
import { gpusIn, withoutDevices } from "./gpus/devices.ts";
import { ceilingFor } from "./nodes.ts";
import {
  type Allocator,
  durationOf,
  type Fit,
  type FreedLog,
  fixedPortsOf,
  type Node,
  type OpenNodes,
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

export function fitFor(
  state: Allocator,
  { resources, gpuType }: Pick<Demand, "resources" | "gpuType">,
  require: Constraints,
): Fit {
  const fit = ensure(state.fits, JSON.stringify([resources, require, gpuType]), () => {
    const gpuTypes = [...new Set(gpuType?.map(typeName))].sort();
    return {
      resources,
      require,
      gpuTypes,
      kind: JSON.stringify([Object.keys(resources).sort(), require, gpuTypes]),
      plain: { nodes: new Set<Node>(), seen: 0 },
      withGpus: { nodes: new Set<Node>(), seen: 0 },
      sites: new Map(),
      shutOutAt: -1,
    };
  });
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

export function matches({ labels, can }: Node, require: Constraints): boolean {
  for (const name in require) {
    const isNegated = name[0] === MARKS.avoided || name[0] === MARKS.excluded;
    const bare = isNegated || name[0] === MARKS.preferred ? name.slice(1) : name;
    const label = labels[bare] ?? can[bare];
    if (meets(label, require[name] as string[]) === isNegated) return false;
  }
  return true;
}

export function hasRoom(node: Node, fit: Fit): boolean {
  return node.isUsable && fits(fit.resources, node.free) && gpuTasksIn(fit, node, node.free) > 0;
}

/** How many such tasks the devices in `room` could take. */
export function gpuTasksIn({ resources, gpuTypes }: Fit, node: Node, room: Resources): number {
  return resources.gpus ? timesGpusFit(gpusIn(node, room, gpuTypes), resources.gpus) : Infinity;
}

type Visit = (node: Node) => boolean;

/**
 * Visits nodes with enough free, until `visit` returns true, and says whether it did. Those used
 * before come first, which packs tasks and keeps whole machines for large ones.
 */
export function visitOpen(state: Allocator, fit: Fit, visit: Visit): boolean {
  return visitOpenPlain(state, fit, visit) || visitOpenWithGpus(state, fit, visit);
}

export function visitOpenPlain({ freed }: Allocator, fit: Fit, visit: Visit): boolean {
  return !fit.resources.gpus && visitLogged(freed.plain, fit.plain, fit, visit);
}

export function visitOpenWithGpus({ freed }: Allocator, fit: Fit, visit: Visit): boolean {
  return visitLogged(freed.withGpus, fit.withGpus, fit, visit);
}

function visitLogged(log: FreedLog, open: OpenNodes, fit: Fit, visit: Visit): boolean {
  const { nodes } = open;
  if (nodes.size === 0 && open.seen >= log.written) return false;
  if (nodes.size > 0) {
    for (const node of nodes) {
      if (!hasRoom(node, fit)) nodes.delete(node);
      else if (visit(node)) return true;
    }
  }
  let isDone = false;
  open.seen = readFreed(log, open.seen, fit.resources, (node) => {
    if (!matches(node, fit.require) || !hasRoom(node, fit) || nodes.has(node)) return false;
    nodes.add(node);
    isDone = visit(node);
    return isDone;
  });
  return isDone;
}

/** How many of the demand's tasks fit in `room` on one node. */
export function tasksIn(queued: QueuedDemand, node: Node, room: Resources): number {
  const { demand } = queued;
  const most = fixedPortsOf(queued).length > 0 ? 1 : (demand.maxPerAgent ?? Infinity);
  const tasks = Math.min(tasksWithin(demand, room, wholeOf(queued, node)), most);
  if (tasks === 0 || (!demand.resources.gpus && demand.whole !== "agent")) return tasks;
  const onGpus = gpuTasksIn(queued.fit, node, room);
  if (demand.whole === "agent") {
    const { gpus } = wholeOf(queued, node);
    if (gpus && timesGpusFit(gpusIn(node, room), gpus) === 0) return 0;
  }
  return onGpus > 0 && demand.perAgent?.includes("gpus") ? tasks : Math.min(tasks, onGpus);
}

/** What so many of its tasks take there. */
export function sizeOn(queued: QueuedDemand, node: Node, tasks: number): Resources {
  return sizeOfTasks(queued.demand, tasks, wholeOf(queued, node));
}

/** A lane stays open to short tasks, even beside one that has the agent to itself. */
function wholeOf(queued: QueuedDemand, node: Node): Resources {
  return queued.demand.whole
    ? withoutDevices(node, ceilingFor(node, durationOf(queued)))
    : node.total;
}

/** How many of its tasks the node could take, were it empty. */
export function capacityFor(queued: QueuedDemand, node: Node, fit = queued.fit): number {
  const isOpen = node.isUsable && !closesTooSoon(node, queued);
  return isOpen && matches(node, fit.require) ? capacityOnceUsable(queued, node) : 0;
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
  const nowMs = state.clock?.nowMs ?? -Infinity;
  if (known?.version === state.nodesVersion && nowMs <= known.untilMs) return known.nodes;
  // While a large cluster registers, what fitted nowhere is tried on the newcomers alone.
  const isHopeless = known?.nodes === null && !hasNewcomer(state, queued, fit, known.seen);
  const nodes = isHopeless ? null : findSites(state, queued, fit);
  const untilMs = openUntilMs(state, nodes ?? [], queued);
  fit.sites.set(key, { version: state.nodesVersion, seen: rowsWritten(state), untilMs, nodes });
  keepNewest(fit.sites, MAX_SITE_LISTS);
  return nodes;
}

/** Every pass asks for every shape, so the usual kind of demand builds no text. */
function sitesKey(queued: QueuedDemand): string | number {
  const { maxPerAgent, takesLanes, whole, perAgent } = queued.demand;
  const width = widthOf(queued);
  const spread = fixedPortsOf(queued).length > 0 ? "ports" : maxPerAgent;
  const durationMs = durationOf(queued);
  const isUsual = width === 1 && !takesLanes && spread === undefined && whole === undefined;
  return isUsual
    ? durationMs
    : `${width} ${spread} ${durationMs} ${takesLanes} ${whole} ${perAgent}`;
}

function hasNewcomer(state: Allocator, queued: QueuedDemand, fit: Fit, seen: number): boolean {
  let isFound = false;
  for (const log of Object.values(state.freed)) {
    readFreed(log, seen, NONE, (node) => {
      isFound ||= capacityFor(queued, node, fit) > 0;
      return isFound;
    });
  }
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
