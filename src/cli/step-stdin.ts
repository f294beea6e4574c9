/** This process's stdin, and perhaps its terminal, lent to the ranks of a step. */
import { fstatSync, readFileSync, statSync } from "node:fs";
import type { Step } from "../client/step.ts";
import { feedRanks } from "../client/step-input.ts";
import { unlessItThrows } from "../protocol/errors.ts";
import { Terminal, terminalSize } from "./terminal.ts";

/** False for /dev/null, and in the background of a terminal, where a read would stop this process. */
export function hasStdin(): boolean {
  const stats = unlessItThrows(() => fstatSync(0));
  if (!stats || (stats.isCharacterDevice() && stats.rdev === statSync("/dev/null").rdev))
    return false;
  if (!process.stdin.isTTY) return true;
  const stat = unlessItThrows(() => readFileSync("/proc/self/stat", "latin1")) ?? "";
  const [, , group, , , foreground] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return foreground === "-1" || group === foreground;
}

export interface LentStdin {
  readonly terminal: Terminal | undefined;
  /** Rejects if input cannot be sent, and otherwise never settles. */
  readonly failure: Promise<never>;
}

export function lendStdin(
  step: Step,
  ranks: readonly number[],
  isTerminal: boolean,
  signal: AbortSignal,
): LentStdin {
  const never = new Promise<never>(() => {});
  if (ranks.length === 0) return { terminal: undefined, failure: never };
  const pumps = ranks.map((rank) => step.pump(rank, "stdin"));
  const terminal = isTerminal ? new Terminal((size) => pumps[0]?.resize(size)) : undefined;
  if (terminal) pumps[0]?.resize(terminalSize());
  // Before any output, which would have its line ends doubled.
  terminal?.take();
  const failure = feedRanks(pumps, () => process.stdin, signal).then(() => never);
  failure.catch(() => {});
  return { terminal, failure };
}
