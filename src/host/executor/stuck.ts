/**
 * A process that waits for a frozen file system cannot even be killed. But with a fatal signal
 * pending it will run no more of its program, so its task may end without it.
 */
import { statusOf } from "../system/processes.ts";

const UNSTARTED_PATIENCE_MS = 1000;
/** Longer, as a program may be giving back a device that the next task needs. */
const STARTED_PATIENCE_MS = 10_000;

interface Stop {
  readonly stoppedAtMs?: number;
  readonly killedAtMs?: number;
}

export function isStuck({ stoppedAtMs, killedAtMs }: Stop, pids: () => readonly number[]): boolean {
  const since = (atMs = Infinity): number => performance.now() - atMs;
  if (since(stoppedAtMs) < UNSTARTED_PATIENCE_MS) return false;
  const statuses = pids().flatMap((pid) => statusOf(pid) ?? []);
  if (statuses.length === 0 || !statuses.every(({ isBlocked }) => isBlocked)) return false;
  // Before it has a program it has no handlers, so any signal is fatal.
  const isUnstarted = statuses.length === 1 && statuses[0]?.hasProgram === false;
  return isUnstarted || since(killedAtMs) >= STARTED_PATIENCE_MS;
}
