import { PassThrough } from "node:stream";

/** Pushes bytes to something that pulls them. One call at a time; each rejects if the consumer has. */
export class Feed {
  readonly #pipe = new PassThrough().on("error", () => {});
  readonly #consumed: Promise<void>;
  #fail: (error: unknown) => void = () => {};

  constructor(consume: (bytes: AsyncIterable<Uint8Array>) => Promise<void>) {
    this.#consumed = consume(this.#pipe);
    this.#consumed.catch((error: unknown) => {
      this.#pipe.destroy();
      this.#fail(error);
    });
  }

  /** Resolves once there is room for more. */
  write(bytes: Uint8Array): Promise<void> {
    if (this.#pipe.destroyed) return this.#consumed;
    // Not a race with the consumer, which would hold on to every write until the end.
    return new Promise((resolve, reject) => {
      this.#fail = reject;
      this.#pipe.write(bytes, (error) => error || resolve());
    });
  }

  /** Resolves when the consumer has. */
  end(last?: Uint8Array): Promise<void> {
    this.#pipe.end(last);
    return this.#consumed;
  }

  /** Fails the consumer, unless it is done. Resolves once it has stopped. */
  abort(): Promise<void> {
    this.#pipe.destroy(new Error("the bytes were broken off"));
    return this.#consumed.catch(() => {});
  }
}
