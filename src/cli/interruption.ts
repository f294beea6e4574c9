import { constants } from "node:os";

const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"] as const;

/** Why the user no longer wants a job or a step: a signal, or SIGPIPE when nobody reads its output. */
export class Interruption {
  signal: NodeJS.Signals | undefined;
  #resolve = (): void => {};
  readonly happened = new Promise<void>((resolve) => {
    this.#resolve = resolve;
  });

  constructor(onRepeat: (exitCode: number) => void) {
    for (const signal of STOP_SIGNALS) {
      process.on(signal, () => {
        // A terminal that closes sends SIGHUP twice: through its shell, and through the kernel.
        if (this.signal && signal !== "SIGHUP") onRepeat(this.exitCode);
        else this.raise(signal);
      });
    }
  }

  raise(signal: NodeJS.Signals): void {
    this.signal ??= signal;
    this.#resolve();
  }

  get exitCode(): number {
    return 128 + constants.signals[this.signal ?? "SIGINT"];
  }
}
