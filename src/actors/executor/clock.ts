/** Keeps the wall times of attempts true to one another when the machine's clock is set. */
import type { Turn } from "../turn.ts";
import type { ExecutorState } from "./state.ts";

/** Less than this is the two clocks being read a moment apart, or drifting. */
const MIN_STEP_MS = 500;

/** Tells their past by the clock as it is now, so that an end less its start is still a duration. */
export function followClock({ nowMs, wallMs }: Turn, state: ExecutorState): void {
  const offsetMs = wallMs - nowMs;
  const stepMs = Math.round(offsetMs - (state.clockOffsetMs ?? offsetMs));
  state.clockOffsetMs = offsetMs;
  if (Math.abs(stepMs) < MIN_STEP_MS) return;
  for (const attempt of state.attempts.values()) {
    if (attempt.startedAt !== undefined) attempt.startedAt += stepMs;
    attempt.pauses = attempt.pauses?.map((at) => at + stepMs);
  }
}
