/** People ask for far more time than they use, and their next job tends to be like their last. */
import type { Component } from "./job.ts";
import type { Ended } from "./outcomes.ts";

const SAMPLES_KEPT = 2;

/** One of a user's past jobs. It is stored in snapshots. */
export interface Sample {
  readonly ranMs: number;
}

/** Newest last. Call it for each attempt that ends, before the component counts it. */
export function remember(
  past: readonly Sample[],
  component: Component,
  ended: Ended,
): readonly Sample[] {
  const { state, ranMs } = ended;
  const { spec, counts, gangEnds } = component;
  const isWhole = state === "succeeded" || state === "failed";
  // One sample for a whole array or gang.
  const isLast = counts.pending + counts.launched - gangEnds.length === 1;
  if (!isWhole || !isLast || ranMs === undefined || spec.timeLimitMs === undefined) return past;
  return [...past, { ranMs }].slice(-SAMPLES_KEPT);
}

export function expectedMs(
  past: readonly Sample[],
  { spec: { timeLimitMs } }: Component,
): number | undefined {
  if (timeLimitMs === undefined || past.length === 0) return undefined;
  const meanMs = past.reduce((sum, { ranMs }) => sum + ranMs, 0) / past.length;
  return Math.max(1, Math.sqrt(Math.min(meanMs, timeLimitMs) * timeLimitMs));
}
