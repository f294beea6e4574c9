/**
 * Keeps attempts from working while their executor has no permit. This lies over the task chart,
 * as an attempt in any state may have to be frozen, and must go on in that state afterwards.
 */
import { keyOf } from "../../protocol/slot.ts";
import type { Effect } from "../actor.ts";
import { log, type Turn } from "../turn.ts";
import { move } from "./attempts.ts";
import type { Attempt, ExecutorState } from "./state.ts";

/** For each attempt. Further signals are dropped, as the kernel drops one that is pending already. */
const MAX_WITHHELD = 32;

export function freezeAttempts(turn: Turn, state: ExecutorState): void {
  const { frozen } = state.permit;
  for (const attempt of state.attempts.values()) {
    if (attempt.state === "queued" || attempt.spec.mayOverlap) continue;
    frozen.set(attempt.key, []);
    control(turn, attempt, "freeze");
    // Its time limit does not run meanwhile.
    move(turn, state, attempt, "retime");
  }
  if (frozen.size > 0)
    log(turn, "warn", "cut off from the leader, so freezing tasks", { tasks: frozen.size });
}

export function thawAttempts(turn: Turn, state: ExecutorState): void {
  const { frozen } = state.permit;
  let tasks = 0;
  for (const [key, withheld] of frozen) {
    frozen.delete(key);
    const attempt = state.attempts.get(key);
    if (attempt === undefined || attempt.state === "killing") continue;
    tasks += 1;
    turn.effects.push(...withheld);
    if (attempt.state !== "suspended" && attempt.state !== "quiesced")
      control(turn, attempt, "thaw");
    move(turn, state, attempt, "retime");
  }
  for (const { current } of state.runners.values())
    if (current?.state === "queued") move(turn, state, current, "start");
  if (tasks > 0) log(turn, "info", "the leader is back, so thawing tasks", { tasks });
}

/** A dump that fails thaws its container. */
export function freezeAgain(turn: Turn, { permit }: ExecutorState, attempt: Attempt): void {
  if (permit.frozen.has(attempt.key)) control(turn, attempt, "freeze");
}

function control({ effects }: Turn, { runner, spec }: Attempt, type: "freeze" | "thaw"): void {
  effects.push({ type, framework: runner.slot.framework, task: spec.id });
}

/** Ends a step: takes out whatever would let a frozen attempt work, such as SIGTERM. */
export function withholdEffects({ effects }: Turn, { permit }: ExecutorState): Effect[] {
  if (permit.frozen.size === 0) return effects;
  return effects.filter((effect) => {
    if (effect.type !== "thaw" && effect.type !== "dump" && effect.type !== "signal") return true;
    const withheld = permit.frozen.get(keyOf(effect.framework, effect.task));
    if (withheld === undefined || (effect.type === "signal" && effect.signal === "SIGKILL"))
      return true;
    if (effect.type !== "thaw" && withheld.length < MAX_WITHHELD) withheld.push(effect);
    return false;
  });
}
