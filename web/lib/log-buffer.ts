/** A job's output as the page keeps it: in bounded memory, with a mark wherever some is left out. */
import type { LogHeader, Output } from "../../src/api/wire.ts";
import { ensure } from "../../src/protocol/collections.ts";

export const MAX_LINES = 2000;
export const MAX_LINE_CHARS = 2000;
/** Few enough that each has some lines of both its streams. */
export const MAX_TASKS = 250;
const MAX_MISSING = 12;

// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it removes
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)?|[^\P{Cc}\t]/gu;

export type Origin = Omit<Output, "bytes">;

export interface Line {
  readonly id: number;
  readonly origin: Origin;
  raw: string;
  /** It is longer than is shown. */
  isCut?: boolean;
  /** How many lines of its task and stream are left out before it: Infinity if that is not known. */
  leftOut: number;
}

/** As a terminal would leave it: a carriage return starts over. */
export function shownText({ raw }: Line): string {
  const text = raw.replace(/\r+$/, "");
  return text.slice(text.lastIndexOf("\r") + 1).replace(TERMINAL_CODES, "");
}

function extend(line: Line, more: string): void {
  const text = line.raw + more;
  const isLong = text.length > MAX_LINE_CHARS;
  const start = isLong ? text.lastIndexOf("\r", text.length - 2) + 1 : 0;
  if (isLong)
    line.isCut = text.length - start > MAX_LINE_CHARS || (start === 0 && line.isCut === true);
  line.raw = text.slice(start, start + MAX_LINE_CHARS);
}

/** One stream of one attempt, while more of it may come. */
interface OpenLog {
  readonly origin: Origin;
  readonly decoder: TextDecoder;
  unfinished?: Line | undefined;
  /** Of its next byte. */
  offset: number;
  leftOut: number;
}

export class LogBuffer {
  /** Why parts of it cannot be read. */
  readonly missing = new Set<string>();
  /** Whether all that was written before the reading began has come. */
  isCaughtUp = false;
  /** So many tasks had written by then that the reading has stopped. */
  isFull = false;
  /** Tasks that wrote were let go of, to make room for later ones. */
  hasDroppedTasks = false;
  #lineCount = 0;
  #nextId = 0;
  readonly #open = new Map<string, OpenLog>();
  /** The task that wrote last comes last. */
  readonly #tasks = new Map<string, Record<Origin["stream"], Line[]>>();

  take(header: LogHeader, bytes: Uint8Array): void {
    if (header.type === "missing" && this.missing.size < MAX_MISSING)
      this.missing.add(header.message);
    if (header.type === "mark") {
      this.isCaughtUp = header.caughtUp;
      for (const key of header.finished) this.#open.delete(key);
    }
    if (header.type !== "output" || this.isFull) return;
    const log = ensure(this.#open, header.log, (): OpenLog => {
      return { origin: header, decoder: new TextDecoder(), offset: 0, leftOut: 0 };
    });
    if (header.offset > log.offset)
      Object.assign(log, { leftOut: Infinity, unfinished: undefined });
    log.offset = header.offset + bytes.length;
    const lines = bytes.length > 0 && this.#linesOf(header);
    if (!lines) return;
    const pieces = log.decoder.decode(bytes, { stream: true }).split("\n");
    for (const [at, piece] of pieces.entries()) {
      const isLast = at === pieces.length - 1;
      if (isLast && piece === "") break;
      const { origin, leftOut } = log;
      const line = log.unfinished ?? { id: this.#nextId++, origin, raw: "", leftOut };
      if (!log.unfinished) lines.push(line);
      if (!log.unfinished) this.#lineCount += 1;
      extend(line, piece);
      log.leftOut = 0;
      log.unfinished = isLast ? line : undefined;
    }
    if (this.#lineCount > 2 * MAX_LINES) this.#trim();
  }

  /** In the order in which they came. */
  lines(): Line[] {
    this.#trim();
    return this.#streams()
      .flat()
      .sort((a, b) => a.id - b.id);
  }

  #linesOf({ component, index, stream }: Origin): Line[] | undefined {
    const key = `${index} ${component}`;
    const task = this.#tasks.get(key) ?? { stdout: [], stderr: [] };
    if (!this.#tasks.delete(key) && this.#tasks.size === MAX_TASKS) {
      this.isFull = !this.isCaughtUp;
      if (this.isFull) return undefined;
      const [quietest = ""] = this.#tasks.keys();
      this.hasDroppedTasks = this.#tasks.delete(quietest);
    }
    this.#tasks.set(key, task);
    return task[stream];
  }

  #streams(): Line[][] {
    return [...this.#tasks.values()].flatMap(({ stdout, stderr }) => [stdout, stderr]);
  }

  /** Shares the room fairly, so that a task that writes much does not push out another's error. */
  #trim(): void {
    const streams = this.#streams().sort((a, b) => a.length - b.length);
    let room = MAX_LINES;
    for (const [at, lines] of streams.entries()) {
      const share = Math.floor(room / (streams.length - at));
      const gone = lines.splice(0, Math.max(0, lines.length - share));
      const [first] = lines;
      if (first) first.leftOut = gone.reduce((sum, one) => sum + one.leftOut + 1, first.leftOut);
      room -= lines.length;
    }
    this.#lineCount = MAX_LINES - room;
  }
}
