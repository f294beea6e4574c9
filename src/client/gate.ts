/** Lets so many pieces of work run at once, and the others in the order in which they came. */
export class Gate {
  #free: number;
  readonly #line = new Set<() => void>();

  constructor(width: number) {
    this.#free = width;
  }

  /** `signal` ends only the standing in line. */
  async pass<Result>(
    signal: AbortSignal | undefined,
    work: () => Promise<Result>,
  ): Promise<Result> {
    if (this.#free > 0) this.#free--;
    else await this.#standInLine(signal);
    try {
      return await work();
    } finally {
      const [next] = this.#line;
      if (next) next();
      else this.#free++;
    }
  }

  #standInLine(signal: AbortSignal | undefined): Promise<void> {
    signal?.throwIfAborted();
    return new Promise((resolve, reject) => {
      const enter = (): void => {
        this.#line.delete(enter);
        signal?.removeEventListener("abort", leave);
        resolve();
      };
      const leave = (): void => {
        this.#line.delete(enter);
        reject(signal?.reason);
      };
      this.#line.add(enter);
      signal?.addEventListener("abort", leave);
    });
  }
}
