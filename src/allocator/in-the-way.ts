/** The jobs that a demand waits for. */
import { add, NONE, type Resources } from "../protocol/resources.ts";
import { capacityFor, tasksIn } from "./fits.ts";
import { bookedBy } from "./gpus/devices.ts";
import { endMs } from "./grants.ts";
import { type Allocator, type Grant, type Node, type QueuedDemand, widthOf } from "./state.ts";

/** Of those that could hold it. */
const MAX_NODES = 2000;

/** The tasks that will make room for it first, by their time limits: none if there is room. */
export function tasksInTheWay(state: Allocator, queued: QueuedDemand, nowMs: number): Grant[] {
  const free = new Map<Node, Resources>();
  for (const node of state.nodes.values()) {
    if (free.size === MAX_NODES) break;
    if (node.isUsable && capacityFor(queued, node) > 0) free.set(node, node.free);
  }
  const roomOn = (node: Node): number =>
    Math.min(tasksIn(queued, node, free.get(node) ?? NONE), capacityFor(queued, node));
  const nodes = [...free.keys()].sort((a, b) => a.grants.length - b.grants.length);
  // Those with no time limit stay in this order, so the emptiest node is cleared first.
  const ends = nodes
    .flatMap(({ grants }) => grants)
    .map((grant) => ({ grant, atMs: Math.min(endMs(grant, nowMs), Number.MAX_VALUE) }))
    .sort((a, b) => a.atMs - b.atMs);
  let room = nodes.reduce((sum, node) => sum + roomOn(node), 0);
  const ended: Grant[] = [];
  const gainers = new Set<Node>();
  for (const { grant } of ends) {
    if (room >= widthOf(queued)) break;
    const { node } = grant;
    const before = roomOn(node);
    free.set(node, add(free.get(node) ?? NONE, bookedBy(grant)));
    ended.push(grant);
    if (roomOn(node) > before) gainers.add(node);
    room += roomOn(node) - before;
  }
  return ended.filter(({ node }) => gainers.has(node));
}
