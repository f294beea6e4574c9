/** Runs each slot's tasks, one after another, by the task chart. */

import type { Doom, ExecutorMessage } from "../../protocol/messages.ts";
import type { ProcessSpec, TaskRef } from "../../protocol/process.ts";
import { SCALE } from "../../protocol/resources.ts";
import {
  keyOf,
  type LiveState,
  type Program,
  type Slot,
  type TaskSpec,
  type Update,
  withPause,
} from "../../protocol/slot.ts";
import { advance } from "../../statecharts/chart.ts";
import { type TaskAction, type TaskEvent, taskChart } from "../../statecharts/task.ts";
import { post } from "../link/dialer.ts";
import { setTimer } from "../timers.ts";
import type { Turn } from "../turn.ts";
import type { ExecutorState, Seat, Task } from "./state.ts";

/** News that frees nothing waits this long, so that a short task's start and end share a frame. */
const REPORT_DELAY_MS = 20;
/**
 * A slot with a queue reports this seldom. Each report costs a turn of every service, and brings
 * the request for more tasks at which the master can give the slot to a rival.
 */
const QUEUE_REPORT_DELAY_MS = 40;
/** Allowed for the way from a report to the tasks that it brings. */
const REFILL_MS = 5;
/** A task that has waited this long in a slot could have run elsewhere, so the queue goes back. */
const MAX_QUEUED_MS = 250;
const MAX_QUEUE_LENGTH = 1024;
/** To dump a container, and again to store any checkpoint. */
const MAX_SAVING_MS = 600_000;

export const PREEMPTED: Doom = { state: "preempted", reason: "preempted" };

export function openSeat(state: ExecutorState, slot: Slot, program: Program): Seat {
  const cpus = (slot.resources.cpus ?? 0) / SCALE;
  const env = {
    OMP_NUM_THREADS: `${Math.max(1, Math.ceil(cpus))}`,
    ...program.env,
    ALLOT_CPUS: `${cpus}`,
  };
  const seat = { slot, program, env, current: null, queue: [], isRecalled: false };
  state.seats.set(slot.key, seat);
  return seat;
}

export function enqueue(
  turn: Turn,
  state: ExecutorState,
  framework: string,
  seat: Seat | undefined,
  specs: readonly TaskSpec[],
): void {
  for (const spec of specs) {
    const key = keyOf(framework, spec.id);
    if (seat === undefined || seat.isRecalled || seat.queue.length >= MAX_QUEUE_LENGTH) {
      report(turn, state, framework, { task: spec.id, state: "dropped", reason: "recalled" }, 0);
      continue;
    }
    const task: Task = {
      state: taskChart.initial,
      deadlineMs: Infinity,
      key,
      spec,
      seat,
      queuedAtMs: turn.nowMs,
      startedAt: undefined,
      ranMs: 0,
      sinceMs: Infinity,
      suspensions: 0,
      pauses: undefined,
      blame: null,
      exit: null,
      usage: null,
      isReady: false,
      isSaving: false,
      hasSaved: false,
      checkpoint: undefined,
    };
    state.tasks.set(key, task);
    seat.queue.push(task);
  }
  if (seat !== undefined) proceed(turn, state, seat);
}

/** Returns what has not started. The seat closes after the task that has. */
export function recall(turn: Turn, state: ExecutorState, seat: Seat): void {
  seat.isRecalled = true;
  for (const task of seat.queue.splice(0)) move(turn, state, task, "withdraw");
  proceed(turn, state, seat);
}

/** Starts the next task if the seat is empty, or closes it if there is none. */
function proceed(turn: Turn, state: ExecutorState, seat: Seat): void {
  if (seat.current === null) {
    seat.current = seat.queue.shift() ?? null;
    if (seat.current !== null) {
      move(turn, state, seat.current, "start");
    } else if (seat.program.keepMs !== undefined && !seat.isRecalled) {
      return setTimer(state.seatTimers, seat, turn.nowMs + seat.program.keepMs);
    } else if (state.seats.delete(seat.slot.key)) {
      turn.effects.push({ type: "releaseSlot", slot: seat.slot.key });
      state.closed.push(seat.slot.key);
      state.reportAtMs = turn.nowMs;
    }
  }
  setTimer(state.seatTimers, seat, (seat.queue[0]?.queuedAtMs ?? Infinity) + MAX_QUEUED_MS);
}

