/** A demand keeps off the agents where its tasks have failed, as long as there are others. */
import type { Constraints } from "../protocol/job-spec.ts";
import { capacityOnceUsable, MARKS, matches } from "./fits.ts";
import { type Allocator, fixedPortsOf, type Node, type QueuedDemand, widthOf } from "./state.ts";

const AVOIDED = `${MARKS.avoided}name`;

/** What keeps it off them; undefined if it cannot do without them. Busy or absent nodes count. */
export function avoidance(state: Allocator, queued: QueuedDemand): Constraints | undefined {
  const { avoid } = queued.demand;
  if (avoid === undefined) return undefined;
  const constraint = { [AVOIDED]: avoid };
  // A new leader has yet to hear of the others.
  if (!state.isRecovered) return constraint;
  const require = { ...queued.fit.require, ...constraint };
  const hosts = fixedPortsOf(queued).length > 0 ? new Set<string>() : undefined;
  let capacity = 0;
  for (const node of state.nodes.values()) {
    const tasks = matches(node, require) ? capacityOnceUsable(queued, node) : 0;
    if (tasks > 0) capacity = hosts?.add(node.host).size ?? capacity + tasks;
    if (capacity >= widthOf(queued)) return constraint;
  }
  return undefined;
}

export function isAvoiding({ fit }: QueuedDemand): boolean {
  return AVOIDED in fit.require;
}

export function avoids(queued: QueuedDemand, node: Node): boolean {
  return queued.fit.require[AVOIDED]?.includes(node.name) === true;
}
