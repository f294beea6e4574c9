/** Replaces an old executor once it is idle, by the replacement chart. */
import type { ExecutorMessage, Of } from "../../protocol/messages.ts";
import { advance } from "../../statecharts/chart.ts";
import { type ReplacementEvent, replacementChart } from "../../statecharts/replacement.ts";
import { hangUp } from "../link/dialer.ts";
import type { AgentConfig } from "../settings.ts";
import { log, type Turn } from "../turn.ts";
import { type AgentState, isStopping, tellExecutor } from "./state.ts";

export function judgeExecutor(
  turn: Turn,
  state: AgentState,
  config: AgentConfig,
  { version, settings }: Of<ExecutorMessage, "register">,
): void {
  state.executorVersion = version;
  // One that this agent has started is the installed one, though that may be newer than the agent.
  const isInherited = state.supervision.startedAtMs === -Infinity;
  if (isInherited && (version !== config.version || settings !== config.executorSettings))
    moveReplacement(turn, state, "old");
}

/** Once a step, after its inputs. */
export function replaceIfIdle(turn: Turn, state: AgentState): void {
  const { executor, slots, journal } = state;
  if (executor !== null && slots.size + journal.attempts.size === 0 && !isStopping(state))
    moveReplacement(turn, state, "idle");
}

export function moveReplacement(
  turn: Turn,
  state: AgentState,
  type: ReplacementEvent["type"],
): void {
  for (const action of advance(replacementChart, state.replacement, { type })) {
    if (action === "leaveMaster") hangUp(state.dialer);
    else {
      log(turn, "info", "replacing the executor, which is idle and out of date");
      tellExecutor(state, { type: "exit" });
    }
  }
}
