/** When a demand should start, if every task runs to its time limit and nothing new arrives. */

import { insertSorted } from "../protocol/collections.ts";
import { add, excess, NONE, type Resources } from "../protocol/resources.ts";
import { lastStartMs } from "./closing.ts";
import { capacityFor, tasksIn } from "./fits.ts";
import { bookedBy } from "./gpus/devices.ts";
import { bookingFor } from "./gpus/packing.ts";
import { endMs } from "./grants.ts";
import {
  type Allocator,
  durationOf,
  type Node,
  type QueuedDemand,
  waitingTasks,
  widthOf,
} from "./state.ts";

/** Beyond these, there is no forecast. */
const MAX_NODES = 2000;
const MAX_STEPS = 200_000;

interface End {
  readonly node: Node;
  readonly held: Resources;
  readonly atMs: number;
}

/** Those `ahead` start first, in order. Null where a task with no limit is in the way. */
export function forecastStartMs(
  state: Allocator,
  queued: QueuedDemand,
  ahead: readonly QueuedDemand[],
  nowMs: number,
): number | null {
  const free = new Map<Node, Resources>();
  const ends: End[] = [];
  const latestFirst = (a: End, b: End): number => b.atMs - a.atMs;
  for (const node of state.nodes.values()) {
    if (free.size === MAX_NODES) break;
    if (capacityFor(queued, node) === 0) continue;
    free.set(node, node.free);
    for (const grant of node.grants) {
      const atMs = endMs(grant, nowMs);
      if (atMs < Infinity) ends.push({ node, held: bookedBy(grant), atMs });
    }
  }
  ends.sort(latestFirst);
  let atMs = nowMs;
  let steps = 0;

  /** Moves time on until `width` tasks fit, and starts them. */
  const start = (next: QueuedDemand, nodes: readonly Node[]): boolean => {
    const roomOn = (node: Node): number =>
      atMs > lastStartMs(node, durationOf(next))
        ? 0
        : Math.min(tasksIn(next, node, free.get(node) ?? NONE), capacityFor(next, node));
    const closing = nodes.filter((node) => node.closing !== undefined);
    const roomOnClosing = (): number => closing.reduce((sum, node) => sum + roomOn(node), 0);
    let left = widthOf(next);
    let room = nodes.reduce((sum, node) => sum + roomOn(node), 0);
    steps += nodes.length;
    while (room < left) {
      const end = ends.pop();
      if (end === undefined) return false;
      room -= roomOn(end.node);
      free.set(end.node, add(free.get(end.node) ?? NONE, end.held));
      room += roomOn(end.node);
      room -= roomOnClosing();
      atMs = end.atMs;
      room += roomOnClosing();
      steps += closing.length;
      if (steps >= MAX_STEPS) return false;
    }
    for (const node of nodes) {
      const tasks = Math.min(left, roomOn(node));
      if (tasks === 0) continue;
      const held = bookingFor(state, next, node, free.get(node) ?? NONE, tasks);
      free.set(node, excess(free.get(node) ?? NONE, held));
      const end = { node, held, atMs: atMs + durationOf(next) };
      if (end.atMs < Infinity) insertSorted(ends, end, latestFirst);
      left -= tasks;
    }
    return steps < MAX_STEPS;
  };

  for (const next of ahead) {
    const nodes = [...free.keys()].filter((node) => capacityFor(next, node) > 0);
    // One that mostly runs elsewhere is not in this demand's way.
    if (nodes.reduce((sum, node) => sum + capacityFor(next, node), 0) < widthOf(next)) continue;
    for (let left = waitingTasks(next); left > 0; left -= widthOf(next)) {
      if (!start(next, nodes)) return null;
    }
  }
  return start(queued, [...free.keys()]) ? atMs : null;
}
