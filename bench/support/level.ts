/** Whether a series of samples has levelled off. */

/** A series may end this much above where it was, as a part of that, besides its own slack. */
export const TOLERANCE = 0.1;

export interface Level {
  /** The highest sample in each third of the run. Peaks, as snapshots and collections make saws. */
  readonly peaks: readonly [first: number, middle: number, last: number];
  readonly isLevel: boolean;
}

/** Steady growth from nothing ends half as high again as the middle third, and so fails. */
export function levelOf(samples: readonly number[], slack: number): Level {
  const peakOf = (third: number): number => {
    const edge = (at: number): number => Math.round((at * samples.length) / 3);
    return Math.max(...samples.slice(edge(third), edge(third + 1)));
  };
  const peaks = [peakOf(0), peakOf(1), peakOf(2)] as const;
  return { peaks, isLevel: peaks[2] <= peaks[1] * (1 + TOLERANCE) + slack };
}
