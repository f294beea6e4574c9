import { InputError, quote } from "../job-file/errors.ts";

/** The flags of every command that reports on a cluster. */
export interface CommonFlags {
  readonly url?: string;
  readonly json?: boolean;
}

/** The same complaint, about a flag in place of a key. */
export function aboutFlag(flag: string, error: InputError, skippedSteps = 0): InputError {
  const names = error.path.slice(skippedSteps).filter((step) => typeof step === "string");
  return new InputError(`${[flag, ...names].join(" ")}: ${error.problem}`);
}

/** Reads a flag's value if it was given, and names the flag in any complaint. */
export function readFlag<Typed, Value>(
  flag: string,
  typed: Typed | undefined,
  read: (typed: Typed) => Value,
): Value | undefined {
  try {
    return typed === undefined ? undefined : read(typed);
  } catch (error) {
    throw error instanceof InputError ? aboutFlag(flag, error) : error;
  }
}

export function oneOf(choices: readonly string[]): (typed: string) => string {
  return (typed) => {
    if (choices.includes(typed.toLowerCase())) return typed.toLowerCase();
    throw new InputError(`${quote(typed)} is not one of ${choices.join(", ")}`);
  };
}
