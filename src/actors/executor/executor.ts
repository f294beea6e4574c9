/**
 * The command executor: one for each agent, which it outlives. It stores nothing, as its tasks do
 * not survive it, and keeps each outcome until the task's framework has stored it.
 */

import { address } from "../../protocol/address.ts";
import { append } from "../../protocol/collections.ts";
import {
  type Doom,
  type ExecutorMessage,
  type ToExecutor,
  toExecutorSchema,
} from "../../protocol/messages.ts";
import { CHECKPOINTED, type TaskRef } from "../../protocol/process.ts";
import { isEnding, keyOf, type Update, type Way } from "../../protocol/slot.ts";
import type { TaskEvent } from "../../statecharts/task.ts";
import type { Actor, Input } from "../actor.ts";
import { dial, dialerWakeAtMs, flushDialer, gaveUp, hear, post } from "../link/dialer.ts";
import type { ExecutorConfig } from "../settings.ts";
import { nextAtMs, setTimer, takeDue } from "../timers.ts";
import { parseMessages, startTurn, type Turn } from "../turn.ts";
import { createExecutorState, type ExecutorState, type Seat, type Task } from "./state.ts";
import { enqueue, move, openSeat, PREEMPTED, ranMs, recall } from "./tasks.ts";

/** An evicted task gets its grace period, or this if that is longer. */
const MAX_EVICTION_GRACE_MS = 10_000;

export function createExecutor(config: ExecutorConfig): Actor<ExecutorState> {
  return {
    address: address("executor", config.agentId, config.instance),
    state: createExecutorState(config.agentId),
    step(state, inputs, time) {
      const turn = startTurn(time, config.link);
      // A task that has exited already must not be taken for one that an order has stopped.
      for (const input of inputs) if (input.type !== "frame") receive(turn, state, config, input);
      for (const input of inputs) if (input.type === "frame") receive(turn, state, config, input);
      for (const task of takeDue(state.taskTimers, turn.nowMs)) move(turn, state, task, "tick");
      for (const seat of takeDue(state.seatTimers, turn.nowMs)) recall(turn, state, seat);
      gaveUp(turn, state.dialer);
      if (turn.nowMs >= state.reportAtMs) sendNews(state);
      flushDialer(turn, state.dialer);
      if (state.isExiting && state.tasks.size === 0) turn.effects.push({ type: "exit" });
      return turn.effects;
    },
    wakeAtMs: (state) =>
      Math.min(
        dialerWakeAtMs(state.dialer, config.link),
        nextAtMs(state.taskTimers),
        nextAtMs(state.seatTimers),
        state.reportAtMs,
      ),
    snapshot: () => null,
  };
}

function receive(turn: Turn, state: ExecutorState, config: ExecutorConfig, input: Input): void {
  if (input.type === "start") {
    turn.effects.push({ type: "listen", groups: [address("executor", config.agentId)] });
    dial(state.dialer, turn.nowMs);
  } else if (input.type === "stop") {
    obey(turn, state, { type: "exit" });
  } else if (input.type === "frame") {
    const heard = hear(turn, state.dialer, input.from, input.frame);
    if (heard === "connected") register(turn, state, config);
    if (typeof heard === "string") return;
    for (const order of parseMessages(turn, toExecutorSchema, input.from, heard)) {
      obey(turn, state, order);
    }
  } else if ("task" in input) {
    const task = state.tasks.get(keyOf(input.framework, input.task));
    if (task !== undefined) move(turn, state, task, noteOfHost(task, input));
  }
}

/** Records what the host says, and returns it as an event of the chart. */
function noteOfHost(task: Task, input: Extract<Input, TaskRef>): TaskEvent["type"] {
  switch (input.type) {
    case "exited":
      task.exit = input.exit;
      task.hasSaved = task.isSaving && task.blame === null && input.exit.exitCode === CHECKPOINTED;
      return input.lingering ? "lingered" : "exited";
    case "gone":
      task.usage = input;
      return "gone";
    case "checkpointStored":
      task.checkpoint = input.name ?? undefined;
      return "stored";
    default:
      task.isReady ||= input.type === "ready";
      return input.type;
  }
}

