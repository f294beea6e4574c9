/** The agent supervises its executor, and stops in order. Both go by their charts. */
import { address } from "../../protocol/address.ts";
import { advance } from "../../statecharts/chart.ts";
import { type ShutdownEvent, shutdownChart } from "../../statecharts/shutdown.ts";
import { type SupervisionEvent, supervisionChart } from "../../statecharts/supervision.ts";
import { hangUp, silentAtMs } from "../link/dialer.ts";
import { close } from "../link/listener.ts";
import { log, type Turn } from "../turn.ts";
import { type AgentState, isStopping, tellExecutor, tellMaster } from "./state.ts";
import { evictMarked } from "./work.ts";

/** The least time between the starts of two executors. */
const RESTART_SPACING_MS = 1000;
/** How long a stopping agent waits for outcomes to be stored. It journals those that are not. */
const STOP_PATIENCE_MS = 2000;

/** Once a step, after its inputs. */
export function superviseExecutor(turn: Turn, state: AgentState, agentId: string): void {
  const { executor, supervision } = state;
  if (executor !== null) supervision.deadlineMs = silentAtMs(executor, turn.timing);
  if (isStopping(state)) moveSupervision(turn, state, agentId, "stopping");
  moveSupervision(turn, state, agentId, "tick");
}

export function moveSupervision(
  turn: Turn,
  state: AgentState,
  agentId: string,
  type: SupervisionEvent["type"],
): void {
  const { nowMs, effects } = turn;
  const { supervision, journal, listener, executor } = state;
  for (const action of advance(supervisionChart, supervision, { type, nowMs })) {
    supervision.deadlineMs = Infinity;
    if (action === "announce") {
      const frame = { type: "announce", epoch: journal.incarnation } as const;
      effects.push({ type: "send", to: address("executor", agentId), frame });
      supervision.deadlineMs = nowMs + turn.timing.resendMs;
    } else if (action === "reportSilence") {
      log(turn, "warn", "the executor is silent");
    } else if (action === "reportDeath") {
      const wasAsked = isStopping(state) || state.replacement.state === "dismissed";
      if (!wasAsked) log(turn, "warn", "the executor died");
    } else if (action === "disconnect") {
      if (listener !== null && executor !== null) close(turn, listener, executor);
      state.executor = null;
      // With no executor it can neither start nor answer for anything, so it leaves the master too.
      hangUp(state.dialer);
    } else if (action === "startPause") {
      supervision.deadlineMs = Math.max(nowMs, supervision.startedAtMs + RESTART_SPACING_MS);
    } else if (action === "startExecutor") {
      supervision.startedAtMs = nowMs;
      effects.push({ type: "startExecutor", generation: journal.generation });
    } else {
      const { error } = state.shutdown;
      effects.push({ type: "exit", ...(error !== null && { error }) });
    }
  }
}

/** Once a step, after its inputs. */
export function continueShutdown(turn: Turn, state: AgentState): void {
  const { executor, slots, dialer, shutdown, journal } = state;
  if (!isStopping(state)) return;
  const isSettled = dialer.channel === null || (shutdown.isReleased && journal.attempts.size === 0);
  moveShutdown(turn, state, executor !== null && slots.size === 0 ? "empty" : "busy");
  moveShutdown(turn, state, isSettled ? "settled" : "tick");
}

export function moveShutdown(turn: Turn, state: AgentState, type: ShutdownEvent["type"]): void {
  const { shutdown } = state;
  for (const action of advance(shutdownChart, shutdown, { type, nowMs: turn.nowMs })) {
    if (action === "tellMaster") tellMaster(state, { type: "stopping" });
    else if (action === "evictAll") evictAll(state);
    else if (action === "startWait") shutdown.giveUpAtMs = turn.nowMs + STOP_PATIENCE_MS;
    else if (action === "endWait") shutdown.giveUpAtMs = Infinity;
    else tellExecutor(state, { type: "exit" });
  }
}

function evictAll(state: AgentState): void {
  for (const attempt of state.journal.attempts.values()) {
    attempt.stopCause ??= { state: "preempted", reason: "agent-stopped" };
  }
  evictMarked(state, () => true);
}