export function move(
  turn: Turn,
  state: ExecutorState,
  task: Task,
  type: TaskEvent["type"],
  order?: Doom,
): void {
  const actions = advance(taskChart, task, { type, nowMs: turn.nowMs });
  task.pauses = withPause(task.pauses, task.state === "suspended", turn.wallMs);
  for (const action of actions) {
    if (action === "blameOrder") task.blame = order ?? null;
    else perform(turn, state, task, action);
  }
  setTimer(state.taskTimers, task, task.deadlineMs);
}

function perform(
  turn: Turn,
  state: ExecutorState,
  task: Task,
  action: Exclude<TaskAction, "blameOrder">,
): void {
  const { nowMs, effects } = turn;
  const { slot } = task.seat;
  const ref = { framework: slot.framework, task: task.spec.id };
  switch (action) {
    case "spawn":
      task.startedAt = turn.wallMs;
      effects.push({ type: "spawn", process: processOf(task) });
      break;
    case "startClock":
      task.sinceMs = nowMs;
      task.deadlineMs =
        nowMs + (slot.timeLimitMs ?? Infinity) - task.ranMs - (task.spec.spentMs ?? 0);
      break;
    case "stopClock":
      task.ranMs = ranMs(task, nowMs);
      task.sinceMs = Infinity;
      task.deadlineMs = Infinity;
      break;
    case "startGrace":
      task.deadlineMs = nowMs + slot.graceMs;
      break;
    case "freeze":
      if (task.state === "suspended") task.suspensions += 1;
      effects.push({ type: "freeze", ...ref });
      break;
    case "thaw":
      effects.push({ type: "thaw", ...ref });
      break;
    case "blameTimeLimit":
      task.blame = { state: "failed", reason: "time-limit" };
      break;
    case "blamePreemption":
      task.blame = PREEMPTED;
      break;
    case "askToSave":
      askToSave(turn, task, ref);
      break;
    case "stay":
      task.isSaving = false;
      task.seat.slot = { ...slot, leaving: false, suspended: false, canDump: false };
      post(state.dialer, { type: "stays", slot: slot.key } satisfies ExecutorMessage);
      break;
    case "store":
      task.deadlineMs = nowMs + MAX_SAVING_MS;
      effects.push({ type: "storeCheckpoint", ...ref });
      leaveSeat(turn, state, task);
      break;
    case "terminate":
      effects.push({ type: "signal", signal: "SIGTERM", ...ref });
      break;
    case "kill":
      task.deadlineMs = Infinity;
      effects.push({ type: "signal", signal: "SIGKILL", ...ref });
      break;
    case "report": {
      const { startedAt, suspensions, pauses } = task;
      const isFrozen = task.state === "suspended" || task.state === "quiesced";
      const live = isFrozen ? (task.state as LiveState) : task.isReady ? "ready" : "running";
      const update = { task: ref.task, state: live, startedAt, suspensions, pauses };
      const delayMs = task.seat.queue.length > 0 ? QUEUE_REPORT_DELAY_MS : REPORT_DELAY_MS;
      report(turn, state, slot.framework, update, live === "quiesced" ? 0 : delayMs);
      break;
    }
    case "conclude":
      conclude(turn, state, task);
      break;
  }
}

function askToSave({ effects, nowMs }: Turn, task: Task, ref: TaskRef): void {
  task.isSaving = true;
  if (task.seat.program.onPreempt === "checkpoint") {
    // In this order, so that a frozen task does nothing more before it sees the signal.
    effects.push({ type: "signal", signal: "SIGUSR1", ...ref }, { type: "thaw", ...ref });
  } else {
    task.deadlineMs = nowMs + MAX_SAVING_MS;
    effects.push({ type: "dump", ...ref });
  }
}

