/**
 * The end of every circle of claims. losses.ts foresees the usual ones, but several claims can undo
 * each other in too many ways. So a claimant that keeps preempting and gains nothing must pause.
 */

import { ensure, keepNewest } from "../protocol/collections.ts";
import type { Allocator, Grant, Ground, QueuedDemand } from "./state.ts";

/** Times that it may preempt for no gain. A guarantee has most, so that its rival pauses first. */
const MAX_IN_VAIN: Record<Ground, number> = { "fair-share": 2, interactive: 3, guarantee: 5 };
/** Doubled each time, so that a task of any length gets to finish in between. */
const FIRST_PAUSE_MS = 10_000;
const MAX_PAUSE_MS = 24 * 3_600_000;
/** A claimant that has been free to preempt for so long, and has not, starts afresh. */
const CALM_MS = 10 * 60_000;
const MAX_CLAIMANTS = 10_000;

function keyOf({ share }: QueuedDemand | Grant, demand: string): string {
  return `${share.framework} ${demand}`;
}

/** Call it once a demand has preempted. `coming` are its tasks that have an offer or an earmark. */
export function notePreemption(
  { claimants }: Allocator,
  queued: QueuedDemand,
  ground: Ground,
  coming: number,
  nowMs: number,
): void {
  const key = keyOf(queued, queued.demand.id);
  if (nowMs >= (claimants.get(key)?.freeAtMs ?? Infinity) + CALM_MS) claimants.delete(key);
  const claimant = ensure(claimants, key, () => ({ slots: 0, most: 0, inVain: 0, freeAtMs: 0 }));
  const reach = claimant.slots + coming;
  claimant.inVain = reach > claimant.most ? 0 : claimant.inVain + 1;
  claimant.most = Math.max(claimant.most, reach);
  const over = claimant.inVain - MAX_IN_VAIN[ground];
  claimant.freeAtMs = nowMs + (over < 0 ? 0 : Math.min(MAX_PAUSE_MS, FIRST_PAUSE_MS * 2 ** over));
  keepNewest(claimants, MAX_CLAIMANTS);
}

/** Call it as a slot comes or goes. One that ends by itself shows that its demand gets work done. */
export function countSlot({ claimants }: Allocator, grant: Grant, sign: 1 | -1): void {
  if (claimants.size === 0) return;
  const key = keyOf(grant, grant.demand);
  const claimant = claimants.get(key);
  if (sign < 0 && !grant.slot?.leaving) claimants.delete(key);
  else if (claimant !== undefined) claimant.slots += sign;
}

/** How much longer the demand must not preempt. Zero if it may. */
export function pauseLeftMs({ claimants }: Allocator, queued: QueuedDemand, nowMs: number): number {
  return Math.max(0, (claimants.get(keyOf(queued, queued.demand.id))?.freeAtMs ?? nowMs) - nowMs);
}
