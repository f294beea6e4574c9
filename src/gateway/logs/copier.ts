/** Turns the unread part of logs into frames, and remembers how far each has been read. */
import type { LogHeader, LogPosition } from "../../api/wire.ts";
import { formatSize } from "../../job-file/units.ts";
import {
  CHUNK_BYTES,
  type Log,
  type LogSource,
  SMALL_LOG_BYTES,
  Unreadable,
  wholeLines,
} from "./source.ts";
import type { Growth } from "./watchers.ts";

export interface LogFrame {
  readonly header: LogHeader;
  readonly bytes?: Uint8Array;
}

/** Many tasks write a line each, and one round trip after another would be slower than they are. */
const READ_AHEAD_LOGS = 32;
/** For each cause, this many logs that are wholly missing are named. */
const MAX_NAMED = 10;

export class Copier {
  /** While set, a log that is new to the reader starts this many lines before its end. */
  tail: number | undefined;
  /** Whether other tasks' output may come between two frames of a log. */
  shared = false;
  readonly #source: LogSource;
  readonly #offsets: Map<string, number>;
  readonly #reported = new Map<string, number>();

  constructor(source: LogSource, offsets: LogPosition["offsets"]) {
    this.#source = source;
    this.#offsets = new Map(offsets);
  }

  /** Forgets the offsets of the logs that will not be read again, and names them. */
  forget(isFinished: (key: string) => boolean): string[] {
    const keys = [...this.#offsets.keys()].filter(isFinished);
    for (const key of keys) this.#offsets.delete(key);
    return keys;
  }

  /** All that these logs hold now, one after the other. */
  async *copyAll(logs: readonly Log[]): AsyncGenerator<LogFrame, void> {
    for (let at = 0; at < logs.length; at += READ_AHEAD_LOGS) {
      const group = logs.slice(at, at + READ_AHEAD_LOGS);
      const early = await Promise.all(group.map((log) => this.#readIfSmall(log)));
      for (const [place, log] of group.entries()) {
        const bytes = early[place];
        if (bytes) yield this.#frame(log, 0, bytes);
        else yield* this.#reporting(log, this.#copy(log, finalSize(log), true));
      }
    }
  }

  /** As `copyAll`, for logs that will be read again: an unfinished line stays behind. */
  async *copyLines(logs: readonly Log[]): AsyncGenerator<LogFrame, void> {
    for (const log of logs) yield* this.#reporting(log, this.#copy(log, null, false));
  }

  /** Returns false if the log could not be read this time. */
  async *copyGrowth(growth: Growth): AsyncGenerator<LogFrame, boolean> {
    const { log, size } = growth;
    this.#source.trust(log);
    try {
      yield* this.#copy(log, size, false, growth);
      return true;
    } catch (error) {
      if (error instanceof Unreadable) return false;
      throw error;
    }
  }

  async *#copy(
    log: Log,
    known: number | null,
    last: boolean,
    early?: Growth,
  ): AsyncGenerator<LogFrame, void> {
    const size = known ?? (await this.#source.size(log));
    let offset = this.#offsets.get(log.key);
    if (offset === undefined && this.tail !== undefined) {
      offset = await this.#source.tailOffset(log, size, this.tail);
      // Empty, but the reader needs the offset in order to resume.
      yield this.#frame(log, offset, new Uint8Array());
    }
    for (offset ??= 0; offset < size; ) {
      const end = Math.min(size, offset + CHUNK_BYTES);
      const isAtHand: boolean = early?.offset === offset && early.bytes.length === end - offset;
      let chunk: Uint8Array;
      try {
        chunk = early && isAtHand ? early.bytes : await this.#source.read(log, offset, end);
      } catch (error) {
        if (!(error instanceof Unreadable) || error.start === undefined) throw error;
        const amount = describeBytes(error.start - offset);
        const part = offset === 0 ? `the first ${amount}` : amount;
        yield missing(`${part} of ${nameOf(log)} is missing: ${error.message}`);
        offset = error.start;
        yield this.#frame(log, offset, new Uint8Array());
        continue;
      }
      const bytes = this.shared && !(last && end === size) ? wholeLines(chunk) : chunk;
      if (bytes.length === 0) return;
      yield this.#frame(log, offset, bytes);
      offset += bytes.length;
    }
  }

  async *#reporting(log: Log, frames: AsyncIterable<LogFrame>): AsyncGenerator<LogFrame, void> {
    try {
      yield* frames;
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      const named = this.#reported.get(error.message) ?? 0;
      if (named > MAX_NAMED) return;
      this.#reported.set(error.message, named + 1);
      const part = this.#offsets.get(log.key) ? `the rest of ${nameOf(log)}` : nameOf(log);
      yield missing(`${named < MAX_NAMED ? part : "more output"} is missing: ${error.message}`);
    }
  }

  async #readIfSmall(log: Log): Promise<Uint8Array | undefined> {
    const size = finalSize(log);
    if (!size || size > SMALL_LOG_BYTES) return undefined;
    // It has no more lines than bytes.
    if (size > (this.tail ?? Infinity) || this.#offsets.has(log.key)) return undefined;
    // The log then goes the ordinary way, which reports what is wrong with it.
    return this.#source.read(log, 0, size).catch(() => undefined);
  }

  #frame({ key, attempt, stream }: Log, offset: number, bytes: Uint8Array): LogFrame {
    const { length } = bytes;
    this.#offsets.set(key, offset + length);
    const task = { component: attempt.component, index: attempt.index, attempt: attempt.attempt };
    return { header: { type: "output", ...task, stream, log: key, offset, length }, bytes };
  }
}

function missing(message: string): LogFrame {
  return { header: { type: "missing", message } };
}

function nameOf({ attempt: { component, index, attempt }, stream }: Log): string {
  const task = `the ${stream} of ${component}[${index}]`;
  return attempt > 1 ? `${task} (attempt ${attempt})` : task;
}

function describeBytes(bytes: number): string {
  return bytes < 1024 ? `${bytes} bytes` : formatSize(bytes / 2 ** 20);
}

export function finalSize({ attempt, stream }: Log): number | null {
  return stream === "stdout" ? attempt.stdoutBytes : attempt.stderrBytes;
}
