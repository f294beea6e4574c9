import type { ErrorCode } from "../client/errors.ts";
import type { ServiceErrorCode } from "../services/settings/options.ts";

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

/** By name, as the modules that are built apart have classes of their own. */
export function exitCodeOf(error: unknown): number {
  if (!(error instanceof Error)) return EXIT.failed;
  if (error.name === "InputError") return EXIT.usage;
  const { name, code } = error as Error & { code: ErrorCode | ServiceErrorCode };
  return name === "AllotError" || name === "ServiceError" ? EXIT_BY_CODE[code] : EXIT.failed;
}
