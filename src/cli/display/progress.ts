import { isTerminal, notice, paint, write } from "./streams.ts";
import { span } from "./words.ts";

const REDRAW_MS = 200;
/** Work that ends sooner shows no bar at all. */
const FIRST_DRAW_MS = 400;
/** The rate is that of the latest stretch, so that it recovers from a stall. */
const RATE_WINDOW_MS = 30_000;
const MAX_BAR_WIDTH = 30;
const MIN_BAR_WIDTH = 8;
const CLEAR_LINE = "\r\x1b[K";

interface Progress {
  readonly label: string;
  readonly done: number;
  readonly total: number;
  /** Such as `4 running, 1 failed`. */
  readonly detail: string;
}

/** Items a second, from how the count has grown. */
export class RateMeter {
  readonly #samples: { atMs: number; done: number }[] = [];

  add(atMs: number, done: number): void {
    const last = this.#samples.at(-1);
    if (last?.done === done) return;
    // Waiting in the queue before the first item says nothing of the rate, nor does a retry.
    if (last && done < last.done) this.#samples.length = 0;
    this.#samples.push({ atMs, done });
    while (this.#samples.length > 2 && (this.#samples[1]?.atMs ?? 0) < atMs - RATE_WINDOW_MS) {
      this.#samples.shift();
    }
  }

  perSecond(nowMs: number): number | undefined {
    const [first, last] = [this.#samples[0], this.#samples.at(-1)];
    if (!first || !last || last === first || nowMs <= first.atMs) return undefined;
    return ((last.done - first.done) * 1000) / (nowMs - first.atMs);
  }
}

function formatRate(perSecond: number): string {
  const round = (rate: number) => (rate < 10 ? rate.toFixed(1) : Math.round(rate));
  if (perSecond >= 0.5) return `${round(perSecond)}/s`;
  return perSecond * 60 >= 0.5 ? `${round(perSecond * 60)}/min` : `${round(perSecond * 3600)}/h`;
}

export function progressLine(
  { label, done, total, detail }: Progress,
  { rate, elapsedMs, columns }: { rate: number | undefined; elapsedMs: number; columns: number },
): string {
  const pace = rate
    ? [formatRate(rate), `${span(Math.ceil((total - done) / rate) * 1000)} left`]
    : [span(Math.floor(elapsedMs / 1000) * 1000)];
  const facts = [total > 1 ? `${done}/${total}` : "", ...pace, detail].filter(Boolean).join("  ");
  // The last column stays empty, as some terminals wrap on filling it.
  const width = Math.min(MAX_BAR_WIDTH, columns - label.length - facts.length - 5);
  if (total <= 1 || width < MIN_BAR_WIDTH) return `${label}  ${facts}`.slice(0, columns - 1);
  const filled = Math.floor((width * done) / total);
  const bar = paint(process.stderr, "cyan", "█".repeat(filled)) + "░".repeat(width - filled);
  return `${label}  ${bar}  ${facts}`;
}

/** A line at the foot of the terminal that makes way for output. Elsewhere it draws nothing. */
export class ProgressBar {
  readonly #startMs = performance.now();
  readonly #timer: NodeJS.Timeout | undefined;
  #meter = new RateMeter();
  #progress: Progress | undefined;
  #drawnAtMs = this.#startMs + FIRST_DRAW_MS - REDRAW_MS;
  #isDrawn = false;
  /** Output has left a line open, which drawing would erase. */
  #isMidLine = false;

  constructor(isWanted = true) {
    if (!isWanted || !isTerminal(process.stderr)) return;
    this.#timer = setInterval(() => this.#draw(), REDRAW_MS).unref();
  }

  get isVisible(): boolean {
    return this.#timer !== undefined;
  }

  /** `hasBegun` keeps time spent in the queue out of the rate. */
  update(progress: Progress, hasBegun = true): void {
    if (!this.isVisible) return;
    if (progress.label !== this.#progress?.label) this.#meter = new RateMeter();
    this.#progress = progress;
    const nowMs = performance.now();
    if (hasBegun) this.#meter.add(nowMs, progress.done);
    // Work that never yields to the timer is drawn from here.
    if (nowMs - this.#drawnAtMs > 2 * REDRAW_MS) this.#draw();
  }

  /** As `write`, past the bar. */
  write(stream: NodeJS.WriteStream, bytes: Uint8Array): Promise<boolean> {
    if (stream.isTTY) {
      this.#clear();
      this.#isMidLine = bytes.at(-1) !== "\n".charCodeAt(0);
    }
    return write(stream, bytes);
  }

  notice(message: string): void {
    this.#clear();
    notice(message, this.#isMidLine && process.stderr.isTTY);
    this.#isMidLine = false;
  }

  close(): void {
    clearInterval(this.#timer);
    this.#progress = undefined;
    this.#clear();
  }

  #draw(): void {
    const nowMs = performance.now();
    const elapsedMs = nowMs - this.#startMs;
    if (!this.#progress || this.#isMidLine || elapsedMs < FIRST_DRAW_MS) return;
    const columns = process.stderr.columns || 80;
    const line = progressLine(this.#progress, {
      rate: this.#meter.perSecond(nowMs),
      elapsedMs,
      columns,
    });
    process.stderr.write(`${CLEAR_LINE}${line}\r`);
    this.#drawnAtMs = nowMs;
    this.#isDrawn = true;
  }

  #clear(): void {
    if (this.#isDrawn) process.stderr.write(CLEAR_LINE);
    this.#isDrawn = false;
  }
}
