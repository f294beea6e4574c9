/** A job's ended attempts, in order. Full pages are kept packed: about 40 bytes an attempt. */
import { pack, unpack } from "../../protocol/codec.ts";
import type { Outcome } from "../../protocol/slot.ts";

const PAGE_ROWS = 256;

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
  /** Wall times. Only if it was ever suspended. */
  pauses?: number[],
];

export const PAUSES_AT = 16;

export interface Results {
  /** With the least and greatest `positionOf` their rows, so that a search skips most. */
  readonly pages: { readonly bytes: Uint8Array; readonly low: number; readonly high: number }[];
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

export function countRows({ pages, tail }: Results): number {
  return pages.length * PAGE_ROWS + tail.length;
}

export function addRow(results: Results, row: Row): void {
  const { tail } = results;
  if (tail.push(row) < PAGE_ROWS) return;
  const positions = tail.map(([component, ordinal]) => positionOf(component, ordinal));
  results.pages.push({
    bytes: pack(tail),
    low: Math.min(...positions),
    high: Math.max(...positions),
  });
  results.tail = [];
}

/** The rows from number `from` to the end of its page. */
export function rowsFrom({ pages, tail }: Results, from: number): Row[] {
  const page = pages[Math.floor(from / PAGE_ROWS)];
  return (page === undefined ? tail : (unpack(page.bytes) as Row[])).slice(from % PAGE_ROWS);
}

/** The latest row of each task between two positions. */
export function latestRows({ pages, tail }: Results, low: number, high: number): Map<number, Row> {
  const latest = new Map<number, Row>();
  const near = pages.filter((page) => page.low <= high && page.high >= low);
  for (const rows of [...near.map(({ bytes }) => unpack(bytes) as Row[]), tail]) {
    for (const row of rows) {
      const position = positionOf(row[0], row[1]);
      if (position >= low && position <= high) latest.set(position, row);
    }
  }
  return latest;
}
