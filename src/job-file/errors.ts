/** Keys and list positions, from the top of a job down to one of its values. */
export type KeyPath = readonly (string | number)[];

/** Something that a user typed or sent is wrong. The message says what, and where if known. */
export class InputError extends Error {
  override readonly name = "InputError";
  /** The message without its place, for callers that know a better one, such as a flag. */
  readonly problem: string;
  readonly path: KeyPath;

  constructor(problem: string, path: KeyPath = []) {
    super(path.length === 0 ? problem : `${formatPath(path)}: ${problem}`);
    this.problem = problem;
    this.path = path;
  }
}

const MAX_QUOTED_CHARS = 60;

function shorten(text: string): string {
  return text.length > MAX_QUOTED_CHARS ? `${text.slice(0, MAX_QUOTED_CHARS)}…` : text;
}

/** A user's text inside a message: short, on one line, and with its edges visible. */
export function quote(text: string): string {
  return JSON.stringify(shorten(text));
}

function formatPath(path: KeyPath): string {
  const steps = path.map((step) => {
    if (typeof step === "number") return `[${step}]`;
    return `.${/^[\p{L}\p{N}_./-]+$/u.test(step) ? shorten(step) : quote(step)}`;
  });
  return steps.join("").replace(/^\./, "");
}

/** Runs `read`, placing any complaint of its under `step`. */
export function within<Value>(step: string | number, read: () => Value): Value {
  try {
    return read();
  } catch (error) {
    if (error instanceof InputError) throw new InputError(error.problem, [step, ...error.path]);
    throw error;
  }
}
