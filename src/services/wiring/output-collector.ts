/** Holds the copies of tasks' output in the store to their budget. */
import { setTimeout as sleep } from "node:timers/promises";
import { takeFromLargest, totalsOf } from "../../host/output/fair-share.ts";
import { OUTPUT_MAX_AGE_MS } from "../../host/output/log-file.ts";
import { OUTPUT_PREFIX, parsePackName } from "../../host/output/pack.ts";
import { roomOf } from "../../runtime/disk-room.ts";
import { type Logger, messageOf } from "../../runtime/log.ts";
import type { Blobs } from "../../runtime/ports.ts";

const MAX_BYTES = 2 ** 30;
const MAX_DISK_SHARE = 1 / 16;
/** The least that a pack counts for, which bounds how many there are. */
const MIN_PACK_BYTES = 32 << 10;
const USUAL_PAUSE_MS = 60_000;
const OVER_BUDGET_PAUSE_MS = 10_000;

/** Returns whether they were over the budget. */
export async function collectOutput(blobs: Blobs, maxBytes: number, nowMs: number) {
  const packs = (await blobs.list(OUTPUT_PREFIX))
    .map(({ name, bytes, storedAt }) => ({
      ...{ name, storedAt, user: parsePackName(name).user },
      bytes: Math.max(bytes, MIN_PACK_BYTES),
    }))
    .sort((a, b) => a.storedAt - b.storedAt);
  const young = packs.filter(({ storedAt }) => nowMs - storedAt <= OUTPUT_MAX_AGE_MS);
  const excessBytes = young.reduce((sum, { bytes }) => sum + bytes, -maxBytes);
  const old = packs.slice(0, packs.length - young.length);
  for (const { name } of [...old, ...takeFromLargest(young, totalsOf(young), excessBytes)]) {
    await blobs.remove(name);
  }
  return excessBytes > 0;
}

/** Returns a function that stops it. Several may run at once. */
export function startOutputCollector(dir: string, blobs: Blobs, log: Logger): () => void {
  const stop = new AbortController();
  async function run(): Promise<void> {
    for (let wasOver = false; !stop.signal.aborted; ) {
      try {
        const pauseMs: number = wasOver ? OVER_BUDGET_PAUSE_MS : USUAL_PAUSE_MS;
        await sleep(pauseMs, undefined, { signal: stop.signal, ref: false });
        const maxBytes = Math.min(MAX_BYTES, roomOf(dir).totalBytes * MAX_DISK_SHARE);
        wasOver = await collectOutput(blobs, maxBytes, Date.now());
      } catch (error) {
        if (!stop.signal.aborted)
          log.warn({ problem: messageOf(error) }, "could not collect output");
      }
    }
  }
  void run();
  return () => stop.abort();
}
