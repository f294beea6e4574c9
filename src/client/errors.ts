/**
 * - `invalid`: the input is wrong, or too large.
 * - `not-found`: no such job or agent.
 * - `conflict`: not possible in the present state.
 * - `full`: a limit of the cluster, or its disk.
 * - `unreachable`: no cluster was found, or none answered.
 * - `unauthorized`: the token is missing, unknown, or not allowed to do this.
 * - `timeout`: the time given to `wait` is up.
 * - `lost`: the worker of a function call died.
 * - `internal`: a fault in allot.
 */
export type ErrorCode =
  | "invalid"
  | "not-found"
  | "conflict"
  | "full"
  | "unreachable"
  | "unauthorized"
  | "timeout"
  | "lost"
  | "internal";

/** Every failure that allot expects. Branch on `code`; `message` is for people. */
export class AllotError extends Error {
  override readonly name = "AllotError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}
