/** Runs each slot's attempts, one after another, by the task chart. */

import { NOT_READY } from "../../protocol/applications.ts";
import type { LoanReason } from "../../protocol/loans.ts";
import type { ExecutorMessage, StopCause } from "../../protocol/messages.ts";
import { isFailedStart, type ProcessSpec, type TaskRef } from "../../protocol/process.ts";
import { SCALE } from "../../protocol/resources.ts";
import type { Warning } from "../../protocol/signals.ts";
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
import { slotChange } from "../../statecharts/slot.ts";
import { type SlotQueueEvent, slotQueueChart } from "../../statecharts/slot-queue.ts";
import { type TaskAction, type TaskEvent, taskChart } from "../../statecharts/task.ts";
import { post } from "../link/dialer.ts";
import { setTimer } from "../timers.ts";
import type { Turn } from "../turn.ts";
import { hurryFiles } from "./files.ts";
import { sendSignal, warningAtMs } from "./signals.ts";
import type { Attempt, ExecutorState, SlotRunner } from "./state.ts";

/** News that frees nothing waits this long, so that a quick start and end share a frame. */
const REPORT_DELAY_MS = 20;
/**
 * A slot with a queue reports this seldom. Each report costs a turn of every service, and brings
 * the request for more attempts at which the master can give the slot to a rival.
 */
const QUEUE_REPORT_DELAY_MS = 80;
/** Allowed for the way from a report to the attempts that it brings. */
const REFILL_MS = 5;
/** An attempt that has queued this long could have run elsewhere, so the queue goes back. */
const MAX_QUEUED_MS = 500;
/** To dump a container, and again to store any checkpoint. */
const MAX_SAVING_MS = 600_000;

export const PREEMPTED: StopCause = { state: "preempted", reason: "preempted" };

export function openSlot(state: ExecutorState, slot: Slot, program: Program): SlotRunner {
  const cpus = (slot.resources.cpus ?? 0) / SCALE;
  const env = {
    OMP_NUM_THREADS: `${Math.max(1, Math.ceil(cpus))}`,
    ...program.env,
    ALLOT_CPUS: `${cpus}`,
  };
  const runner = { state: slotQueueChart.initial, slot, program, env, current: null, queue: [] };
  state.runners.set(slot.key, runner);
  return runner;
}

export function refuse(turn: Turn, state: ExecutorState, framework: string, task: string): void {
  report(turn, state, framework, { task, state: "dropped", reason: "recalled" }, 0);
}

/** `added` comes with the event `add`. */
export function moveQueue(
  turn: Turn,
  state: ExecutorState,
  runner: SlotRunner,
  type: SlotQueueEvent["type"],
  added?: TaskSpec,
): void {
  const { slot, queue, program } = runner;
  for (const action of advance(slotQueueChart, runner, { type })) {
    if (action === "enqueue") {
      enqueue(turn, state, runner, added as TaskSpec);
    } else if (action === "refuse") {
      refuse(turn, state, slot.framework, (added as TaskSpec).id);
    } else if (action === "startNext") {
      runner.current = queue.shift() as Attempt;
      if (state.permit.state !== "frozen" || runner.current.spec.mayOverlap)
        move(turn, state, runner.current, "start");
    } else if (action === "returnQueue") {
      for (const attempt of queue.splice(0)) move(turn, state, attempt, "withdraw");
    } else if (action === "keep") {
      return setTimer(state.runnerTimers, runner, turn.nowMs + (program.keepMs as number));
    } else {
      state.runners.delete(slot.key);
      turn.effects.push({ type: "releaseSlot", slot: slot.key });
      state.closed.push(slot.key);
      state.reportAtMs = turn.nowMs;
    }
  }
  setTimer(state.runnerTimers, runner, (queue[0]?.queuedAtMs ?? Infinity) + MAX_QUEUED_MS);
}

function enqueue(turn: Turn, state: ExecutorState, runner: SlotRunner, spec: TaskSpec): void {
  const attempt: Attempt = {
    state: taskChart.initial,
    deadlineMs: Infinity,
    key: keyOf(runner.slot.framework, spec.id),
    spec,
    runner,
    queuedAtMs: turn.nowMs,
    startedAt: undefined,
    ranMs: 0,
    sinceMs: Infinity,
    suspensions: 0,
    pauses: undefined,
    stopCause: null,
    exit: null,
    usage: null,
    isReady: null,
    warnAtMs: Infinity,
    isWarned: false,
    isSaving: false,
    hasSaved: false,
    checkpoint: undefined,
  };
  state.attempts.set(attempt.key, attempt);
  runner.queue.push(attempt);
}

