import { type ComponentSpec, MAX_TASKS_PER_JOB, taskCount } from "../protocol/job-spec.ts";
import { InputError, quote } from "./errors.ts";

type Range = ComponentSpec["indices"][number];
type TaskArray = Pick<ComponentSpec, "indices" | "maxRunning">;

/** Each range is stored with the job, so an array must not spell out millions of them. */
const MAX_RANGES = 100_000;
const RANGE = /^(\d{1,15})(?:\s*-\s*(\d{1,15})(?:\s*:\s*(\d{1,15}))?)?$/;

export function checkTaskCount(count: number): void {
  if (count <= MAX_TASKS_PER_JOB) return;
  const [asked, limit] = [count, MAX_TASKS_PER_JOB].map((n) => n.toLocaleString("en-US"));
  throw new InputError(`${asked} tasks are over the limit of ${limit} for one job; split it`);
}

function checkRangeCount(count: number): void {
  if (count <= MAX_RANGES) return;
  throw new InputError(`has over ${MAX_RANGES} separate ranges; use one task per line instead`);
}

function parseRange(text: string): Range {
  const match = RANGE.exec(text);
  if (!match) {
    throw new InputError(`${quote(text)} is not an index or a range; write like 1-100:2,200%8`);
  }
  const first = Number(match[1]);
  const last = Number(match[2] ?? first);
  const step = Number(match[3] ?? 1);
  if (last < first) throw new InputError(`the range ${text} is reversed; write ${last}-${first}`);
  if (step === 0) throw new InputError(`the range ${text} has a step of zero; use 1 or more`);
  return [first, last - ((last - first) % step), step];
}

/** The same indices, as ranges that ascend and do not reach into one another. */
function untangle(ranges: readonly Range[]): Range[] {
  const indices = new Float64Array(taskCount({ indices: [...ranges] }));
  let filled = 0;
  for (const [first, last, step] of ranges) {
    for (let index = first; index <= last; index += step) indices[filled++] = index;
  }
  const merged: Range[] = [];
  for (const index of indices.sort()) {
    const open = merged.at(-1);
    if (open?.[1] === index) continue;
    if (open && (open[0] === open[1] || index - open[1] === open[2])) {
      open[2] = index - open[1];
      open[1] = index;
    } else {
      checkRangeCount(merged.push([index, index, 1]));
    }
  }
  return merged;
}

/** Reads `1-100:2,200`. An index that is named twice counts once. */
export function parseIndices(text: string): Range[] {
  const parts = text.split(",", MAX_RANGES + 1);
  checkRangeCount(parts.length);
  const indices = parts.map((part) => parseRange(part.trim())).sort((a, b) => a[0] - b[0]);
  checkTaskCount(taskCount({ indices }));
  const tangled = indices.some(([first], at) => first <= (indices[at - 1]?.[1] ?? -1));
  return tangled ? untangle(indices) : indices;
}

/** Reads `1-100:2,200%8`. */
export function parseArray(text: string): TaskArray {
  const at = text.indexOf("%");
  if (at < 0) return { indices: parseIndices(text) };
  const limit = text.slice(at + 1).trim();
  if (!/^\d{1,15}$/.test(limit) || Number(limit) === 0) {
    throw new InputError(`after % comes how many may run at once, 1 or more, not ${quote(limit)}`);
  }
  return { indices: parseIndices(text.slice(0, at)), maxRunning: Number(limit) };
}

export function formatArray({ indices, maxRunning }: TaskArray): string {
  const ranges = indices.map(([first, last, step]) => {
    if (step !== 1) return `${first}-${last}:${step}`;
    return first === last ? `${first}` : `${first}-${last}`;
  });
  return ranges.join(",") + (maxRunning === undefined ? "" : `%${maxRunning}`);
}
