import { AllotError } from "../client/errors.ts";
import { InputError } from "../job-file/errors.ts";

/** Runs a parser of users' words, so that the library throws one kind of error only. */
export function checked<Value>(what: string, parse: () => Value): Value {
  try {
    return parse();
  } catch (error) {
    if (error instanceof InputError) throw new AllotError("invalid", `${what}: ${error.message}`);
    throw error;
  }
}

export function refuseUnknown(options: object, known: readonly string[]): void {
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown === undefined) return;
  throw new AllotError("invalid", `unknown option ${unknown}; there are ${known.join(", ")}`);
}
