/** Whether a series of samples has levelled off. */
import { median } from "./benchmark.ts";

/** A series may end this much above where it was, as a part of that, besides its own slack. */
export const TOLERANCE = 0.05;

export interface Level {
  /** Of each third of the run. Medians, as snapshots and collections make saws and spikes. */
  readonly medians: readonly [first: number, middle: number, last: number];
  readonly isLevel: boolean;
}

/** The first third is for filling what is bounded. Steady growth shows between the other two. */
export function levelOf(samples: readonly number[], slack: number): Level {
  const edge = (at: number): number => Math.round((at * samples.length) / 3);
  const ofThird = (third: number): number => median(samples.slice(edge(third), edge(third + 1)));
  const medians = [ofThird(0), ofThird(1), ofThird(2)] as const;
  return { medians, isLevel: medians[2] <= medians[1] * (1 + TOLERANCE) + slack };
}
