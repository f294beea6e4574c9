/** Learns how far running tasks have written. All but a few bytes wait for a ready reader. */
import { setTimeout as sleep } from "node:timers/promises";
import { backOffMs } from "../../protocol/time.ts";
import type { Requester } from "../../runtime/requests.ts";
import { askAgent, type Log } from "./source.ts";

/** For each reader. The output of further running tasks comes as older ones end. */
const MAX_WATCHED_LOGS = 1000;
const WAIT_MS = 30_000;
const FIRST_PAUSE_MS = 10;
const MAX_PAUSE_MS = 1000;
/** This much comes with the news of it, which saves a keystroke's echo a round trip. */
const EARLY_BYTES = 4096;
/** Answers in quick succession that are passed on with no pause: an echo, a reply, a prompt. */
const BURST = 3;

export interface Growth {
  readonly log: Log;
  readonly size: number;
  /** The first of the new bytes, which start at `offset`. */
  readonly bytes: Uint8Array;
  readonly offset: number;
}

export class Watchers {
  /** The logs that have grown since they were last taken, with their sizes. */
  readonly #grown = new Map<string, Growth>();
  /** A log is not asked about again until its growth is taken, so a stalled reader costs nothing. */
  readonly #onTaken = new Map<string, () => void>();
  readonly #stops = new Map<string, () => void>();
  readonly #requester: Requester;
  readonly #onGrowth: () => void;

  constructor(requester: Requester, onGrowth: () => void) {
    this.#requester = requester;
    this.#onGrowth = onGrowth;
  }

  /** Watches these logs and no others. One that ends within `delayMs` costs no message. */
  watch(logs: readonly Log[], delayMs: number): void {
    const wanted = new Map(logs.slice(0, MAX_WATCHED_LOGS).map((log) => [log.key, log]));
    for (const [key, stop] of this.#stops) {
      if (wanted.delete(key)) continue;
      stop();
      this.#stops.delete(key);
      this.#grown.delete(key);
      this.#onTaken.delete(key);
    }
    for (const [key, log] of wanted) {
      if (delayMs === 0) this.#start(log);
      else {
        const timer = setTimeout(() => this.#start(log), delayMs);
        this.#stops.set(key, () => clearTimeout(timer));
      }
    }
  }

  take(): Growth[] {
    const grown = [...this.#grown.values()];
    this.#grown.clear();
    for (const goOn of this.#onTaken.values()) goOn();
    this.#onTaken.clear();
    return grown;
  }

  /** Reports the log again if it is still watched, for when it could not be read. */
  recheck(log: Log): void {
    const stop = this.#stops.get(log.key);
    if (!stop) return;
    stop();
    const timer = setTimeout(() => this.#start(log), MAX_PAUSE_MS);
    this.#stops.set(log.key, () => clearTimeout(timer));
  }

  #start(log: Log): void {
    const controller = new AbortController();
    this.#stops.set(log.key, () => controller.abort());
    // It rejects only on being stopped.
    this.#poll(log, controller.signal).catch(() => {});
  }

  async #poll(log: Log, signal: AbortSignal): Promise<never> {
    let quietAnswers = 0;
    let streak = 0;
    for (let size = 0; ; ) {
      const askedAtMs = performance.now();
      const range = { offset: size, maxBytes: EARLY_BYTES, waitMs: WAIT_MS };
      const answer = await askAgent(this.#requester, log, range, { signal });
      signal.throwIfAborted();
      if ("result" in answer && answer.result.size > size) {
        this.#grown.set(log.key, { log, ...answer.result, offset: size });
        size = answer.result.size;
        const taken = new Promise<void>((resolve) => this.#onTaken.set(log.key, resolve));
        this.#onGrowth();
        quietAnswers = 0;
        streak = performance.now() - askedAtMs > BURST * FIRST_PAUSE_MS ? 1 : streak + 1;
        await taken;
        if (streak <= BURST) continue;
      } else {
        quietAnswers++;
      }
      // A task that writes without a break is read in batches, not byte by byte.
      await sleep(backOffMs(quietAnswers, FIRST_PAUSE_MS, MAX_PAUSE_MS), undefined, { signal });
    }
  }
}
