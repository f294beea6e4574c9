/** The code that an error carries, such as `ENOENT` after a failed system call. */
export function codeOf(error: unknown): string | undefined {
  return (error as { code?: string } | undefined)?.code;
}

/** For parsing what may be anything, where the reason that it failed is of no use. */
export function unlessItThrows<Result>(call: () => Result): Result | undefined {
  try {
    return call();
  } catch {
    return undefined;
  }
}
