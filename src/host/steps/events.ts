/** What the ranks of one task have printed, until their client has read it. */
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import type { StepEvent, StepResults } from "../../protocol/steps.ts";

/** Past this, nothing more is taken from the ranks, so they block as on any full pipe. */
const MAX_UNREAD_BYTES = 512 << 10;
const MAX_ANSWER_BYTES = 256 << 10;
/** What an event costs besides its bytes. */
const EVENT_BYTES = 128;

function sizeOf(event: StepEvent): number {
  return EVENT_BYTES + (event.type === "output" ? event.bytes.length : 0);
}

export class StepEvents {
  readonly #events: StepEvent[] = [];
  readonly #setPaused: (isPaused: boolean) => void;
  readonly #readers = new Set<AbortController>();
  /** The number of the first event that is kept. */
  #first = 0;
  #bytes = 0;
  #isPaused = false;

  constructor(setPaused: (isPaused: boolean) => void) {
    this.#setPaused = setPaused;
  }

  push(event: StepEvent): void {
    this.#events.push(event);
    this.#account(sizeOf(event));
    for (const reader of this.#readers) reader.abort();
  }

  /** Drops those before `cursor`, and waits for one from there on. */
  async read(
    cursor: number,
    waitMs: number,
    signal: AbortSignal,
  ): Promise<StepResults["readStep"]> {
    const read = this.#events.splice(0, Math.max(0, cursor - this.#first));
    this.#first += read.length;
    this.#account(-read.reduce((sum, event) => sum + sizeOf(event), 0));
    if (this.#events.length === 0 && waitMs > 0) await this.#wait(waitMs, signal);
    const events: StepEvent[] = [];
    let bytes = 0;
    for (const event of this.#events) {
      if (bytes >= MAX_ANSWER_BYTES) break;
      bytes += sizeOf(event);
      events.push(event);
    }
    return { events, cursor: this.#first + events.length };
  }

  async #wait(ms: number, signal: AbortSignal): Promise<void> {
    const woken = new AbortController();
    const wake = (): void => woken.abort();
    signal.addEventListener("abort", wake);
    this.#readers.add(woken);
    await sleep(ms, undefined, { signal: woken.signal }).catch(() => {});
    this.#readers.delete(woken);
    signal.removeEventListener("abort", wake);
    // All that comes in this turn shares the answer.
    await setImmediate();
  }

  #account(bytes: number): void {
    this.#bytes += bytes;
    const isFull = this.#bytes >= MAX_UNREAD_BYTES;
    if (isFull === this.#isPaused) return;
    this.#isPaused = isFull;
    this.#setPaused(isFull);
  }
}