export function move(
  turn: Turn,
  state: ExecutorState,
  attempt: Attempt,
  type: TaskEvent["type"],
  order?: StopCause,
): void {
  const actions = advance(taskChart, attempt, { type, nowMs: turn.nowMs });
  if (type === "stop") hurryFiles(turn, attempt, order);
  attempt.pauses = withPause(attempt.pauses, attempt.state === "suspended", turn.wallMs);
  for (const action of actions) {
    if (action === "recordOrder") attempt.stopCause = order ?? null;
    else perform(turn, state, attempt, action);
  }
  setTimer(state.attemptTimers, attempt, Math.min(attempt.deadlineMs, attempt.warnAtMs));
}

function perform(
  turn: Turn,
  state: ExecutorState,
  attempt: Attempt,
  action: Exclude<TaskAction, "recordOrder">,
): void {
  const { nowMs, effects } = turn;
  const { slot } = attempt.runner;
  const ref = { framework: slot.framework, task: attempt.spec.id };
  switch (action) {
    case "spawn":
      attempt.startedAt = turn.wallMs;
      effects.push({ type: "spawn", process: processOf(attempt) });
      if (slot.loan !== undefined) allowMemory(turn, attempt);
      break;
    case "startClock":
      if (state.permit.frozen.has(attempt.key)) break;
      attempt.sinceMs = nowMs;
      attempt.deadlineMs =
        nowMs + (slot.timeLimitMs ?? Infinity) - attempt.ranMs - (attempt.spec.spentMs ?? 0);
      attempt.warnAtMs = warningAtMs(attempt, nowMs);
      attempt.isWarned &&= attempt.warnAtMs === Infinity;
      break;
    case "stopClock":
      attempt.ranMs = ranMs(attempt, nowMs);
      attempt.sinceMs = Infinity;
      attempt.warnAtMs = Infinity;
      attempt.deadlineMs = Infinity;
      break;
    case "warn":
      attempt.warnAtMs = Infinity;
      attempt.isWarned = true;
      sendSignal(turn, state, attempt, attempt.runner.program.warn as Warning);
      break;
    case "startGrace":
      attempt.deadlineMs = nowMs + slot.graceMs;
      break;
    case "freeze":
      if (attempt.state === "suspended") attempt.suspensions += 1;
      effects.push({ type: "freeze", ...ref });
      break;
    case "thaw":
      effects.push({ type: "thaw", ...ref });
      break;
    case "recordTimeLimit":
      attempt.stopCause = { state: "failed", reason: "time-limit" };
      break;
    case "recordPreemption":
      attempt.stopCause = PREEMPTED;
      break;
    case "askToSave":
      askToSave(turn, attempt, ref);
      break;
    case "stay":
      attempt.isSaving = false;
      attempt.runner.slot = { ...slot, ...slotChange(slot, "stays") };
      post(state.dialer, { type: "stays", slot: slot.key } satisfies ExecutorMessage);
      break;
    case "store":
      attempt.deadlineMs = nowMs + MAX_SAVING_MS;
      effects.push({ type: "storeCheckpoint", ...ref });
      leaveSlot(turn, state, attempt);
      break;
    case "terminate":
      effects.push({ type: "signal", signal: "SIGTERM", ...ref });
      break;
    case "kill":
      attempt.deadlineMs = Infinity;
      effects.push({ type: "signal", signal: "SIGKILL", ...ref });
      break;
    case "report": {
      const { startedAt, suspensions, pauses } = attempt;
      const isFrozen = attempt.state === "suspended" || attempt.state === "quiesced";
      const live = isFrozen ? (attempt.state as LiveState) : attempt.isReady ? "ready" : "running";
      const update: Update = { task: ref.task, state: live, startedAt, suspensions, pauses };
      // Its scheduler may never have heard that it was ready.
      if (live === "running" && attempt.isReady === false) update.reason = NOT_READY;
      if (slot.loan)
        update.reason = (slot.loan.outgrown ? "outgrown" : "borrows") satisfies LoanReason;
      const delayMs = attempt.runner.queue.length > 0 ? QUEUE_REPORT_DELAY_MS : REPORT_DELAY_MS;
      report(turn, state, slot.framework, update, live === "quiesced" ? 0 : delayMs);
      break;
    }
    case "conclude":
      conclude(turn, state, attempt);
      break;
  }
}

