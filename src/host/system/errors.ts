import { codeOf } from "../../protocol/errors.ts";
import type { ProcessExit } from "../../protocol/process.ts";

/** For files and processes that may vanish, or be out of reach, at any moment. */
export function orUndefined<Result>(call: () => Result): Result | undefined {
  try {
    return call();
  } catch (error) {
    if (codeOf(error) === undefined) throw error;
    return undefined;
  }
}

export function succeeds(call: () => void): boolean {
  return orUndefined(() => [call()]) !== undefined;
}

const EXIT_CODES: Partial<Record<ProcessExit["reason"], number>> = {
  "not-found": 127,
  "not-executable": 126,
};

/** Whatever ran into one of these, it is the machine that is short, and no fault of the task's. */
const SHORTAGES = new Set<unknown>(["EMFILE", "ENFILE", "EAGAIN", "ENOMEM"]);

/** A task cannot start, for a reason that its user should read. `code` is the errno behind it. */
export class CannotStart extends Error {
  override readonly name = "CannotStart";
  readonly exit: ProcessExit;

  constructor(usual: ProcessExit["reason"], message: string, code?: unknown) {
    super(message);
    const reason = SHORTAGES.has(code) ? "agent-overloaded" : usual;
    const exitCode = EXIT_CODES[reason];
    this.exit = exitCode === undefined ? { reason, message } : { reason, exitCode, message };
  }
}
