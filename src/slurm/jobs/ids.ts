/** Jobs as Slurm names them: `34`, a task of an array as `36` or `34_1`, and `34_[1-9:2%4]`. */
import type { IndexRange } from "../../protocol/indices.ts";

export interface JobId {
  readonly text: string;
  /** Of a job, or of a task of an array. */
  readonly number: number;
  readonly indices?: IndexRange[] | undefined;
  /** What follows a dot: `batch`, or a step's number. */
  readonly step?: string | undefined;
}

const RANGE = /^(\d{1,15})(?:-(\d{1,15})(?::([1-9]\d{0,14}))?)?$/;

/** Undefined if it is no id. */
export function readJobId(text: string): JobId | undefined {
  const [, number, index, list, step] =
    /^(\d{1,15})(?:_(?:(\d+)|\[([^\]%]+)(?:%\d+)?\]|\*))?(?:\.(\w+))?$/.exec(text) ?? [];
  if (number === undefined) return undefined;
  const indices: IndexRange[] = [];
  for (const range of (index ?? list)?.split(",") ?? []) {
    const [, first, last = first, by = 1] = RANGE.exec(range) ?? [];
    if (first === undefined || Number(last) < Number(first)) return undefined;
    indices.push([Number(first), Number(last), Number(by)]);
  }
  return { text, number: Number(number), indices: indices.length > 0 ? indices : undefined, step };
}

/** Splits at commas and spaces, but not within brackets. */
export function splitIds(list: string): string[] {
  return list.match(/(?:\[[^\]]*\]|[^,\s])+/g) ?? [];
}

/** Slurm writes a step only where one holds for all the indices, and they are many. */
export function formatIndices(ranges: readonly IndexRange[]): string {
  const [[first, last, step] = [0, 0, 1]] = ranges;
  if (ranges.length === 1 && step > 1 && (last - first) / step > 10)
    return `${first}-${last}:${step}`;
  const runs: [number, number, number][] = [];
  const add = (from: number, to: number): void => {
    const run = runs.at(-1);
    if (run?.[2] === 1 && run[1] + 1 === from) run[1] = to;
    else runs.push([from, to, 1]);
  };
  for (const [from, to, by] of ranges) {
    if (by === 1) add(from, to);
    else if ((to - from) / by > 10) runs.push([from, to, by]);
    else for (let index = from; index <= to; index += by) add(index, index);
  }
  return runs
    .map(([from, to, by]) => (from === to ? from : `${from}-${to}${by > 1 ? `:${by}` : ""}`))
    .join();
}
