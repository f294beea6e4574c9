import { AllotError, type ErrorCode } from "../client/errors.ts";
import { InputError } from "../job-file/errors.ts";
import { ServiceError, type ServiceErrorCode } from "../services/settings/options.ts";

export const EXIT = {
  done: 0,
  failed: 1,
  usage: 2,
  noCluster: 3,
  timedOut: 124,
  /** Any error of `run` or `shell` itself, which leaves the lower codes to its task. */
  runError: 125,
} as const;

const EXIT_BY_CODE: Record<ErrorCode | ServiceErrorCode, number> = {
  invalid: EXIT.usage,
  usage: EXIT.usage,
  "not-found": EXIT.usage,
  conflict: EXIT.failed,
  full: EXIT.failed,
  failed: EXIT.failed,
  lost: EXIT.failed,
  internal: EXIT.failed,
  unreachable: EXIT.noCluster,
  unauthorized: EXIT.noCluster,
  "no-cluster": EXIT.noCluster,
  timeout: EXIT.timedOut,
};

export function exitCodeOf(error: unknown): number {
  if (error instanceof InputError) return EXIT.usage;
  if (error instanceof AllotError || error instanceof ServiceError) return EXIT_BY_CODE[error.code];
  return EXIT.failed;
}
