/** Lets one consumer sleep until something has happened. It misses no `wake` while it is busy. */
export class Wakeup {
  #isWoken = false;
  #resolve: (() => void) | undefined;

  readonly wake = (): void => {
    this.#isWoken = true;
    this.#resolve?.();
  };

  async wait(signal: AbortSignal): Promise<void> {
    if (!this.#isWoken && !signal.aborted) {
      signal.addEventListener("abort", this.wake);
      await new Promise<void>((resolve) => {
        this.#resolve = resolve;
      });
      signal.removeEventListener("abort", this.wake);
    }
    this.#isWoken = false;
    signal.throwIfAborted();
  }
}
