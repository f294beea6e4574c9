import { readSync } from "node:fs";
import type { Socket, SocketConstructorOpts } from "node:net";
import { orUndefined } from "../system/errors.ts";

/** Far more than the kernel buffers, in case something outside the task still writes. */
const MAX_LAST_BYTES = 2 ** 20;

const scratch = Buffer.alloc(64 * 1024);

/** Its bytes are only lent. */
export type Sink = (bytes: Uint8Array) => void;

/** Reads our end of a pipe, socket or terminal that a task writes to, and owns its descriptor. */
export class Tap {
  readonly #fd: number;
  readonly #stream: Socket;
  readonly #sink: Sink;

  constructor(fd: number, open: (options: SocketConstructorOpts) => Socket, sink: Sink) {
    this.#fd = fd;
    this.#sink = sink;
    const callback = (length: number): boolean => {
      sink(scratch.subarray(0, length));
      return true;
    };
    this.#stream = open({ onread: { buffer: scratch, callback } } as SocketConstructorOpts);
    this.#stream.on("error", () => {});
    this.#stream.resume().unref();
  }

  /** False once the descriptor may be another file's. */
  get isOpen(): boolean {
    return !this.#stream.destroyed;
  }

  /** While it is paused, the kernel's buffer fills, and then the task blocks. */
  setPaused(isPaused: boolean): void {
    if (!this.isOpen) return;
    if (isPaused) this.#stream.pause();
    else this.#stream.resume();
  }

  /** Passes on what has been written so far, paused or not. Safe to repeat. */
  close(): void {
    for (let bytes = 0; this.isOpen && bytes < MAX_LAST_BYTES; ) {
      const length = orUndefined(() => readSync(this.#fd, scratch));
      if (!length) break;
      this.#sink(scratch.subarray(0, length));
      bytes += length;
    }
    this.#stream.destroy();
  }
}
