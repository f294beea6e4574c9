/** An agent is unhealthy if its executor or its health check says so, or if its own journal has no room. */
import { hangUp } from "../link/dialer.ts";
import { close } from "../link/listener.ts";
import { log, type Turn } from "../turn.ts";
import { agentRecordFormat } from "./journal-format.ts";
import { type AgentState, tellMaster } from "./state.ts";

function problemOf({ health }: AgentState): string | null {
  return health.stall ?? health.ofCheck ?? health.ofExecutor;
}

/** To a master with which it has just registered. */
export function restateHealth(state: AgentState): void {
  if (problemOf(state) !== null) changeHealth(state, {});
}

export function changeHealth(state: AgentState, change: Partial<AgentState["health"]>): void {
  Object.assign(state.health, change);
  tellMaster(state, { type: "health", problem: problemOf(state) });
}

export function takeCheck(state: AgentState, problem: string | null): void {
  if (problem === state.health.ofCheck) return;
  changeHealth(state, { ofCheck: problem });
}

/**
 * Launches that wait for the journal would wait until somebody made room. So it ends both its
 * sessions, which makes those frames void. The executor then registers without the tasks, and they
 * go back as never started.
 */
export function stall(
  turn: Turn,
  state: AgentState,
  problem: string,
  unstored: readonly unknown[],
): void {
  const { health, listener, executor } = state;
  if (health.stall !== null) return;
  log(turn, "error", "cannot start tasks until the disk has room", { problem });
  health.stall = `its journal cannot be written: ${problem}`;
  if (listener === null || executor === null) return;
  if (!unstored.every(isLaunch)) return;
  // Launches that it has yet to send end with the session.
  executor.outbox.length = 0;
  close(turn, listener, executor);
  state.executor = null;
  hangUp(state.dialer);
  health.mayOvertake = true;
}

/** Ends a step. Nothing on the new sessions rests on those launches, so it need not wait for them. */
export function overtakeStall({ effects }: Turn, { health }: AgentState): void {
  if (!health.mayOvertake) return;
  health.mayOvertake = effects.every((one) => one.type !== "store" || isLaunch(one.record));
  if (!health.mayOvertake) return;
  for (const [at, effect] of effects.entries())
    if (effect.type === "send") effects[at] = { ...effect, urgent: true };
}

function isLaunch(record: unknown): boolean {
  return agentRecordFormat.read(record).type === "launched";
}
