/** The books of each node: what it has, and what is lent. */
import type { AgentInfo } from "../protocol/messages.ts";
import { add, excess, least, NONE, type Resources, subtract } from "../protocol/resources.ts";
import { type Allocator, type Node, nextSerial } from "./state.ts";

/** It starts unusable. */
export function addNode(state: Allocator, id: string, info: AgentInfo): Node {
  let ceiling = info.resources;
  const lanes = info.lanes
    .toSorted((a, b) => a.maxDurationMs - b.maxDurationMs)
    .map(({ maxDurationMs, resources }) => {
      ceiling = excess(ceiling, resources);
      return { maxDurationMs, ceiling, used: NONE };
    });
  const node: Node = {
    id,
    name: info.name,
    attributes: { ...info.attributes, name: info.name },
    total: info.resources,
    lanes,
    grants: new Set(),
    used: NONE,
    free: info.resources,
    leaving: NONE,
    isUsable: false,
    freedAt: 0,
  };
  state.nodes.set(id, node);
  state.total = add(state.total, node.total);
  return node;
}

/** Its grants must have been released. */
export function removeNode(state: Allocator, node: Node): void {
  setUsable(state, node, false);
  state.nodes.delete(node.id);
  state.total = subtract(state.total, node.total);
}

export function setUsable(state: Allocator, node: Node, isUsable: boolean): void {
  if (node.isUsable === isUsable) return;
  node.isUsable = isUsable;
  state.nodesVersion += 1;
  markFreed(state, node);
}

/** Only nodes that gained room are looked at again, so cost follows change. */
export function markFreed(state: Allocator, node: Node): void {
  state.isDirty = true;
  if (!node.isUsable) return;
  node.freedAt = nextSerial(state);
  state.freed.push({ node, at: node.freedAt });
  if (state.freed.length > 2 * state.nodes.size) {
    state.freed = state.freed.filter(({ node, at }) => node.isUsable && node.freedAt === at);
  }
}

/** Of `room`, what the node's lanes leave to a task of this duration. */
export function outsideLanes(node: Node, room: Resources, durationMs: number): Resources {
  for (const lane of node.lanes) {
    if (durationMs > lane.maxDurationMs) room = least(room, excess(lane.ceiling, lane.used));
  }
  return room;
}

/** The most that tasks of this duration could ever have there. */
export function ceilingFor(node: Node, durationMs: number): Resources {
  return node.lanes.findLast((lane) => durationMs > lane.maxDurationMs)?.ceiling ?? node.total;
}
