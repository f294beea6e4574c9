/** The code that an error carries, such as `ENOENT` after a failed system call. */
export function codeOf(error: unknown): string | undefined {
  return (error as { code?: string } | undefined)?.code;
}
