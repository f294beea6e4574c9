/** A job's ended attempts, in order. Full pages are kept packed: about 40 bytes an attempt. */
import { pack, unpack } from "../../../protocol/codec.ts";
import { partitionPoint } from "../../../protocol/collections.ts";
import type { GpuUsage, Outcome } from "../../../protocol/slot.ts";

const PAGE_ROWS = 256;
/** Fewer are not worth a page of their own, and stay with their finished job. */
const MIN_PAGE_ROWS = 16;

/** Stored as an array in this order. New fields go at the end. */
export type Row = [
  component: number,
  ordinal: number,
  attempt: number,
  /** Of this task, from 1. */
  tries: number,
  preemptions: number,
  outcome: Outcome,
  reason: string | null,
  exitCode: number | null,
  agent: number,
  /** Milliseconds after the job's submission. */
  startedAt: number | null,
  endedAt: number,
  stdoutBytes: number | null,
  stderrBytes: number | null,
  cpuMs: number | null,
  peakMemKiB: number | null,
  message: string | null,
  /** Wall times. Only if it was ever suspended, or a field follows. */
  pauses?: number[] | undefined,
  gpu?: GpuUsage | undefined,
];

export const PAUSES_AT = 16;

export interface Page {
  /** The number of its first row, and how many it has. */
  readonly first: number;
  readonly rows: number;
  /** The least and greatest `positionOf` its rows, so that a search skips most pages. */
  readonly low: number;
  readonly high: number;
  /** Its rows, with null for each that `thin` has dropped. Empty if that is all of them. */
  bytes: Uint8Array;
  /** Its place among the pages of all jobs, until it is thinned. */
  serial: number | null;
}

export interface Results {
  pages: Page[];
  tail: Row[];
}

export function emptyResults(): Results {
  return { pages: [], tail: [] };
}

/** Orders the tasks of a job. No component has this many. */
export const POSITIONS_PER_COMPONENT = 2 ** 24;

export function positionOf(component: number, ordinal: number): number {
  return component * POSITIONS_PER_COMPONENT + ordinal;
}

function countPaged({ pages }: Results): number {
  const last = pages.at(-1);
  return last === undefined ? 0 : last.first + last.rows;
}

export function countRows(results: Results): number {
  return countPaged(results) + results.tail.length;
}

/** Makes a page of the latest rows, if there are enough. */
export function seal(results: Results, hasJobEnded: boolean): Page | undefined {
  const { tail } = results;
  if (tail.length < (hasJobEnded ? MIN_PAGE_ROWS : PAGE_ROWS)) return undefined;
  const positions = tail.map(([component, ordinal]) => positionOf(component, ordinal));
  const [low, high] = [Math.min(...positions), Math.max(...positions)];
  const first = countPaged(results);
  const page = { first, rows: tail.length, low, high, bytes: pack(tail), serial: null };
  results.pages.push(page);
  results.tail = [];
  return page;
}

/** A success at the first try with no output to find. Its task's status says all but when and where. */
export function isPlain(row: Row): boolean {
  const [, , , tries, preemptions, outcome, , , , , , stdout, stderr] = row;
  return (
    outcome === "succeeded" && tries === 1 && preemptions === 0 && stdout === 0 && stderr === 0
  );
}

const NO_BYTES = new Uint8Array(0);

export function thin(page: Page, drops: (row: Row) => boolean): void {
  const rows = rowsOf(page).map((row) => (row === null || drops(row) ? null : row));
  page.bytes = rows.some((row) => row !== null) ? pack(rows) : NO_BYTES;
}

function rowsOf({ bytes, rows }: Page): (Row | null)[] {
  return bytes.length === 0 ? Array<null>(rows).fill(null) : (unpack(bytes) as (Row | null)[]);
}

/** The rows from number `from` to the end of its page. */
export function rowsFrom(results: Results, from: number): (Row | null)[] {
  const { pages, tail } = results;
  const page = pages[partitionPoint(pages, ({ first, rows }) => first + rows <= from)];
  return page ? rowsOf(page).slice(from - page.first) : tail.slice(from - countPaged(results));
}

/** The latest row of each task between two positions. */
export function latestRows({ pages, tail }: Results, low: number, high: number): Map<number, Row> {
  const latest = new Map<number, Row>();
  const near = pages.filter(
    (page) => page.low <= high && page.high >= low && page.bytes.length > 0,
  );
  for (const rows of [...near.map(rowsOf), tail]) {
    for (const row of rows) {
      if (row === null) continue;
      const position = positionOf(row[0], row[1]);
      if (position >= low && position <= high) latest.set(position, row);
    }
  }
  return latest;
}
