/** What one pass of the allocator gathers as it goes. Nothing here outlives it. */
import { add, excess, isNone, least, NONE, type Resources } from "../protocol/resources.ts";
import type { Way } from "../protocol/slot.ts";
import { outsideLanes } from "./nodes.ts";
import { fairShares, pastLimit } from "./roles.ts";
import type { Allocator, Earmark, Fit, Grant, Node, QueuedDemand, Role, Share } from "./state.ts";

export type Decision =
  /** All for one demand. */
  | { readonly type: "offer"; readonly queued: QueuedDemand; readonly grants: Grant[] }
  | { readonly type: "rescind"; readonly grant: Grant }
  | { readonly type: "preempt"; readonly grant: Grant; readonly way: Way }
  | { readonly type: "resume"; readonly grant: Grant };

/** How the cluster will look when a held demand can start. */
export interface Shadow {
  /** Infinity if it waits for a task with no time limit. */
  readonly atMs: number;
  readonly free: Map<Node, Resources>;
  /** How many more of its tasks would fit then than it needs. */
  surplus: number;
  /** It needs what some borrower keeps while frozen. */
  readonly awaitsBorrowers: boolean;
}

export interface Holding {
  readonly queued: QueuedDemand;
  readonly sites: Set<Node>;
  /** Worked out only when something could run on one of its sites. */
  shadow: Shadow | null;
  /** It has kept a task from free resources. */
  hasRefused: boolean;
}

export interface Pass {
  readonly state: Allocator;
  readonly nowMs: number;
  readonly decisions: Decision[];
  /** Offers made so far, so that a demand gets one offer on each node. */
  readonly offers: Map<QueuedDemand, { grants: Grant[]; byNode: Map<Node, Grant> }>;
  /** In order of rank. */
  readonly holdings: Holding[];
  /** Demands that a hold has kept from free resources. */
  readonly refused: Set<QueuedDemand>;
  readonly earmarks: Earmark[];
  readonly earmarked: Map<Node, Resources>;
  /** Tasks that will start once their victims have gone. */
  readonly provided: Map<QueuedDemand, number>;
  /** What a role may not take, as a demand further up waits for that much of its limit. */
  readonly capped: Map<Role, Resources>;
  /** Who has won the next place on a contested node. */
  readonly lots: Map<Node, Share>;
  /** Those whose `shutOutAt` it has set. */
  readonly shutOut: Fit[];
  fairShares: Map<Role, number> | null;
  wakeAtMs: number;
}

export function startPass(state: Allocator, nowMs: number): Pass {
  if (state.clock !== undefined) state.clock.nowMs = nowMs;
  return {
    state,
    nowMs,
    decisions: [],
    offers: new Map(),
    holdings: [],
    refused: new Set(),
    earmarks: [],
    earmarked: new Map(),
    provided: new Map(),
    capped: new Map(),
    lots: new Map(),
    shutOut: [],
    fairShares: null,
    wakeAtMs: Infinity,
  };
}

export function wakeAt(pass: Pass, atMs: number): void {
  pass.wakeAtMs = Math.min(pass.wakeAtMs, atMs);
}

export function fairShareOf(pass: Pass, role: Role): number {
  pass.fairShares ??= fairShares(pass.state);
  return pass.fairShares.get(role) ?? 0;
}

/** Keeps `over` of the role's limit for work that wants `wanted`, unless a service would have to end. */
export function awaitLimit(pass: Pass, role: Role, wanted: Resources, over: Resources): void {
  if (!isNone(pastLimit(role, wanted, role.permanent))) return;
  pass.capped.set(role, add(pass.capped.get(role) ?? NONE, over));
}

export function earmark(pass: Pass, mark: Earmark): void {
  pass.earmarks.push(mark);
  pass.earmarked.set(mark.node, add(pass.earmarked.get(mark.node) ?? NONE, mark.resources));
}

/** What a task of this duration could have on the node now, holds aside. */
export function roomOn(pass: Pass, node: Node, durationMs: number): Resources {
  const room = outsideLanes(node, node.free, durationMs);
  const kept = pass.earmarked.get(node);
  return kept === undefined ? room : least(room, excess(add(room, node.leaving), kept));
}
