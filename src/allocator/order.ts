/** The queue policies. Each gives a demand a fixed place, so the queue is never sorted again. */
import { compareNumbers } from "../protocol/collections.ts";
import type { Demand } from "../protocol/demand.ts";
import { dominantShare, times } from "../protocol/resources.ts";
import { priority, standingOf } from "./priority.ts";
import type { Allocator, Place, QueuedDemand, Share } from "./state.ts";

/** Nothing is passed by a job that came this much later. */
const MAX_DEFERRAL_MS = 3 * 86_400_000;
/** A job that would keep the whole cluster busy this long is deferred by half of that. */
const HALF_DEFERRED_WORK_MS = 60_000;

export function placeOf(
  state: Allocator,
  share: Share,
  demand: Demand,
  submittedMs: number,
): Place {
  if (demand.displaced) return { eraMs: -Infinity, deadlineMs: submittedMs };
  switch (state.settings.policy) {
    case "fcfs":
    case "easy":
      return { eraMs: submittedMs, deadlineMs: 0 };
    case "ubis": {
      // All priorities grow at one rate, so their order at time zero is their order for ever.
      const atZero = priority(
        standingOf(state, demand, -submittedMs),
        state.settings.priorityWeights,
      );
      return { eraMs: 0, deadlineMs: -atZero };
    }
    case "default":
      return byVirtualDeadline(state, share, demand, submittedMs);
  }
}

/**
 * Small and short jobs go first, by a deadline that nobody can pass for ever. Nothing is known of a
 * job with no time limit, so it starts an era: it neither passes nor is passed.
 */
function byVirtualDeadline(
  state: Allocator,
  share: Share,
  demand: Demand,
  submittedMs: number,
): Place {
  if (demand.durationMs === undefined) {
    share.barrierMs = Math.max(share.barrierMs, submittedMs);
    return { eraMs: submittedMs, deadlineMs: -Infinity };
  }
  const part = dominantShare(times(demand.resources, demand.count), state.total);
  const workMs = part * Math.min(demand.expectedMs ?? Infinity, demand.durationMs);
  // It nears its bound and never meets it: were it cut off there, all large jobs would tie.
  const deferralMs = (MAX_DEFERRAL_MS * workMs) / (workMs + HALF_DEFERRED_WORK_MS);
  return {
    eraMs: Math.min(share.barrierMs, submittedMs),
    deadlineMs: submittedMs + deferralMs,
  };
}

/** Between users, priorities count for nothing. */
export function byPlace(a: QueuedDemand, b: QueuedDemand): number {
  return (
    compareNumbers(a.eraMs, b.eraMs) ||
    compareNumbers(a.deadlineMs, b.deadlineMs) ||
    (a.demand.order ?? 0) - (b.demand.order ?? 0) ||
    a.serial - b.serial
  );
}

export function byPriority(a: QueuedDemand, b: QueuedDemand): number {
  return (b.demand.priority ?? 0) - (a.demand.priority ?? 0) || byPlace(a, b);
}

/** For two demands of one role. */
export function isQueuedBefore(a: QueuedDemand, b: QueuedDemand): boolean {
  return (a.demand.user === b.demand.user ? byPriority(a, b) : byPlace(a, b)) < 0;
}
