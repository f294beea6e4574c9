import type { Task } from "../../src/protocol/views.ts";

/** For a reason that comes with no message, or whose message this person may not see. */
const WORDS = new Map([
  ["time-limit", "it reached its time limit"],
  ["out-of-memory", "it ran out of memory"],
  ["out-of-disk", "it ran out of disk"],
  ["not-found", "its program was not found"],
  ["not-executable", "its program cannot be run"],
  ["no-cwd", "its working folder cannot be entered"],
  ["no-output", "its output file cannot be opened"],
  ["files-not-kept", "its files could not be collected"],
  ["gang-failed", "another task of its gang failed"],
  ["agent-unreachable", "its agent does not answer"],
  ["not-ready", "it is not ready"],
]);

/** Why a task ended as it did, or what is wrong with it. Null if there is nothing to say. */
export function causeOf({ message, reason, exitCode }: Task): string | null {
  if (message !== null || reason === null) return message;
  if (reason === "exit") return exitCode ? `exit code ${exitCode}` : null;
  if (reason === "signal" && exitCode) return `killed by signal ${exitCode - 128}`;
  return WORDS.get(reason) ?? reason;
}
