import type { Range } from "./random.ts";

/** What one journal has stored. It outlives the processes that write to it. */
export interface Disk {
  readonly name: string;
  /** Reached over the bus, so a partition cuts it off. */
  readonly shared: boolean;
  latencyMs: Range;
  full: boolean;
  term: number;
  /** Stands for the one writer. */
  writer: object | null;
  snapshot: Uint8Array | null;
  /** Those after the snapshot. */
  records: Uint8Array[];
}

export function emptyDisk(name: string, shared: boolean, latencyMs: Range): Disk {
  return {
    name,
    shared,
    latencyMs,
    full: false,
    term: 0,
    writer: null,
    snapshot: null,
    records: [],
  };
}
