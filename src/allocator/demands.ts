/** Keeps waiting demands in their queues, grouped by shape. */

import { adapt } from "../protocol/adapt.ts";
import { reaches } from "../protocol/capabilities.ts";
import { ensure, insertSorted, removeSorted } from "../protocol/collections.ts";
import { type Demand, demandSchema, featureLabel } from "../protocol/demand.ts";
import type { Constraints } from "../protocol/job-spec.ts";
import { avoidance } from "./avoid.ts";
import { fitFor, markedAs } from "./fits.ts";
import { learn } from "./gpus/mix.ts";
import { capabilityLabel, imageLabel } from "./nodes.ts";
import { byPriority, placeOf } from "./order.ts";
import { countWaiting, refreshWaiting, shareOf } from "./roles.ts";
import {
  type Allocator,
  fixedPortsOf,
  type Node,
  nextSerial,
  type QueuedDemand,
  type Shape,
  type Share,
  waitingTasks,
  widthOf,
} from "./state.ts";

const NO_PARTS: readonly QueuedDemand[] = [];

export function findDemand(
  state: Allocator,
  framework: string,
  id: string,
): QueuedDemand | undefined {
  return state.demands.get(framework)?.get(id);
}

/** Replaces any demand of that id, which keeps its age, its offers and its refusals. */
export function setDemand(
  state: Allocator,
  framework: string,
  demand: Demand,
  nowMs: number,
): void {
  const before = findDemand(state, framework, demand.id);
  const share = shareOf(state, demand.role, framework);
  const queued = makeQueued(
    state,
    share,
    demand,
    before?.submittedMs ?? nowMs - (demand.ageMs ?? 0),
  );
  if (before !== undefined) {
    dequeue(state, before);
    queued.offered = before.offered;
    queued.refusals = before.refusals;
  } else {
    for (const { fit, count } of demand.parts ? queued.parts : [queued])
      learn(state.mix, fit, count);
  }
  ensure(state.demands, framework, () => new Map()).set(demand.id, queued);
  requeue(state, queued);
}

/** For one that the allocator has made itself. It replaces any of its id. */
export function putDemand(state: Allocator, queued: QueuedDemand): void {
  const demands = ensure(state.demands, queued.share.framework, () => new Map());
  const before = demands.get(queued.demand.id);
  if (before !== undefined) dequeue(state, before);
  demands.set(queued.demand.id, queued);
  requeue(state, queued);
}

export function makeQueued(
  state: Allocator,
  share: Share,
  demand: Demand,
  submittedMs: number,
): QueuedDemand {
  const queued = queuedWithin(state, share, demand, submittedMs);
  const elsewhere = avoidance(state, queued);
  if (elsewhere === undefined) return queued;
  const narrowed = queuedWithin(state, share, demand, submittedMs, elsewhere);
  return { ...narrowed, eraMs: queued.eraMs, deadlineMs: queued.deadlineMs };
}

function queuedWithin(
  state: Allocator,
  share: Share,
  demand: Demand,
  submittedMs: number,
  bounds?: Constraints,
): QueuedDemand {
  const { prefer = {}, image } = demand;
  const require: Constraints = Object.assign(
    {},
    demand.require,
    demand.exclude && markedAs("excluded", demand.exclude),
    bounds,
    image ? { [featureLabel("containers")]: ["true"] } : undefined,
  );
  for (const name of adapt(demandSchema, demand, []).missing) {
    if (reaches(name, "agent")) require[capabilityLabel(name)] = ["true"];
  }
  const hasPreference = Object.keys(prefer).length > 0;
  const { eraMs, deadlineMs } = placeOf(state, share, demand, submittedMs);
  const queued: QueuedDemand = {
    serial: nextSerial(state),
    share,
    demand,
    submittedMs,
    eraMs,
    deadlineMs,
    fit: fitFor(state, demand, require),
    preferred: hasPreference
      ? fitFor(state, demand, Object.assign({}, require, markedAs("preferred", prefer)))
      : null,
    cached: image ? fitFor(state, demand, { ...require, [imageLabel(image)]: ["true"] }) : null,
    parts: NO_PARTS,
    borrower: null,
    count: demand.count,
    offered: 0,
    shape: null,
    counted: 0,
    hold: null,
    refusals: null,
  };
  if (demand.parts === undefined) return queued;
  const parts = demand.parts.map(({ name, ...part }) => ({
    ...queued,
    demand: { ...part, id: name, role: demand.role, durationMs: demand.durationMs, gang: true },
    fit: fitFor(state, part, { ...require, ...part.require }),
    count: part.count,
  }));
  return { ...queued, parts };
}

export function setCount(state: Allocator, framework: string, id: string, count: number): void {
  const queued = findDemand(state, framework, id);
  if (queued === undefined) return;
  // The size of a gang is part of its shape.
  if (queued.demand.gang) dequeue(state, queued);
  if (count > queued.count) state.isDirty = true;
  queued.count = count;
  requeue(state, queued);
}

/** `queued` may have been replaced since the offer was made. */
export function setOffered(
  state: Allocator,
  { share, demand }: QueuedDemand,
  change: number,
): void {
  const queued = findDemand(state, share.framework, demand.id);
  if (queued === undefined) return;
  queued.offered = Math.max(0, queued.offered + change);
  requeue(state, queued);
}

