/** Chooses the node and the devices where a task costs least of what the mix could use. */

import { devicesIn, hasShare, partOf, takeGpus, timesGpusFit } from "../../protocol/gpu-room.ts";
import { add, type Resources, SCALE } from "../../protocol/resources.ts";
import { hasRoom, matches, sizeOn, visitOpenWithGpus } from "../fits.ts";
import { sampleFreed } from "../freed.ts";
import type { Allocator, Fit, Mix, Node, QueuedDemand } from "../state.ts";
import { gpusIn, onDevices, withoutDevices } from "./devices.ts";
import { usableGpus, type Vacancy } from "./mix.ts";

/** The nodes compared for a task: the first that are open to it, and then a sample of all. */
const MAX_FIRST = 3;
const MAX_COMPARED = 64;
const MAX_SAMPLED_ROWS = 512;
/** Shares aside, nodes differ in cost only as much as the requests in the mix do. */
const COMPARED_PER_KIND = 3;
/** Costs are in thousandths of a GPU. Those closer than this are equal. */
const TIE = 0.01;

/** What would be free beside a task of that size, but for its GPUs. */
function vacancyBeside(node: Node, { cpus = 0, mem = 0 }: Resources, free: number[]): Vacancy {
  const left = node.free;
  return { devices: node.gpus, free, cpus: (left.cpus ?? 0) - cpus, mem: (left.mem ?? 0) - mem };
}

/** Takes `count` times `part` from both `vacancy` and `allowed`, which must have as much. */
function takeCheapest(
  mix: Mix,
  vacancy: Vacancy,
  allowed: number[],
  part: number,
  count: number,
): number[] {
  const { devices, free } = vacancy;
  const leftWithout = (at: number): number => {
    const before = free[at] as number;
    free[at] = before - part;
    const left = usableGpus(mix, vacancy) - (TIE * before) / SCALE;
    free[at] = before;
    return left;
  };
  const positions: number[] = [];
  while (positions.length < count) {
    const unlike: number[] = [];
    for (let at = 0; at < allowed.length; at++) {
      const isLike = (other: number): boolean =>
        free[other] === free[at] && devices[other]?.model === devices[at]?.model;
      if ((allowed[at] as number) >= part && !unlike.some(isLike)) unlike.push(at);
    }
    // A share breaks into a whole device only if it must, whatever the mix has been so far.
    const broken = unlike.filter((at) => (free[at] as number) < SCALE);
    const choices = broken.length > 0 ? broken : unlike;
    const lefts = choices.length > 1 ? choices.map(leftWithout) : [0];
    const best = choices[lefts.indexOf(Math.max(...lefts))];
    if (best === undefined) throw new Error("too few GPUs have room");
    takeGpus(allowed, part, [best]);
    takeGpus(free, part, [best]);
    positions.push(best);
  }
  return positions;
}

/** `size` with its devices, each of which gives `part` out of `allowed`. */
function book(
  { mix }: Allocator,
  node: Node,
  size: Resources,
  allowed: number[],
  part: number,
): Resources {
  const vacancy = vacancyBeside(node, size, gpusIn(node, node.free));
  const positions = takeCheapest(mix, vacancy, allowed, part, (size.gpus ?? 0) / part);
  return add(size, onDevices(node, part, positions));
}

/** The booking for so many tasks, which `tasksIn` has found to fit in `room`. */
export function bookingFor(
  state: Allocator,
  queued: QueuedDemand,
  node: Node,
  room: Resources,
  tasks: number,
): Resources {
  return deviceBooking(state, queued, node, room, sizeOn(queued, node, tasks));
}

/** The same, given what those tasks take. */
export function deviceBooking(
  state: Allocator,
  { demand, fit }: QueuedDemand,
  node: Node,
  room: Resources,
  size: Resources,
): Resources {
  if (!size.gpus) return size;
  const isAll = demand.whole === "agent";
  const part = isAll ? SCALE : partOf(demand.resources.gpus ?? 0);
  return book(state, node, size, gpusIn(node, room, isAll ? [] : fit.gpuTypes), part);
}

/** For an open-ended offer: all of `room`, less the fragments that its tasks could not use. */
export function bookingOfAll(
  state: Allocator,
  { demand, fit }: QueuedDemand,
  node: Node,
  room: Resources,
): Resources {
  const { gpus = 0, ...rest } = withoutDevices(node, room);
  const part = partOf(demand.resources.gpus || SCALE);
  const allowed = gpusIn(node, room, fit.gpuTypes);
  const parts = Math.min(timesGpusFit(allowed, part), Math.floor(gpus / part));
  return parts === 0 ? rest : book(state, node, { ...rest, gpus: parts * part }, allowed, part);
}

/** Of equals, the node with the fewest free GPUs costs least, which keeps others whole. */
function costOn(mix: Mix, { resources, gpuTypes }: Fit, node: Node): number {
  if (!node.free.gpus) return 0;
  if (node.worth?.room !== node.free || node.worth.weighed !== mix.weighed) {
    const free = gpusIn(node, node.free);
    const usable = usableGpus(mix, vacancyBeside(node, {}, free));
    node.worth = { room: node.free, weighed: mix.weighed, free, usable };
  }
  const { free, usable } = node.worth;
  const { gpus } = resources;
  if (!gpus) return usable - usableGpus(mix, vacancyBeside(node, resources, free));
  const vacancy = vacancyBeside(node, resources, free.slice());
  const allowed = gpuTypes.length > 0 ? gpusIn(node, node.free, gpuTypes) : free.slice();
  takeCheapest(mix, vacancy, allowed, partOf(gpus), devicesIn(gpus));
  return usable - usableGpus(mix, vacancy) + (TIE * node.free.gpus) / SCALE;
}

/**
 * Visits the nodes with GPUs that have room, until `visit` returns true. A bounded number of them
 * are compared, and come first, cheapest first. A task that wants no GPU may find one at no cost.
 */
export function visitCheapest(state: Allocator, fit: Fit, visit: (node: Node) => boolean): void {
  const first: Node[] = [];
  const hasMore = visitOpenWithGpus(state, fit, (node) => first.push(node) === MAX_FIRST);
  if (first.length === 0) return;
  const few = Math.min(MAX_COMPARED, COMPARED_PER_KIND * state.mix.weighed.length);
  const most = hasShare(fit.resources) ? MAX_COMPARED : few;
  const nodes: Node[] = [];
  const costs: number[] = [];
  const compare = (node: Node): boolean => {
    const cost = costOn(state.mix, fit, node);
    nodes.push(node);
    costs.push(cost);
    return nodes.length >= most || (cost < TIE && !fit.resources.gpus);
  };
  if (!first.some(compare) && hasMore) {
    // The sample changes only as such nodes change, so `plan` sees what a pass would.
    sampleFreed(state.freed.withGpus, MAX_SAMPLED_ROWS, state.gpuTurns, fit.resources, (node) => {
      const isNew = matches(node, fit.require) && hasRoom(node, fit) && !first.includes(node);
      return isNew && compare(node);
    });
  }
  for (let left = nodes.length; left > 0; left--) {
    const at = costs.indexOf(Math.min(...costs));
    if (visit(nodes[at] as Node)) return;
    costs[at] = Infinity;
  }
  visitOpenWithGpus(state, fit, (node) => !nodes.includes(node) && visit(node));
}
