/**
 * The UBIS priority of a job, waiting or running. The published terms have no common unit, so each
 * is scaled here to be about 1 when it is large. The three that measure a job's hardship have no
 * ceiling, so that no job waits, or is preempted, for ever.
 */

import type { PriorityWeights } from "./settings.ts";
import type { Allocator } from "./state.ts";

interface Standing {
  /** The part of the cluster that its role's weight entitles it to, and what it has had lately. */
  readonly targetUsage: number;
  readonly actualUsage: number;
  readonly queuedMs: number;
  readonly nodesWithImage: number;
  readonly nodesNeeded: number;
  readonly preemptions: number;
  readonly preemptedMs: number;
  /** From 0 to 1. */
  readonly freePart: number;
  readonly isInteractive: boolean;
}

export const TERM_NAMES = [
  "usage",
  "queued",
  "image",
  "preemptions",
  "preempted",
  "free",
  "interactive",
] as const;

const QUEUED_UNIT_MS = 86_400_000;
const PREEMPTED_UNIT_MS = 3_600_000;
const PREEMPTIONS_UNIT = 5;

/** Already weighted, in the order of TERM_NAMES. */
export function priorityTerms(standing: Standing, weights: PriorityWeights): number[] {
  const { nodesWithImage, nodesNeeded } = standing;
  const terms = [
    standing.targetUsage - standing.actualUsage,
    standing.queuedMs / QUEUED_UNIT_MS,
    (nodesWithImage - nodesNeeded) / Math.max(nodesWithImage, nodesNeeded, 1),
    standing.preemptions / PREEMPTIONS_UNIT,
    standing.preemptedMs / PREEMPTED_UNIT_MS,
    standing.freePart,
    standing.isInteractive ? 1 : 0,
  ];
  return terms.map((term, i) => term * (weights[i] ?? 0));
}

export function priority(standing: Standing, weights: PriorityWeights): number {
  return priorityTerms(standing, weights).reduce((sum, term) => sum + term);
}

/** Of a demand or of a slot. */
interface History {
  readonly image?: string | undefined;
  readonly gang?: boolean | string | undefined;
  readonly count?: number;
  readonly preemptions?: number | undefined;
  readonly preemptedMs?: number | undefined;
  readonly interactive?: boolean | undefined;
}

/** With nothing for the terms that are the same for all jobs of a role. */
export function standingOf(state: Allocator, job: History, queuedMs: number): Standing {
  return {
    targetUsage: 0,
    actualUsage: 0,
    queuedMs,
    nodesWithImage: job.image === undefined ? 0 : (state.imageHolders.get(job.image) ?? 0),
    nodesNeeded: job.image === undefined ? 0 : typeof job.gang === "boolean" ? (job.count ?? 1) : 1,
    preemptions: job.preemptions ?? 0,
    preemptedMs: job.preemptedMs ?? 0,
    freePart: 0,
    isInteractive: job.interactive === true,
  };
}
