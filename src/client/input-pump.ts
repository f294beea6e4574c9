/** Sends a stream to a task or a step's rank, no faster than it reads, and shows that the client lives. */
import type { Readable } from "node:stream";
import { type InputReceipt, MAX_INPUT_BYTES, type TerminalSize } from "../api/wire.ts";
import { backOffMs } from "../protocol/time.ts";
import { AllotError } from "./errors.ts";

const SIGN_OF_LIFE_MS = 10_000;
const FIRST_PAUSE_MS = 2;
const MAX_PAUSE_MS = 200;
/** While the task takes nothing, only this much is sent to find out whether it does again. */
const PROBE_BYTES = 4096;
/** No answer says that a size or the end arrived, so they are repeated at growing intervals. */
const FIRST_REPEAT_MS = 100;
/** A terminal is told how much has been shown at least this often, well before it would block. */
const SHOWN_STEP_BYTES = 32 << 10;
/** Input that is kept for a task that may be run again. */
export const MAX_REPLAYED_BYTES = 16 << 20;

export interface InputPosition extends Partial<TerminalSize> {
  attempt: number | undefined;
  offset: number;
  last: boolean;
  /** How much of a terminal's output has been shown. */
  shown?: number | undefined;
}

/** Throws the code `conflict` once nothing reads the input. */
export type WriteInput = (
  position: InputPosition,
  bytes: Uint8Array,
  signal: AbortSignal,
) => Promise<InputReceipt>;

export class InputPump {
  readonly #write: WriteInput;
  #shown: { attempt: number; bytes: number; toldBytes: number } | undefined;
  #source: Readable | undefined;
  /** Read, and not yet known to be taken. */
  #unsent: Buffer = Buffer.alloc(0);
  /** What the present attempt has taken, as far as it is kept. Null if the next is to read on. */
  #taken: Buffer[] | null;
  #hasEnded = false;
  #size: TerminalSize | undefined;
  #position: InputReceipt = { attempt: null, offset: 0 };
  #idleMs = SIGN_OF_LIFE_MS;
  #hasNews = false;
  #wake = (): void => {};

  /** With `replays`, each new attempt reads from the start. That suits a pipe, and no terminal. */
  constructor(write: WriteInput, { replays = false } = {}) {
    this.#write = write;
    this.#taken = replays ? [] : null;
  }

  /** Counts output of a terminal as shown. From the first call, its task is slowed to this pace. */
  noteShown(attempt: number, bytes: number): void {
    if (this.#shown?.attempt !== attempt) this.#shown = { attempt, bytes: 0, toldBytes: -Infinity };
    const shown = this.#shown;
    shown.bytes += bytes;
    if (shown.bytes - shown.toldBytes < SHOWN_STEP_BYTES) return;
    shown.toldBytes = shown.bytes;
    this.#announce(this.#idleMs);
  }

  resize(size: TerminalSize): void {
    this.#size = size;
    this.#announce(FIRST_REPEAT_MS);
  }

  /** Resolves when the job has ended or `signal` aborts. `open` is called once the task runs. */
  async run(open: () => Readable, signal: AbortSignal): Promise<void> {
    signal.addEventListener("abort", () => this.#wake());
    try {
      for (let stalls = 0; !signal.aborted; ) {
        const isMoving = await this.#send(stalls === 0 ? MAX_INPUT_BYTES : PROBE_BYTES, signal);
        if (!this.#source && this.#position.attempt !== null) this.#read(open());
        stalls = isMoving ? 0 : stalls + 1;
        if (stalls > 0)
          await this.#sleep(backOffMs(stalls - 1, FIRST_PAUSE_MS, MAX_PAUSE_MS), signal);
        else if (this.#unsent.length === 0 && !this.#hasNews) {
          const idleMs = this.#idleMs;
          this.#idleMs = backOffMs(1, idleMs, SIGN_OF_LIFE_MS);
          await this.#sleep(idleMs, signal);
        }
      }
    } catch (error) {
      if (!signal.aborted && !(error instanceof AllotError && error.code === "conflict"))
        throw error;
    } finally {
      this.#source?.pause();
    }
  }

  /** False if it got nowhere. */
  async #send(maxBytes: number, signal: AbortSignal): Promise<boolean> {
    this.#hasNews = false;
    const { attempt, offset } = this.#position;
    const bytes = this.#unsent.subarray(0, maxBytes);
    const last = this.#hasEnded && bytes.length === this.#unsent.length;
    const shown = this.#shown && (this.#shown.attempt === attempt ? this.#shown.bytes : 0);
    const input = { attempt: attempt ?? undefined, offset, last, shown, ...this.#size };
    const receipt = await this.#write(input, bytes, signal).catch((error) => {
      // Whoever follows the output decides when the cluster is lost.
      if (!(error instanceof AllotError) || error.code !== "unreachable") throw error;
    });
    // A gateway may not have heard yet of the attempt that another has named.
    if (!receipt?.attempt || receipt.attempt < (attempt ?? 0)) return false;
    if (receipt.attempt !== attempt) {
      this.#rewind(offset);
      this.#position = receipt;
      this.#announce(this.#hasEnded ? FIRST_REPEAT_MS : this.#idleMs);
      return true;
    }
    const taken = Math.max(0, Math.min(receipt.offset - offset, this.#unsent.length));
    this.#position = { attempt, offset: offset + taken };
    // Copied, as a view would keep the whole of a buffer that is mostly sent again.
    if (taken > 0 && offset + taken <= MAX_REPLAYED_BYTES)
      this.#taken?.push(Buffer.from(this.#unsent.subarray(0, taken)));
    this.#unsent = this.#unsent.subarray(taken);
    if (this.#unsent.length < MAX_INPUT_BYTES) this.#source?.resume();
    return taken > 0 || bytes.length === 0;
  }

  /** A task that read only the rest of its input would give a wrong result, and succeed. */
  #rewind(takenBytes: number): void {
    if (this.#taken === null) return;
    if (takenBytes > MAX_REPLAYED_BYTES) {
      const problem = `over ${MAX_REPLAYED_BYTES >> 20} MiB of its input cannot be sent again`;
      throw new AllotError("lost", `the task was started anew, and ${problem}`);
    }
    this.#unsent = Buffer.concat([...this.#taken.splice(0), this.#unsent]);
  }

  #read(source: Readable): void {
    this.#source = source;
    const end = (): void => {
      this.#hasEnded = true;
      this.#announce(FIRST_REPEAT_MS);
    };
    // The job itself, or its lines, may have been read from it.
    if (source.readableEnded || source.destroyed) end();
    source.on("end", end).on("error", end);
    source.on("data", (chunk: Buffer) => {
      this.#unsent = Buffer.concat([this.#unsent, chunk]);
      if (this.#unsent.length >= MAX_INPUT_BYTES) source.pause();
      this.#wake();
    });
  }

  #announce(repeatMs: number): void {
    this.#hasNews = true;
    this.#idleMs = repeatMs;
    this.#wake();
  }

  async #sleep(ms: number, signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.#wake = resolve;
      timer = setTimeout(resolve, ms);
    });
    clearTimeout(timer);
  }
}
