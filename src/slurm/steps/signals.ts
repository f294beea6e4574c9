import { constants } from "node:os";

const ENDING = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"] as const;
const OTHERS = ["SIGUSR1", "SIGUSR2", "SIGALRM"] as const;

export class Interrupted extends Error {
  readonly exitCode: number;

  constructor(signal: NodeJS.Signals) {
    super(`interrupted by ${signal}`);
    this.exitCode = 128 + constants.signals[signal];
  }
}

/** The signals that srun or salloc gets. They end a wait, until there is something to pass them to. */
export class Signals {
  /** Aborts with `Interrupted`. */
  readonly waiting: AbortSignal;
  #receiver: ((signal: NodeJS.Signals) => void) | undefined;

  constructor() {
    const controller = new AbortController();
    this.waiting = controller.signal;
    for (const signal of [...ENDING, ...OTHERS]) {
      process.on(signal, () => {
        if (this.#receiver) this.#receiver(signal);
        else if (ENDING.some((one) => one === signal)) controller.abort(new Interrupted(signal));
      });
    }
  }

  passTo(receiver: ((signal: NodeJS.Signals) => void) | undefined): void {
    this.#receiver = receiver;
  }

  /** Rejects with `Interrupted` if such a signal comes first, or with `late()` after `limitMs`. */
  wait<Result>(work: Promise<Result>, limitMs?: number, late?: () => Error): Promise<Result> {
    const { waiting } = this;
    return new Promise((resolve, reject) => {
      const timer = limitMs === undefined ? undefined : setTimeout(() => reject(late?.()), limitMs);
      work.then(resolve, reject).finally(() => clearTimeout(timer));
      if (waiting.aborted) reject(waiting.reason);
      waiting.addEventListener("abort", () => reject(waiting.reason));
    });
  }
}
