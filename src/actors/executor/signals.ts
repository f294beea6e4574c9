/** The signals that a task's user sends it, or has asked for before its time limit. */
import {
  MAX_SIGNALS_REMEMBERED,
  type Signalling,
  type SignalOrder,
} from "../../protocol/signals.ts";
import type { Turn } from "../turn.ts";
import type { Attempt, ExecutorState } from "./state.ts";
import { signalSteps } from "./steps.ts";

/** A warning that would be due at the start waits for this, so that a handler can be set up. */
const EARLY_WARNING_MS = 30_000;

export function sendSignal(
  turn: Turn,
  state: ExecutorState,
  attempt: Attempt,
  { signal, to }: Signalling,
): void {
  if (to === "steps") return signalSteps(turn, state, attempt, signal);
  const ref = { framework: attempt.runner.slot.framework, task: attempt.spec.id };
  turn.effects.push({ type: "sendSignal", signal, to, ...ref });
}

export function obeySignal(
  turn: Turn,
  state: ExecutorState,
  attempt: Attempt | undefined,
  order: SignalOrder,
): void {
  if (attempt?.startedAt === undefined || attempt.signalKeys?.includes(order.key)) return;
  attempt.signalKeys = [...(attempt.signalKeys ?? []), order.key].slice(-MAX_SIGNALS_REMEMBERED);
  sendSignal(turn, state, attempt, order);
}

/** Once its clock has started. It is warned again only if its limit has moved far enough off. */
export function warningAtMs(attempt: Attempt, nowMs: number): number {
  const { deadlineMs, ranMs, spec, runner, isWarned } = attempt;
  const { warn } = runner.program;
  if (warn === undefined || deadlineMs === Infinity) return Infinity;
  const atMs = deadlineMs - warn.beforeMs;
  if (atMs > nowMs) return atMs;
  if (isWarned) return Infinity;
  const allowedMs = (runner.slot.timeLimitMs as number) - (spec.spentMs ?? 0);
  if (warn.beforeMs < allowedMs) return nowMs;
  return nowMs - ranMs + Math.min(allowedMs / 2, EARLY_WARNING_MS);
}
