/**
 * The command executor: one for each agent, which it outlives. It stores nothing, as attempts do
 * not survive it, and keeps each outcome until the attempt's framework has stored it.
 */

import { address, kindOf } from "../../protocol/address.ts";
import { append } from "../../protocol/collections.ts";
import {
  type ExecutorMessage,
  type Problem,
  type StopCause,
  type ToExecutor,
  toExecutorSchema,
} from "../../protocol/messages.ts";
import { CHECKPOINTED, type TaskRef } from "../../protocol/process.ts";
import { isEnding, keyOf, type Update, type Way } from "../../protocol/slot.ts";
import { isStepOrder, stepOrdersOf } from "../../protocol/steps.ts";
import { slotChange } from "../../statecharts/slot.ts";
import type { TaskEvent } from "../../statecharts/task.ts";
import type { Actor, Input } from "../actor.ts";
import { dial, dialerWakeAtMs, flushDialer, gaveUp, hear, post } from "../link/dialer.ts";
import { readMessages } from "../link/messages.ts";
import type { ExecutorConfig } from "../settings.ts";
import { nextAtMs, setTimer, takeDue } from "../timers.ts";
import { startTurn, type Turn } from "../turn.ts";
import { move, moveQueue, openSlot, PREEMPTED, ranMs, refuse } from "./attempts.ts";
import { checkIn, checkInWakeAtMs, hearLeader, takeLife } from "./check-ins.ts";
import { followClock } from "./clock.ts";
import { noteFilesNotKept } from "./files.ts";
import { freezeAgain, withholdEffects } from "./freezing.ts";
import { checkHealth, healthWakeAtMs, moveHealth, tellHealth } from "./health.ts";
import { freezeOutgrown, resume } from "./loans.ts";
import { hearPeer, movePermit, permitWakeAtMs } from "./permit.ts";
import { obeySignal } from "./signals.ts";
import { type Attempt, createExecutorState, type ExecutorState, type SlotRunner } from "./state.ts";
import { endSteps, obeyStepOrder, stepExited, tickSteps } from "./steps.ts";

/** An evicted attempt gets its grace period, or this if that is longer. */
const MAX_EVICTION_GRACE_MS = 10_000;

export function createExecutor(config: ExecutorConfig): Actor<ExecutorState> {
  return {
    address: address("executor", config.agentId, config.instance),
    state: createExecutorState(config.agentId, config.peer),
    step(state, inputs, time) {
      const turn = startTurn(time, config.link);
      followClock(turn, state);
      // First, so that no late vote renews a permit that has run out.
      movePermit(turn, state, "tick");
      // An attempt that has exited already must not be taken for one that an order has stopped.
      for (const input of inputs) if (input.type !== "frame") receive(turn, state, config, input);
      for (const input of inputs) if (input.type === "frame") receive(turn, state, config, input);
      for (const attempt of takeDue(state.attemptTimers, turn.nowMs))
        move(turn, state, attempt, "tick");
      for (const runner of takeDue(state.runnerTimers, turn.nowMs))
        moveQueue(turn, state, runner, "recall");
      tickSteps(turn, state);
      checkHealth(turn, state);
      gaveUp(turn, state.dialer);
      if (turn.nowMs >= state.reportAtMs) sendNews(state);
      flushDialer(turn, state.dialer);
      const isDone = state.attempts.size + state.health.unjudged.length === 0;
      checkIn(turn, state, config, state.isExiting && isDone);
      if (state.isExiting && isDone) turn.effects.push({ type: "exit" });
      return withholdEffects(turn, state);
    },
    wakeAtMs: (state) =>
      Math.min(
        dialerWakeAtMs(state.dialer, config.link),
        nextAtMs(state.attemptTimers),
        nextAtMs(state.runnerTimers),
        nextAtMs(state.steps.timers),
        state.reportAtMs,
        healthWakeAtMs(state),
        permitWakeAtMs(state),
        checkInWakeAtMs(state, config),
      ),
    snapshot: () => null,
  };
}

