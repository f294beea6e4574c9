/** Keeps waiting demands in their queues, grouped by shape. */

import { ensure, insertSorted, removeSorted } from "../protocol/collections.ts";
import { type Demand, featureLabel } from "../protocol/demand.ts";
import type { Constraints } from "../protocol/job-spec.ts";
import { fitFor } from "./fits.ts";
import { imageLabel } from "./nodes.ts";
import { byPriority, placeOf } from "./order.ts";
import { refreshWaiting, shareOf } from "./roles.ts";
import {
  type Allocator,
  type Entry,
  fixedPortsOf,
  type Node,
  nextSerial,
  type Shape,
  type Share,
  waitingTasks,
  widthOf,
} from "./state.ts";

const NO_PARTS: readonly Entry[] = [];

export function entryOf(state: Allocator, framework: string, id: string): Entry | undefined {
  return state.entries.get(framework)?.get(id);
}

/** Replaces any demand of that id, which keeps its age, its offers and its refusals. */
export function setDemand(
  state: Allocator,
  framework: string,
  demand: Demand,
  nowMs: number,
): void {
  const before = entryOf(state, framework, demand.id);
  const share = shareOf(state, demand.role, framework);
  const entry = makeEntry(state, share, demand, before?.submittedMs ?? nowMs - (demand.ageMs ?? 0));
  if (before !== undefined) {
    dequeue(state, before);
    entry.offered = before.offered;
    entry.refusals = before.refusals;
  }
  ensure(state.entries, framework, () => new Map()).set(demand.id, entry);
  requeue(state, entry);
}

export function makeEntry(
  state: Allocator,
  share: Share,
  demand: Demand,
  submittedMs: number,
): Entry {
  const { resources, prefer = {}, image } = demand;
  const require = { ...demand.require, ...(image && { [featureLabel("containers")]: ["true"] }) };
  const hasPreference = Object.keys(prefer).length > 0;
  const entry: Entry = {
    serial: nextSerial(state),
    share,
    demand,
    submittedMs,
    ...placeOf(state, share, demand, submittedMs),
    fit: fitFor(state, resources, require),
    preferred: hasPreference ? fitFor(state, resources, both(require, prefer)) : null,
    cached: image ? fitFor(state, resources, { ...require, [imageLabel(image)]: ["true"] }) : null,
    parts: NO_PARTS,
    count: demand.count,
    offered: 0,
    shape: null,
    hold: null,
    refusals: null,
  };
  if (demand.parts === undefined) return entry;
  const parts = demand.parts.map(({ name, ...part }) => ({
    ...entry,
    demand: { ...part, id: name, role: demand.role, durationMs: demand.durationMs, gang: true },
    fit: fitFor(state, part.resources, { ...require, ...part.require }),
    count: part.count,
  }));
  return { ...entry, parts };
}

function both(require: Constraints, prefer: Constraints): Constraints {
  const merged = { ...require };
  for (const [name, values] of Object.entries(prefer)) {
    merged[name] = values.filter((value) => require[name]?.includes(value) ?? true);
  }
  return merged;
}

export function setCount(state: Allocator, framework: string, id: string, count: number): void {
  const entry = entryOf(state, framework, id);
  if (entry === undefined) return;
  // The size of a gang is part of its shape.
  if (entry.demand.gang) dequeue(state, entry);
  if (count > entry.count) state.isDirty = true;
  entry.count = count;
  requeue(state, entry);
}

/** `entry` may have been replaced since the offer was made. */
export function setOffered(state: Allocator, { share, demand }: Entry, change: number): void {
  const entry = entryOf(state, share.framework, demand.id);
  if (entry === undefined) return;
  entry.offered = Math.max(0, entry.offered + change);
  requeue(state, entry);
}

export function dropDemands(state: Allocator, framework: string): void {
  // From the back, where removal is cheap.
  for (const entry of [...(state.entries.get(framework)?.values() ?? [])].reverse()) {
    dequeue(state, entry);
    // They will be stated again from the oldest, and that draws the eras anew.
    entry.share.barrierMs = -Infinity;
  }
  state.entries.delete(framework);
}

