/** Tells when a borrower that reserved no memory must be frozen, before it takes what others need. */
import { freezesAt, type Outgrowth } from "../../protocol/loans.ts";
import { SCALE } from "../../protocol/resources.ts";
import { tightestSupply } from "./memory-supply.ts";
import { FILL_BYTES_PER_MS, MAX_BUSY_SHARE, MAX_PAUSE_MS, MIN_PAUSE_MS } from "./memory-watch.ts";
import { findOwnCgroups } from "./own-cgroups.ts";

const BYTES_PER_UNIT = 2 ** 20 / SCALE;
/** While memory is short, a borrower that grows by less is not the cause. */
const NOTABLE_BYTES = 16 * 2 ** 20;

export interface WatchedLoan {
  /** In the units of `resources.mem`. */
  readonly allowance: number;
  /** Undefined while it is frozen, and so cannot grow. */
  bytes(): number | undefined;
  /** Called once, unless it is watched anew. */
  outgrown(outgrowth: Outgrowth): void;
}

interface Entry {
  readonly loan: WatchedLoan;
  bytes: number;
  /** What it held when memory was last plentiful. */
  calmBytes: number;
  isReported: boolean;
}

export class LoanWatch {
  readonly #entries = new Map<string, Entry>();
  readonly #freeBytes: () => number;
  #timer: NodeJS.Timeout | undefined;
  #dueAtMs = Infinity;

  constructor(freeBytes?: () => number) {
    const own = findOwnCgroups();
    this.#freeBytes = freeBytes ?? (() => tightestSupply(own).freeBytes);
  }

  /** In place of any earlier loan of that task. */
  watch(task: string, loan: WatchedLoan): void {
    const { bytes = 0, calmBytes = 0 } = this.#entries.get(task) ?? {};
    this.#entries.set(task, { loan, bytes, calmBytes, isReported: false });
    this.#lookIn(MIN_PAUSE_MS);
  }

  has(task: string): boolean {
    return this.#entries.has(task);
  }

  remove(task: string): void {
    this.#entries.delete(task);
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#entries.clear();
  }

  #lookIn(pauseMs: number): void {
    const atMs = performance.now() + pauseMs;
    if (atMs >= this.#dueAtMs) return;
    clearTimeout(this.#timer);
    this.#dueAtMs = atMs;
    this.#timer = setTimeout(() => this.#look(), pauseMs).unref();
  }

  #look(): void {
    this.#dueAtMs = Infinity;
    if (this.#entries.size === 0) return;
    const before = process.cpuUsage();
    const running: Entry[] = [];
    let allBytes = 0;
    for (const entry of this.#entries.values()) {
      const bytes = entry.isReported ? undefined : entry.loan.bytes();
      if (bytes !== undefined) running.push(entry);
      entry.bytes = bytes ?? entry.bytes;
      allBytes += entry.bytes;
    }
    // Other tasks may have reserved nothing either, so borrowers leave as much free as they hold.
    let roomBytes = running.length === 0 ? Infinity : (this.#freeBytes() - allBytes) / 2;
    const isShort = roomBytes < 0;
    for (const entry of running) {
      const { loan, bytes } = entry;
      if (!isShort) entry.calmBytes = bytes;
      const leftBytes = freezesAt(loan.allowance) * BYTES_PER_UNIT - bytes;
      roomBytes = Math.min(roomBytes, leftBytes);
      entry.isReported = leftBytes <= 0 || bytes > entry.calmBytes + NOTABLE_BYTES;
      if (entry.isReported) loan.outgrown({ usedMem: Math.ceil(bytes / BYTES_PER_UNIT), isShort });
    }
    // By CPU time, as on a busy machine a look takes long, and must not be put off for that.
    const { user, system } = process.cpuUsage(before);
    const restMs = (user + system) / 1000 / MAX_BUSY_SHARE;
    const pauseMs = Math.max(roomBytes / FILL_BYTES_PER_MS, restMs, MIN_PAUSE_MS);
    this.#lookIn(Math.min(pauseMs, MAX_PAUSE_MS));
  }
}
