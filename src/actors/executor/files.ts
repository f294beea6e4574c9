/** What becomes of an attempt whose host keeps its files, between its exit and its end. */
import type { StopCause } from "../../protocol/messages.ts";
import type { Turn } from "../turn.ts";
import type { Attempt } from "./state.ts";

/** Whoever stops it waits for its slot, so its files get only as long as its processes do. */
export function hurryFiles(
  { effects }: Turn,
  attempt: Attempt,
  order: StopCause | undefined,
): void {
  const { slot, program } = attempt.runner;
  if (program.collect === undefined || attempt.startedAt === undefined) return;
  attempt.lastOrder = order;
  const ref = { framework: slot.framework, task: attempt.spec.id };
  effects.push({ type: "hurry", ...ref, withinMs: slot.graceMs });
}

/** Without its results it has not succeeded. If a stop cut them short, that is why it ended. */
export function noteFilesNotKept(attempt: Attempt, problem: string): void {
  const { exit } = attempt;
  const hadSucceeded = exit?.reason === "exit" && exit.exitCode === 0;
  const message = exit?.message === undefined ? problem : `${exit.message}; ${problem}`;
  if (hadSucceeded) attempt.stopCause ??= attempt.lastOrder ?? null;
  attempt.exit = hadSucceeded
    ? { reason: "files-not-kept", message }
    : exit && { ...exit, message };
}