/** A new leader placed its first demands before it knew how large the cluster is. */
export function placeDemandsAgain(state: Allocator): void {
  for (const entries of state.entries.values()) {
    const oldestFirst = [...entries.values()].sort((a, b) => a.submittedMs - b.submittedMs);
    for (const entry of oldestFirst.toReversed()) {
      dequeue(state, entry);
      entry.share.barrierMs = -Infinity;
    }
    for (const entry of oldestFirst) {
      Object.assign(entry, placeOf(state, entry.share, entry.demand, entry.submittedMs));
      requeue(state, entry);
    }
  }
}

export function refuse(state: Allocator, entry: Entry, node: Node, untilMs: number): void {
  dequeue(state, entry);
  entry.refusals ??= new Map();
  entry.refusals.set(node, untilMs);
  requeue(state, entry);
}

export function forgetRefusals(state: Allocator, framework: string): void {
  for (const entry of state.entries.get(framework)?.values() ?? []) entry.refusals?.clear();
  state.isDirty = true;
}

export function isWaiting(state: Allocator, entry: Entry): boolean {
  return entry.shape !== null || state.interactive.has(entry);
}

function requeue(state: Allocator, entry: Entry): void {
  if (waitingTasks(entry) > 0) {
    if (!isWaiting(state, entry)) enqueue(state, entry);
    return;
  }
  dequeue(state, entry);
  if (entry.count === 0 && entry.offered === 0) {
    state.entries.get(entry.share.framework)?.delete(entry.demand.id);
  }
}

function shapeKey(entry: Entry): string {
  const { demand, refusals } = entry;
  // These depend on where this very demand has been.
  const isPlain = demand.maxPerAgent === undefined && refusals === null && !demand.parts;
  const own = isPlain ? null : demand.id;
  const { resources, require, prefer, durationMs, takesLanes, openEnded, image } = demand;
  const where = [require, prefer, image, fixedPortsOf(entry), demand.queue, own];
  return JSON.stringify([resources, widthOf(entry), durationMs, takesLanes, openEnded, where]);
}

export function suitorsKey({ demand }: Entry): string {
  return JSON.stringify(demand.prefer);
}

function byFirstEntry(a: Shape, b: Shape): number {
  return byPriority(a.entries[0] as Entry, b.entries[0] as Entry);
}

function enqueue(state: Allocator, entry: Entry): void {
  state.isDirty = true;
  if (entry.demand.interactive) {
    state.interactive.add(entry);
    return;
  }
  const { share } = entry;
  const user = entry.demand.user ?? "";
  const queue = ensure(share.queues, user, () => ({
    user,
    shapes: [],
    byKey: new Map(),
    servedNearAtMs: new Map(),
  }));
  const key = shapeKey(entry);
  const shape = ensure(queue.byKey, key, () => ({
    key,
    queue,
    entries: [],
    skippingSinceMs: Infinity,
  }));
  const [first] = shape.entries;
  const becomesFirst = first === undefined || byPriority(entry, first) < 0;
  if (first !== undefined && becomesFirst) removeSorted(queue.shapes, shape, byFirstEntry);
  insertSorted(shape.entries, entry, byPriority);
  if (becomesFirst) insertSorted(queue.shapes, shape, byFirstEntry);
  if (entry.preferred !== null)
    ensure(state.suitors, suitorsKey(entry), () => new Set()).add(shape);
  entry.shape = shape;
  state.waiting.add(share.role);
}

function dequeue(state: Allocator, entry: Entry): void {
  const { shape, share } = entry;
  // What waited behind it may now go.
  if (state.interactive.delete(entry) || shape !== null) state.isDirty = true;
  if (shape === null) return;
  const { queue } = shape;
  const wasFirst = shape.entries[0] === entry;
  if (wasFirst) removeSorted(queue.shapes, shape, byFirstEntry);
  removeSorted(shape.entries, entry, byPriority);
  entry.shape = null;
  if (shape.entries.length > 0) {
    if (wasFirst) insertSorted(queue.shapes, shape, byFirstEntry);
    return;
  }
  queue.byKey.delete(shape.key);
  if (entry.preferred !== null) {
    const suitors = state.suitors.get(suitorsKey(entry));
    suitors?.delete(shape);
    if (suitors?.size === 0) state.suitors.delete(suitorsKey(entry));
  }
  if (queue.shapes.length > 0) return;
  share.queues.delete(queue.user);
  refreshWaiting(state, share.role);
}