export function ranMs(task: Task, nowMs: number): number {
  return task.ranMs + Math.max(0, nowMs - task.sinceMs);
}

function processOf({ spec, seat: { slot, program, env } }: Task): ProcessSpec {
  const mayDump = slot.canDump || spec.checkpoint !== undefined;
  const by = program.onPreempt === "checkpoint" ? "signal" : mayDump ? "dump" : undefined;
  return {
    framework: slot.framework,
    task: spec.id,
    slot: slot.key,
    user: program.user,
    command: spec.command ?? program.command,
    script: program.script,
    sharedEnv: env,
    env: spec.env ?? {},
    resources: slot.resources,
    gpus: slot.gpus ?? [],
    cwd: program.cwd,
    stdout: spec.stdout,
    stderr: spec.stderr,
    append: spec.append === true,
    stdin: program.stdin,
    image: program.image,
    attach: program.attach,
    ready: spec.ready,
    addresses: spec.addresses,
    checkpoints: by && { by, from: spec.checkpoint },
  };
}

function conclude(turn: Turn, state: ExecutorState, task: Task): void {
  const { seat } = task;
  task.deadlineMs = Infinity;
  state.tasks.delete(task.key);
  // Early enough for more tasks to arrive before the queue runs out. The shortest task since the
  // last report sets the time, so this errs on the early side.
  const queueMs = seat.current === task ? seat.queue.length * task.ranMs : 0;
  const delayMs = Math.min(Math.max(0, queueMs - REFILL_MS), QUEUE_REPORT_DELAY_MS);
  report(turn, state, seat.slot.framework, endingOf(turn, task), delayMs);
  leaveSeat(turn, state, task);
}

function leaveSeat(turn: Turn, state: ExecutorState, task: Task): void {
  const { seat } = task;
  if (seat.current === task) {
    seat.current = null;
    proceed(turn, state, seat);
  } else if (seat.queue.includes(task)) {
    seat.queue.splice(seat.queue.indexOf(task), 1);
  }
}

function endingOf(turn: Turn, task: Task): Update {
  const { spec, startedAt, ranMs, suspensions, exit, usage, checkpoint } = task;
  const isSuccess = exit?.reason === "exit" && exit.exitCode === 0;
  // Asked to save, it may have finished instead.
  const blame = task.blame ?? (task.isSaving && !isSuccess ? PREEMPTED : null);
  if (startedAt === undefined) {
    const state = blame?.state === "cancelled" ? "cancelled" : "dropped";
    return { task: spec.id, state, reason: blame?.reason ?? "recalled" };
  }
  const isUnknown = exit === null || exit.reason === "unknown";
  return {
    task: spec.id,
    state: blame?.state ?? (isSuccess ? "succeeded" : isUnknown ? "lost" : "failed"),
    reason: blame?.reason ?? (isUnknown ? "status-unknown" : exit.reason),
    message: blame === null ? exit?.message : undefined,
    exitCode: exit?.exitCode,
    startedAt,
    endedAt: turn.wallMs,
    ranMs,
    suspensions: suspensions || undefined,
    pauses: task.pauses,
    checkpoint,
    stdoutBytes: usage?.stdoutBytes,
    stderrBytes: usage?.stderrBytes,
    cpuMs: usage?.cpuMs,
    peakMemBytes: usage?.peakMemBytes,
  };
}

function report(
  turn: Turn,
  state: ExecutorState,
  framework: string,
  update: Update,
  delayMs: number,
): void {
  const key = keyOf(framework, update.task);
  const latest = { framework, update };
  state.reports.set(key, latest);
  state.news.set(key, latest);
  const atMs = turn.nowMs + Math.min(delayMs, turn.timing.ackDelayMs);
  state.reportAtMs = Math.min(state.reportAtMs, atMs);
}
