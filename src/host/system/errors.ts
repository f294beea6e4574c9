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

/** A task cannot start, for a reason that its user should read. */
export class CannotStart extends Error {
  override readonly name = "CannotStart";
  readonly exit: ProcessExit;

  constructor(reason: ProcessExit["reason"], message: string) {
    super(message);
    const exitCode = EXIT_CODES[reason];
    this.exit = exitCode === undefined ? { reason, message } : { reason, exitCode, message };
  }
}
