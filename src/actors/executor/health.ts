/** Finds out, by the health chart, whether it is the machine's fault that tasks fail. */
import type { ExecutorMessage } from "../../protocol/messages.ts";
import { backOffMs } from "../../protocol/time.ts";
import { advance } from "../../statecharts/chart.ts";
import { type HealthEvent, healthChart } from "../../statecharts/health.ts";
import { post } from "../link/dialer.ts";
import { log, type Turn } from "../turn.ts";
import { moveQueue, report } from "./attempts.ts";
import type { ExecutorState } from "./state.ts";

/** Tasks that start and then fail cost a healthy machine one probe in this time, at most. */
const PROBE_SPACING_MS = 5000;
/** The pause between an unhealthy machine's probes doubles from this, up to that spacing. */
const FIRST_PAUSE_MS = 100;

/** Once a step, after its inputs. */
export function checkHealth(turn: Turn, state: ExecutorState): void {
  const { health } = state;
  if (health.unjudged.length > 0) moveHealth(turn, state, "startFailed");
  else if (health.hasSeenFailure) moveHealth(turn, state, "taskFailed");
  health.hasSeenFailure = false;
  if (health.state === "unhealthy") moveHealth(turn, state, "tick");
}

export function healthWakeAtMs({ health }: ExecutorState): number {
  return health.state === "unhealthy" ? health.probeAtMs : Infinity;
}

export function tellHealth({ dialer, health: { problem } }: ExecutorState): void {
  post(dialer, { type: "health", problem } satisfies ExecutorMessage);
}

/** `problem` comes with the event `probeFailed`. */
export function moveHealth(
  turn: Turn,
  state: ExecutorState,
  type: HealthEvent["type"],
  problem: string | null = null,
): void {
  const { health } = state;
  for (const action of advance(healthChart, health, { type, nowMs: turn.nowMs })) {
    switch (action) {
      case "probe":
        health.probeAtMs = turn.nowMs + PROBE_SPACING_MS;
        turn.effects.push({ type: "probe" });
        break;
      case "blameTasks":
        for (const { framework, update } of health.unjudged.splice(0))
          report(turn, state, framework, update, 0);
        break;
      case "blameAgent":
        for (const { framework, update } of health.unjudged.splice(0)) {
          const { task, message } = update;
          const reason = "agent-unhealthy";
          report(turn, state, framework, { task, state: "dropped", reason, message }, 0);
        }
        break;
      case "pause":
        health.probeAtMs = turn.nowMs + backOffMs(health.pauses, FIRST_PAUSE_MS, PROBE_SPACING_MS);
        health.pauses += 1;
        break;
      case "withdraw":
        for (const runner of state.runners.values())
          if (runner.program.keepMs === undefined) moveQueue(turn, state, runner, "recall");
        setProblem(turn, state, problem);
        break;
      case "rejoin":
        health.pauses = 0;
        setProblem(turn, state, null);
        break;
    }
  }
}

function setProblem(turn: Turn, state: ExecutorState, problem: string | null): void {
  if (problem === state.health.problem) return;
  state.health.problem = problem;
  if (problem === null) log(turn, "info", "this machine takes tasks again");
  else log(turn, "warn", "this machine cannot start tasks", { problem });
  tellHealth(state);
}