function askToSave({ effects, nowMs }: Turn, attempt: Attempt, ref: TaskRef): void {
  attempt.isSaving = true;
  if (attempt.runner.program.onPreempt === "checkpoint") {
    // In this order, so that a frozen attempt does nothing more before it sees the signal.
    effects.push({ type: "signal", signal: "SIGUSR1", ...ref }, { type: "thaw", ...ref });
  } else {
    attempt.deadlineMs = nowMs + MAX_SAVING_MS;
    effects.push({ type: "dump", ...ref });
  }
}

export function allowMemory({ effects }: Turn, { runner: { slot }, spec }: Attempt): void {
  const allowance = slot.loan?.allowance ?? null;
  effects.push({ type: "allowMemory", framework: slot.framework, task: spec.id, allowance });
}

export function ranMs(attempt: Attempt, nowMs: number): number {
  return attempt.ranMs + Math.max(0, nowMs - attempt.sinceMs);
}

function processOf({ spec, runner: { slot, program, env } }: Attempt): ProcessSpec {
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
    ports: slot.ports,
    cwd: program.cwd,
    stdout: spec.stdout,
    stderr: spec.stderr,
    append: spec.append === true,
    stdin: program.stdin,
    umask: program.umask,
    limits: program.limits,
    image: program.image,
    send: program.send,
    collect: program.collect,
    mounts: program.mounts,
    attach: program.attach,
    ready: spec.ready,
    addresses: spec.addresses,
    volumes: spec.volumes,
    isKept: slot.isKept,
    checkpoints: by && { by, from: spec.checkpoint },
  };
}

function conclude(turn: Turn, state: ExecutorState, attempt: Attempt): void {
  const { runner } = attempt;
  attempt.deadlineMs = Infinity;
  state.attempts.delete(attempt.key);
  // Early enough for more to arrive before the queue runs out. The shortest attempt since the
  // last report sets the time, so this errs on the early side.
  const queueMs = runner.current === attempt ? runner.queue.length * attempt.ranMs : 0;
  const delayMs = Math.min(Math.max(0, queueMs - REFILL_MS), QUEUE_REPORT_DELAY_MS);
  const { framework } = runner.slot;
  const update = endingOf(turn, attempt);
  const hasFailed = update.state === "failed";
  state.health.hasSeenFailure ||= hasFailed;
  if (hasFailed && isFailedStart(update.reason)) {
    // It was taken to be running when it was handed to the host.
    state.news.delete(attempt.key);
    state.health.unjudged.push({ framework, update });
  } else {
    report(turn, state, framework, update, delayMs);
  }
  leaveSlot(turn, state, attempt);
}

function leaveSlot(turn: Turn, state: ExecutorState, attempt: Attempt): void {
  const { runner } = attempt;
  if (runner.current === attempt) {
    runner.current = null;
    moveQueue(turn, state, runner, "vacated");
  } else if (runner.queue.includes(attempt)) {
    runner.queue.splice(runner.queue.indexOf(attempt), 1);
  }
}

function endingOf(turn: Turn, attempt: Attempt): Update {
  const { spec, startedAt, ranMs, suspensions, exit, usage, checkpoint } = attempt;
  const isSuccess = exit?.reason === "exit" && exit.exitCode === 0;
  // Asked to save, it may have finished instead.
  const cause = attempt.stopCause ?? (attempt.isSaving && !isSuccess ? PREEMPTED : null);
  if (startedAt === undefined) {
    const state = cause?.state === "cancelled" ? "cancelled" : "dropped";
    return { task: spec.id, state, reason: cause?.reason ?? "recalled" };
  }
  const isUnknown = exit === null || exit.reason === "unknown";
  return {
    task: spec.id,
    state: cause?.state ?? (isSuccess ? "succeeded" : isUnknown ? "lost" : "failed"),
    reason: cause?.reason ?? (isUnknown ? "status-unknown" : exit.reason),
    message: cause === null ? exit?.message : undefined,
    exitCode: exit?.exitCode,
    startedAt,
    endedAt: turn.wallMs,
    ranMs,
    suspensions: suspensions || undefined,
    pauses: attempt.pauses,
    checkpoint,
    stdoutBytes: usage?.stdoutBytes,
    stderrBytes: usage?.stderrBytes,
    cpuMs: usage?.cpuMs,
    peakMemBytes: usage?.peakMemBytes,
    gpu: usage?.gpu,
  };
}

export function report(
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
