/** People ask for far more time than they use, and tend to overshoot by the same factor. */

import type { Component } from "./component.ts";
import type { Ended } from "./job.ts";

const SAMPLES_KEPT = 4;

/** One of a user's past jobs. It is stored in snapshots. */
export interface Sample {
  /** The part of its time limit that it ran for: above 0, and at most 1. */
  readonly used: number;
}

/** Newest last. Call it for each attempt that ends, before the component counts it. */
export function remember(past: Sample[], component: Component, ended: Ended): Sample[] {
  const { state, ranMs } = ended;
  const { spec, counts, gangEnds } = component;
  const isWhole = state === "succeeded" || state === "failed";
  // One sample for a whole array or gang.
  const isLast = counts.pending + counts.launched - gangEnds.length === 1;
  if (!isWhole || !isLast || ranMs === undefined || spec.timeLimitMs === undefined) return past;
  const used = Math.min(1, Math.max(1, ranMs) / spec.timeLimitMs);
  return [...past, { used }].slice(-SAMPLES_KEPT);
}

/** Run times span orders of magnitude, so the mean is geometric. */
export function expectedMs(
  past: readonly Sample[],
  { spec: { timeLimitMs } }: Component,
): number | undefined {
  if (timeLimitMs === undefined || past.length === 0) return undefined;
  const product = past.reduce((all, { used }) => all * used, 1);
  return Math.max(1, timeLimitMs * product ** (1 / past.length));
}