function register(turn: Turn, state: ExecutorState, { generation }: ExecutorConfig): void {
  const slots = [...state.seats.values()].map(({ slot, current }) => ({
    ...slot,
    ranMs: current === null ? 0 : ranMs(current, turn.nowMs),
  }));
  const queued = [...state.seats.values()].flatMap(({ slot: { framework }, queue }) =>
    queue.map(({ spec }) => ({ framework, task: spec.id })),
  );
  const reported = [...state.reports.values()].map((report) => ({
    ...report,
    task: report.update.task,
  }));
  const message = { type: "register", generation, slots, tasks: [...queued, ...reported] };
  post(state.dialer, message as ExecutorMessage);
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

function obey(turn: Turn, state: ExecutorState, order: ToExecutor): void {
  switch (order.type) {
    case "launch":
      for (const { slot, task } of order.slots) {
        const seat = openSeat(state, slot, order.program);
        if (task === undefined)
          setTimer(state.seatTimers, seat, turn.nowMs + (order.program.keepMs ?? order.unusedMs));
        else enqueue(turn, state, slot.framework, seat, [task]);
      }
      break;
    case "extend":
      enqueue(turn, state, order.framework, state.seats.get(order.slot), order.tasks);
      break;
    case "kill":
      for (const id of order.tasks) {
        const task = state.tasks.get(keyOf(order.framework, id));
        if (task) move(turn, state, task, "stop", { state: "cancelled", reason: "cancelled" });
      }
      break;
    case "save":
      for (const id of order.tasks) {
        const task = state.tasks.get(keyOf(order.framework, id));
        // A repeated order must not reach one that could not be dumped, and runs on.
        if (task?.seat.slot.leaving) move(turn, state, task, "save");
      }
      break;
    case "readdress":
      if (state.tasks.has(keyOf(order.framework, order.task))) turn.effects.push(order);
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
    case "exit":
      state.isExiting = true;
      for (const seat of state.seats.values()) recall(turn, state, seat);
      evict(turn, state, [...state.tasks.keys()], { state: "preempted", reason: "agent-stopped" });
      break;
    default: {
      const seat = state.seats.get(order.slot);
      if (seat !== undefined) changeSeat(turn, state, seat, order);
    }
  }
}

function changeSeat(
  turn: Turn,
  state: ExecutorState,
  seat: Seat,
  order: Extract<ToExecutor, { type: "recall" | "preempt" | "resume" | "retime" }>,
): void {
  const { current } = seat;
  if (order.type === "recall") {
    recall(turn, state, seat);
  } else if (order.type === "preempt") {
    preempt(turn, state, seat, order.way);
  } else if (order.type === "resume") {
    seat.slot = { ...seat.slot, suspended: false };
    if (current !== null) move(turn, state, current, "resume");
  } else {
    seat.slot = { ...seat.slot, timeLimitMs: order.timeLimitMs };
    if (current !== null) move(turn, state, current, "retime");
  }
}

function preempt(turn: Turn, state: ExecutorState, seat: Seat, way: Way): void {
  seat.slot = { ...seat.slot, ...(way === "suspend" ? { suspended: true } : { leaving: true }) };
  recall(turn, state, seat);
  if (seat.current === null) return;
  const checkpoint = seat.slot.gang === undefined ? "save" : "quiesce";
  const type = ({ suspend: "suspend", requeue: "stop", checkpoint } as const)[way];
  move(turn, state, seat.current, type, PREEMPTED);
}

function evict(turn: Turn, state: ExecutorState, keys: readonly string[], doom: Doom): void {
  for (const key of keys) {
    const task = state.tasks.get(key);
    if (task === undefined) continue;
    move(turn, state, task, "stop", doom);
    if (task.deadlineMs === Infinity) continue;
    task.deadlineMs = Math.min(task.deadlineMs, turn.nowMs + MAX_EVICTION_GRACE_MS);
    setTimer(state.taskTimers, task, task.deadlineMs);
  }
}
