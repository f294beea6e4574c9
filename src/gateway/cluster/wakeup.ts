/** Lets one consumer sleep until something has happened. A call while it is awake is remembered. */
export class Wakeup {
  #called = false;
  #resolve: (() => void) | undefined;

  readonly call = (): void => {
    this.#called = true;
    this.#resolve?.();
  };

  async wait(signal: AbortSignal): Promise<void> {
    if (!this.#called && !signal.aborted) {
      signal.addEventListener("abort", this.call);
      await new Promise<void>((resolve) => {
        this.#resolve = resolve;
      });
      signal.removeEventListener("abort", this.call);
    }
    this.#called = false;
    signal.throwIfAborted();
  }
}
