import { MAX_TIMER_MS } from "../../protocol/time.ts";

/** A wake this late means that the process was paused or starved. */
const LATE_MS = 20;

/** Decides when an actor steps: once per turn of the event loop, and after that turn's I/O. */
export class Turns {
  readonly #step: (nowMs: number) => void;
  #immediate: NodeJS.Immediate | undefined;
  #timer: NodeJS.Timeout | undefined;
  #timerAtMs = Infinity;
  #wakeAtMs = Infinity;
  #caughtUp = false;

  constructor(step: (nowMs: number) => void) {
    this.#step = step;
  }

  soon(): void {
    this.#immediate ??= setImmediate(this.#run);
  }

  /** Most steps only put the wake off, so a timer that would fire early is left as it is. */
  wakeAt(atMs: number, nowMs: number): void {
    this.#wakeAtMs = atMs;
    if (atMs <= nowMs) {
      this.soon();
    } else if (atMs < this.#timerAtMs) {
      clearTimeout(this.#timer);
      this.#timerAtMs = atMs;
      this.#timer = setTimeout(this.#fire, Math.min(Math.ceil(atMs - nowMs), MAX_TIMER_MS));
    }
  }

  cancel(): void {
    clearImmediate(this.#immediate);
    clearTimeout(this.#timer);
  }

  readonly #fire = (): void => {
    this.#timerAtMs = Infinity;
    this.wakeAt(this.#wakeAtMs, performance.now());
  };

  readonly #run = (): void => {
    this.#immediate = undefined;
    const nowMs = performance.now();
    // The pause may have come after this turn's I/O. Read what peers said meanwhile, or their
    // deadlines would pass for our own silence.
    if (!this.#caughtUp && nowMs - this.#wakeAtMs > LATE_MS) {
      this.#caughtUp = true;
      this.soon();
      return;
    }
    this.#caughtUp = false;
    this.#step(nowMs);
  };
}