function receive(turn: Turn, state: ExecutorState, config: ExecutorConfig, input: Input): void {
  if (input.type === "start") {
    const groups = [address("executor", config.agentId), stepOrdersOf(config.agentId)];
    turn.effects.push({ type: "listen", groups: groups.concat(config.peer ?? []) });
    dial(state.dialer, turn.nowMs);
  } else if (input.type === "stop") {
    obey(turn, state, { type: "exit" });
  } else if (input.type === "frame" && kindOf(input.from) === "peer") {
    hearPeer(turn, state, input.from, input.frame);
  } else if (input.type === "frame" && kindOf(input.from) === "master") {
    for (const order of hearLeader(turn, state, input.frame)) obey(turn, state, order);
  } else if (input.type === "frame" && input.frame.type === "request") {
    const { from, frame } = input;
    if (kindOf(from) === "gateway" && isStepOrder(frame.request))
      obeyStepOrder(turn, state, { from, id: frame.id }, frame.request);
  } else if (input.type === "frame") {
    const heard = hear(turn, state.dialer, input.from, input.frame);
    if (heard === "connected") register(turn, state, config);
    if (typeof heard === "string") return;
    for (const order of readMessages(turn, toExecutorSchema, state.dialer.channel, heard)) {
      if (order.type !== "problem") obey(turn, state, order);
    }
  } else if (input.type === "probed") {
    moveHealth(turn, state, input.problem === null ? "probePassed" : "probeFailed", input.problem);
  } else if (input.type === "stepExited") {
    stepExited(turn, state, input);
  } else if (input.type === "outgrown") {
    const attempt = state.attempts.get(keyOf(input.framework, input.task));
    if (attempt !== undefined) freezeOutgrown(turn, state, attempt, input);
  } else if ("task" in input) {
    const attempt = state.attempts.get(keyOf(input.framework, input.task));
    if (attempt !== undefined) move(turn, state, attempt, noteOfHost(attempt, input));
    if (attempt !== undefined && input.type === "dumpFailed") freezeAgain(turn, state, attempt);
    if (input.type === "gone") endSteps(turn, state, input);
  }
}

/** Records what the host says, and returns it as an event of the chart. */
function noteOfHost(
  attempt: Attempt,
  input: Exclude<Extract<Input, TaskRef>, { type: "stepExited" | "outgrown" }>,
): TaskEvent["type"] {
  switch (input.type) {
    case "exited":
      attempt.exit = input.exit;
      attempt.hasSaved =
        attempt.isSaving && attempt.stopCause === null && input.exit.exitCode === CHECKPOINTED;
      return input.lingering ? "lingered" : "exited";
    case "gone":
      attempt.usage = input;
      if (input.notKept !== undefined) noteFilesNotKept(attempt, input.notKept);
      return "gone";
    case "checkpointStored":
      attempt.checkpoint = input.name ?? undefined;
      return "stored";
    case "ready":
    case "unready":
      attempt.isReady = input.type === "ready";
      // The chart only has it reported anew.
      return "ready";
    default:
      return input.type;
  }
}

function register(turn: Turn, state: ExecutorState, config: ExecutorConfig): void {
  const { generation, version, settings } = config;
  const slots = [...state.runners.values()].map(({ slot, current }) => ({
    ...slot,
    ranMs: current === null ? 0 : ranMs(current, turn.nowMs),
  }));
  const queued = [...state.attempts.values()]
    .filter((attempt) => attempt.state === "queued")
    .map(({ runner, spec }) => ({ framework: runner.slot.framework, task: spec.id }));
  const reported = [...state.reports.values()].map((report) => ({
    ...report,
    task: report.update.task,
  }));
  const tasks = [...queued, ...reported];
  const message = { type: "register", generation, version, settings, slots, tasks };
  post(state.dialer, message as ExecutorMessage);
  if (state.health.problem !== null) tellHealth(state);
  state.news.clear();
  state.closed = [];
}

function sendNews(state: ExecutorState): void {
  const byFramework = new Map<string, Update[]>();
  for (const { framework, update } of state.news.values()) append(byFramework, framework, update);
  const say = (message: ExecutorMessage): void => post(state.dialer, message);
  for (const [framework, updates] of byFramework) say({ type: "updates", framework, updates });
  if (state.closed.length > 0) say({ type: "closed", slots: state.closed });
  state.news.clear();
  state.closed = [];
  state.reportAtMs = Infinity;
}

