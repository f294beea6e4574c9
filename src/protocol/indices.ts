/** An array's indices as ranges, in order. A task's ordinal is its place among them, from 0. */

export type IndexRange = [first: number, last: number, step: number];

const lengthOf = ([first, last, step]: IndexRange): number => Math.floor((last - first) / step) + 1;

export function countIndices(ranges: readonly IndexRange[]): number {
  let total = 0;
  for (const range of ranges) total += lengthOf(range);
  return total;
}

export function ordinalIn(ranges: readonly IndexRange[], index: number): number | undefined {
  let before = 0;
  for (const range of ranges) {
    const [first, last, step] = range;
    if (index >= first && index <= last && (index - first) % step === 0)
      return before + (index - first) / step;
    before += lengthOf(range);
  }
  return undefined;
}

export function indexAt(ranges: readonly IndexRange[], ordinal: number): number | undefined {
  for (const range of ranges) {
    if (ordinal < lengthOf(range)) return range[0] + ordinal * range[2];
    ordinal -= lengthOf(range);
  }
  return undefined;
}

/** The indices of the ordinals from `start` up to, and without, `end`. */
export function sliceIndices(
  ranges: readonly IndexRange[],
  start: number,
  end: number,
): IndexRange[] {
  const slice: IndexRange[] = [];
  let before = 0;
  for (const range of ranges) {
    if (before >= end) break;
    const [first, , step] = range;
    const [from, to] = [Math.max(0, start - before), Math.min(lengthOf(range), end - before)];
    if (from < to) slice.push([first + from * step, first + (to - 1) * step, step]);
    before += lengthOf(range);
  }
  return slice;
}

export function* eachIndex(ranges: readonly IndexRange[]): Generator<number> {
  for (const [first, last, step] of ranges) for (let at = first; at <= last; at += step) yield at;
}