export function dropDemands(state: Allocator, framework: string): void {
  // From the back, where removal is cheap.
  for (const queued of [...(state.demands.get(framework)?.values() ?? [])].reverse()) {
    dequeue(state, queued);
    // They will be stated again from the oldest, and that draws the eras anew.
    queued.share.barrierMs = -Infinity;
  }
  state.demands.delete(framework);
}

/** A new leader placed its first demands before it knew how large the cluster is. */
export function placeDemandsAgain(state: Allocator): void {
  for (const demands of state.demands.values()) {
    const oldestFirst = [...demands.values()].sort((a, b) => a.submittedMs - b.submittedMs);
    for (const queued of oldestFirst.toReversed()) {
      dequeue(state, queued);
      queued.share.barrierMs = -Infinity;
    }
    for (const queued of oldestFirst) {
      Object.assign(queued, placeOf(state, queued.share, queued.demand, queued.submittedMs));
      requeue(state, queued);
    }
  }
}

export function refuse(state: Allocator, queued: QueuedDemand, node: Node, untilMs: number): void {
  dequeue(state, queued);
  queued.refusals ??= new Map();
  queued.refusals.set(node, untilMs);
  requeue(state, queued);
}

export function forgetRefusals(state: Allocator, framework: string): void {
  for (const queued of state.demands.get(framework)?.values() ?? []) queued.refusals?.clear();
  state.isDirty = true;
}

export function isWaiting(state: Allocator, queued: QueuedDemand): boolean {
  return queued.shape !== null || state.interactive.has(queued);
}

function requeue(state: Allocator, queued: QueuedDemand): void {
  if (waitingTasks(queued) > 0) {
    if (!isWaiting(state, queued)) enqueue(state, queued);
    countWaiting(state, queued, waitingTasks(queued));
    return;
  }
  dequeue(state, queued);
  if (queued.count === 0 && queued.offered === 0) {
    state.demands.get(queued.share.framework)?.delete(queued.demand.id);
  }
}

function shapeKey(queued: QueuedDemand): string {
  const { demand, refusals } = queued;
  // These depend on where this very demand has been.
  const isPlain = demand.maxPerAgent === undefined && refusals === null && !demand.parts;
  const own = isPlain && queued.borrower === null ? null : demand.id;
  const { resources, prefer, durationMs, takesLanes, openEnded, image, whole, perAgent } = demand;
  const where = [queued.fit.require, prefer, image, fixedPortsOf(queued), demand.queue, own];
  const size = [resources, demand.gpuType, widthOf(queued), whole, perAgent];
  return JSON.stringify([size, durationMs, takesLanes, openEnded, demand.mayBorrow, where]);
}

export function preferenceKey({ demand }: QueuedDemand): string {
  return JSON.stringify(demand.prefer);
}

function byFirstDemand(a: Shape, b: Shape): number {
  return byPriority(a.demands[0] as QueuedDemand, b.demands[0] as QueuedDemand);
}

function enqueue(state: Allocator, queued: QueuedDemand): void {
  state.isDirty = true;
  if (queued.demand.interactive) {
    state.interactive.add(queued);
    return;
  }
  const { share } = queued;
  const user = queued.demand.user ?? "";
  const queue = ensure(share.queues, user, () => ({
    share,
    user,
    shapes: [],
    byKey: new Map(),
    fits: new Map(),
    servedNearAtMs: new Map(),
  }));
  const key = shapeKey(queued);
  const shape = ensure(queue.byKey, key, () => ({
    key,
    queue,
    fit: queued.fit,
    demands: [],
    tasks: 0,
    wished: 0,
    skippingSinceMs: Infinity,
  }));
  const [first] = shape.demands;
  if (first === undefined) countFit(shape, 1);
  const becomesFirst = first === undefined || byPriority(queued, first) < 0;
  if (first !== undefined && becomesFirst) removeSorted(queue.shapes, shape, byFirstDemand);
  insertSorted(shape.demands, queued, byPriority);
  if (becomesFirst) insertSorted(queue.shapes, shape, byFirstDemand);
  if (queued.preferred !== null)
    ensure(state.byPreference, preferenceKey(queued), () => new Set()).add(shape);
  queued.shape = shape;
  state.waiting.add(share.role);
}

function countFit({ queue: { fits }, fit }: Shape, change: number): void {
  const shapes = (fits.get(fit) ?? 0) + change;
  if (shapes > 0) fits.set(fit, shapes);
  else fits.delete(fit);
}

function dequeue(state: Allocator, queued: QueuedDemand): void {
  const { shape, share } = queued;
  // What waited behind it may now go.
  if (state.interactive.delete(queued) || shape !== null) state.isDirty = true;
  if (shape === null) return;
  const { queue } = shape;
  const wasFirst = shape.demands[0] === queued;
  if (wasFirst) removeSorted(queue.shapes, shape, byFirstDemand);
  removeSorted(shape.demands, queued, byPriority);
  countWaiting(state, queued, 0);
  queued.shape = null;
  if (shape.demands.length > 0) {
    if (wasFirst) insertSorted(queue.shapes, shape, byFirstDemand);
    return;
  }
  queue.byKey.delete(shape.key);
  countFit(shape, -1);
  if (queued.preferred !== null) {
    const rivals = state.byPreference.get(preferenceKey(queued));
    rivals?.delete(shape);
    if (rivals?.size === 0) state.byPreference.delete(preferenceKey(queued));
  }
  if (queue.shapes.length > 0) return;
  share.queues.delete(queue.user);
  refreshWaiting(state, share.role);
}