function obey(turn: Turn, state: ExecutorState, order: Exclude<ToExecutor, Problem>): void {
  switch (order.type) {
    case "launch":
      for (const { slot, task: spec } of order.slots) {
        const runner = openSlot(state, slot, order.program);
        if (spec === undefined)
          setTimer(
            state.runnerTimers,
            runner,
            turn.nowMs + (order.program.keepMs ?? order.unusedMs),
          );
        else moveQueue(turn, state, runner, "add", spec);
      }
      break;
    case "extend": {
      const runner = state.runners.get(order.slot);
      for (const spec of order.tasks) {
        if (runner === undefined) refuse(turn, state, order.framework, spec.id);
        else moveQueue(turn, state, runner, "add", spec);
      }
      break;
    }
    case "kill":
      for (const id of order.tasks) {
        const attempt = state.attempts.get(keyOf(order.framework, id));
        if (attempt)
          move(turn, state, attempt, "stop", { state: "cancelled", reason: "cancelled" });
      }
      break;
    case "signal":
      for (const id of order.tasks)
        obeySignal(turn, state, state.attempts.get(keyOf(order.framework, id)), order.order);
      break;
    case "save":
      for (const id of order.tasks) {
        const attempt = state.attempts.get(keyOf(order.framework, id));
        // A repeated order must not reach one that could not be dumped, and runs on.
        if (attempt?.runner.slot.leaving) move(turn, state, attempt, "save");
      }
      break;
    case "readdress":
      if (state.attempts.has(keyOf(order.framework, order.task))) turn.effects.push(order);
      break;
    case "evict":
      evict(turn, state, order.tasks, order.doom);
      break;
    case "acknowledge":
      for (const id of order.tasks) {
        const key = keyOf(order.framework, id);
        const report = state.reports.get(key);
        if (report !== undefined && isEnding(report.update)) state.reports.delete(key);
      }
      break;
    case "life":
      takeLife(turn, state, order.life);
      break;
    case "resumed":
      moveHealth(turn, state, "resume");
      break;
    case "exit":
      state.isExiting = true;
      for (const runner of state.runners.values()) moveQueue(turn, state, runner, "recall");
      evict(turn, state, [...state.attempts.keys()], {
        state: "preempted",
        reason: "agent-stopped",
      });
      break;
    default: {
      const runner = state.runners.get(order.slot);
      if (runner !== undefined) changeSlot(turn, state, runner, order);
    }
  }
}

function changeSlot(
  turn: Turn,
  state: ExecutorState,
  runner: SlotRunner,
  order: Extract<ToExecutor, { type: "recall" | "preempt" | "resume" | "retime" }>,
): void {
  const { current } = runner;
  if (order.type === "recall") {
    moveQueue(turn, state, runner, "recall");
  } else if (order.type === "preempt") {
    preempt(turn, state, runner, order.way);
  } else if (order.type === "resume") {
    resume(turn, state, runner, order.loan);
  } else {
    runner.slot = { ...runner.slot, timeLimitMs: order.timeLimitMs };
    if (current !== null) move(turn, state, current, "retime");
  }
}

function preempt(turn: Turn, state: ExecutorState, runner: SlotRunner, way: Way): void {
  runner.slot = { ...runner.slot, ...slotChange(runner.slot, way) };
  moveQueue(turn, state, runner, "recall");
  // One that waits for a permit has not started.
  if (runner.current !== null) move(turn, state, runner.current, "withdraw");
  if (runner.current === null) return;
  const checkpoint = runner.slot.gang === undefined ? "save" : "quiesce";
  const type = ({ suspend: "suspend", requeue: "stop", checkpoint } as const)[way];
  move(turn, state, runner.current, type, PREEMPTED);
}

function evict(turn: Turn, state: ExecutorState, keys: readonly string[], cause: StopCause): void {
  for (const key of keys) {
    const attempt = state.attempts.get(key);
    if (attempt === undefined) continue;
    move(turn, state, attempt, "stop", cause);
    if (attempt.deadlineMs === Infinity) continue;
    // It must not be thawed for a grace period, as its replacement may be working by now.
    const graceMs = state.permit.frozen.has(key) ? 0 : MAX_EVICTION_GRACE_MS;
    attempt.deadlineMs = Math.min(attempt.deadlineMs, turn.nowMs + graceMs);
    move(turn, state, attempt, "tick");
  }
}
