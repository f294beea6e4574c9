/** Chooses the node and the devices where a task costs least of what the mix could use. */
import { devicesIn, partOf, takeGpus, timesGpusFit } from "../../protocol/gpu-room.ts";
import { add, type Resources, SCALE } from "../../protocol/resources.ts";
import { hasRoom, matches, sizeOn, visitOpenWithGpus } from "../fits.ts";
import type { Allocator, Fit, Mix, Node, QueuedDemand } from "../state.ts";
import { gpusIn, onDevices, withoutDevices } from "./devices.ts";
import { usableGpus, type Vacancy } from "./mix.ts";

/** The nodes compared for a task: the first that are open to it, and then a sample of all. */
const MAX_FIRST = 8;
const MAX_COMPARED = 48;
const MAX_SAMPLED = 256;
/** Primes above the most agents that a cluster has, so that a sample meets no node twice. */
const STRIDES = [1_000_003, 1_299_709, 1_618_033, 2_750_159, 3_497_861, 4_256_233, 5_800_079];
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
    const lefts = unlike.length > 1 ? unlike.map(leftWithout) : [0];
    const best = unlike[lefts.indexOf(Math.max(...lefts))];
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

/** Visits a sample of the nodes with GPUs that have room. It changes only as GPU nodes are lent. */
function visitSample(state: Allocator, fit: Fit, visit: (node: Node) => boolean): void {
  const { gpuNodes, gpuTurns } = state;
  const stride = STRIDES[gpuTurns % STRIDES.length] as number;
  const [cpus, mem] = [fit.resources.cpus ?? 0, fit.resources.mem ?? 0];
  const log = state.freed.withGpus;
  let at = Math.imul(gpuTurns, 0x9e3779b1) >>> 8;
  for (let left = Math.min(MAX_SAMPLED, gpuNodes.length); left > 0; left--) {
    at = (at + stride) % gpuNodes.length;
    const node = gpuNodes[at] as Node;
    if ((log.cpus[node.row] as number) < cpus || (log.mem[node.row] as number) < mem) continue;
    if (hasRoom(node, fit) && matches(node, fit.require) && visit(node)) return;
  }
}

/**
 * Visits the nodes with GPUs that have room, until `visit` returns true. A bounded number of them
 * are compared, and come first, cheapest first. A task that wants no GPU may find one at no cost.
 */
export function visitCheapest(state: Allocator, fit: Fit, visit: (node: Node) => boolean): void {
  const costs = new Map<Node, number>();
  let isEnough = false;
  const compare = (node: Node): boolean => {
    if (costs.has(node)) return false;
    const cost = costOn(state.mix, fit, node);
    costs.set(node, cost);
    isEnough = costs.size === MAX_COMPARED || (cost < TIE && !fit.resources.gpus);
    return isEnough;
  };
  const hasMore = visitOpenWithGpus(
    state,
    fit,
    (node) => compare(node) || costs.size === MAX_FIRST,
  );
  if (hasMore && !isEnough) visitSample(state, fit, compare);
  for (const [node] of [...costs].sort((a, b) => a[1] - b[1])) if (visit(node)) return;
  if (hasMore) visitOpenWithGpus(state, fit, (node) => !costs.has(node) && visit(node));
}
