/** Runs the steps of an executor's attempts, by the step chart, on their clients' orders. */
import { ensure } from "../../protocol/collections.ts";
import type { TaskRef } from "../../protocol/process.ts";
import { type Answer, refusal } from "../../protocol/requests.ts";
import { keyOf } from "../../protocol/slot.ts";
import {
  type StepOrder,
  type StepRef,
  type StepStatus,
  stepOrdersOf,
} from "../../protocol/steps.ts";
import { advance } from "../../statecharts/chart.ts";
import { type StepAction, type StepChartEvent, stepChart } from "../../statecharts/step.ts";
import { setTimer, takeDue } from "../timers.ts";
import type { Asker, Turn } from "../turn.ts";
import type { Attempt, ExecutorState } from "./state.ts";
import { fitClaim } from "./step-shares.ts";
import type { Step, Steps, TaskSteps } from "./step-state.ts";

const MAX_OPEN_STEPS = 4096;
const MAX_OPEN_STEPS_PER_TASK = 1024;
const MAX_STEPS_PER_TASK = 100_000;
/** From SIGTERM to SIGKILL. */
const STOP_GRACE_MS = 5000;
/** A client inside the job has gone with it, so output waits no longer than this for a reader. */
const PATIENCE_AFTER_TASK_MS = 60_000;

/** In these, its processes are being stopped, and its deadline is not its client's to move. */
const STOPPING: readonly Step["state"][] = ["terminating", "killing"];

export function obeyStepOrder(
  turn: Turn,
  state: ExecutorState,
  asker: Asker,
  order: StepOrder,
): void {
  const found = stepFor(state, order);
  if (!("owner" in found)) return answer(turn, state.steps, asker, found);
  const step = found;
  if ("patienceMs" in order && step.state === "new") step.patienceMs = order.patienceMs;
  if (!STOPPING.includes(step.state)) step.deadlineMs = turn.nowMs + step.patienceMs;
  const isRunning = state.attempts.get(step.owner.key)?.state === "running";
  switch (order.type) {
    case "claimStep":
      if (step.state !== "new") break;
      Object.assign(step, { claim: order.claim, number: step.owner.claims++ });
      move(turn, state, step, "claim");
      grantWhatFits(turn, state, step.owner, [step]);
      break;
    case "startStep":
      if (isRunning) move(turn, state, step, "start", order);
      break;
    case "signalStep":
      if (order.serial <= step.serial) break;
      step.serial = order.serial;
      // A client in a task that is told to stop passes on a signal that its step has had already.
      if (isRunning || order.signal !== "SIGTERM") move(turn, state, step, "signal", order);
      break;
    case "stopStep":
    case "closeStep":
      move(turn, state, step, order.type === "stopStep" ? "stop" : "close");
      break;
    case "keepStep":
  }
  setTimer(state.steps.timers, step, step.deadlineMs);
  // The asker repeats its request until the wait is over, so that needs no timer here.
  if (order.type === "claimStep" && order.waitMs && step.state === "waiting") step.waiter = asker;
  else answer(turn, state.steps, asker, statusOf(step));
}

/** The step that an order is about, which it may open; or else its answer. */
function stepFor(state: ExecutorState, order: StepOrder): Step | Answer<StepStatus> {
  const { steps, attempts } = state;
  const { framework, task, step: id } = order;
  const key = keyOf(framework, task);
  const known = steps.byTask.get(key);
  const open = known?.open.get(id);
  if (open !== undefined) return open;
  if (known?.closed.has(id)) return { result: { state: "closed" } };
  const attempt = attempts.get(key);
  if (attempt === undefined) return refusal("not-found", "the task does not run on this agent");
  const isPaused = attempt.state !== "running" && order.type === "startStep";
  if (attempt.state === "queued" || isPaused || ["keepStep", "signalStep"].includes(order.type)) {
    const { resources, gpus = [] } = attempt.runner.slot;
    return { result: { state: "new", has: { cpus: resources.cpus ?? 0, gpus: gpus.length } } };
  }
  const problem =
    order.type === "claimStep" && fitClaim(order.claim, []) === undefined
      ? refusal("invalid", "the step asks for more CPUs or GPUs than its job's tasks have")
      : refuseOneMore(steps, known);
  if (problem !== undefined) return problem;
  const owner = ensure(steps.byTask, key, () => ({
    ...{ key, ref: { framework, task }, claims: 0 },
    ...{ open: new Map(), closed: new Set<string>() },
  }));
  const context = { state: stepChart.initial, deadlineMs: Infinity, isAbandoned: false };
  const step: Step = { ...context, id, owner, patienceMs: 0, serial: 0 };
  owner.open.set(id, step);
  steps.openCount += 1;
  return step;
}

function refuseOneMore({ openCount }: Steps, known: TaskSteps | undefined) {
  const open = known?.open.size ?? 0;
  if (openCount >= MAX_OPEN_STEPS) {
    return refusal("full", `the agent is at its limit of ${MAX_OPEN_STEPS} steps at once`);
  }
  if (open >= MAX_OPEN_STEPS_PER_TASK) {
    return refusal("full", `the task is at its limit of ${MAX_OPEN_STEPS_PER_TASK} steps at once`);
  }
  if (open + (known?.closed.size ?? 0) < MAX_STEPS_PER_TASK) return undefined;
  return refusal("full", `the task has had its limit of ${MAX_STEPS_PER_TASK} steps`);
}

/** Sends a signal to the processes of an attempt's steps, and to none of its others. */
export function signalSteps(
  turn: Turn,
  state: ExecutorState,
  { key }: Pick<Attempt, "key">,
  signal: string,
): void {
  for (const step of state.steps.byTask.get(key)?.open.values() ?? []) {
    move(turn, state, step, "signal", { signal });
  }
}

export function stepExited(turn: Turn, state: ExecutorState, ref: StepRef): void {
  const step = state.steps.byTask.get(keyOf(ref.framework, ref.task))?.open.get(ref.step);
  if (step !== undefined) move(turn, state, step, "exited");
}

/** The host has said that nothing is left of the task. */
export function endSteps(turn: Turn, state: ExecutorState, { framework, task }: TaskRef): void {
  if (state.steps.byTask.size === 0) return;
  const owner = state.steps.byTask.get(keyOf(framework, task));
  if (owner === undefined) return;
  // Newest first, so that none is granted what an older one gives back.
  for (const step of [...owner.open.values()].reverse()) {
    step.patienceMs = Math.min(step.patienceMs, PATIENCE_AFTER_TASK_MS);
    move(turn, state, step, "taskGone");
  }
  dropIfOver(state, owner);
}

export function tickSteps(turn: Turn, state: ExecutorState): void {
  for (const step of takeDue(state.steps.timers, turn.nowMs)) {
    const attempt = state.attempts.get(step.owner.key);
    // A client in the job is frozen with it, so only time in which the task runs counts as silence.
    if (attempt !== undefined && !STOPPING.includes(step.state)) {
      const runsSinceMs = Math.min(attempt.sinceMs, turn.nowMs);
      step.deadlineMs = Math.max(step.deadlineMs, runsSinceMs + step.patienceMs);
    }
    move(turn, state, step, "tick");
  }
}

type Details = Partial<
  Pick<Extract<StepOrder, { type: "startStep" }>, "part"> & { signal: string }
>;

function move(
  turn: Turn,
  state: ExecutorState,
  step: Step,
  type: StepChartEvent["type"],
  details: Details = {},
): void {
  for (const action of advance(stepChart, step, { type, nowMs: turn.nowMs })) {
    perform(turn, state, step, action, details);
  }
  setTimer(state.steps.timers, step, step.deadlineMs);
}

function perform(
  turn: Turn,
  state: ExecutorState,
  step: Step,
  action: StepAction,
  { part, signal }: Details,
): void {
  const { nowMs, effects } = turn;
  const ref = { ...step.owner.ref, step: step.id };
  switch (action) {
    case "spawn":
      if (part) effects.push({ type: "startStep", ...ref, part });
      break;
    case "pass":
      if (signal) effects.push({ type: "signalStep", ...ref, signal });
      break;
    case "abandon":
      step.isAbandoned = true;
      break;
    case "terminate":
      step.deadlineMs = nowMs + STOP_GRACE_MS;
      effects.push({ type: "stopStep", ...ref, signal: "SIGTERM" });
      break;
    case "kill":
      step.deadlineMs = Infinity;
      effects.push({ type: "stopStep", ...ref, signal: "SIGKILL" });
      break;
    case "awaitReader":
      step.deadlineMs = nowMs + step.patienceMs;
      break;
    case "forget":
      effects.push({ type: "forgetStep", ...ref });
      forget(turn, state, step);
      break;
  }
}

function forget(turn: Turn, state: ExecutorState, step: Step): void {
  const { owner } = step;
  step.deadlineMs = Infinity;
  owner.open.delete(step.id);
  owner.closed.add(step.id);
  state.steps.openCount -= 1;
  tellWaiter(turn, state.steps, step);
  if (step.grants !== undefined) grantWhatFits(turn, state, owner, owner.open.values());
  dropIfOver(state, owner);
}

function dropIfOver({ attempts, steps }: ExecutorState, { key, open }: TaskSteps): void {
  const hasProcesses = attempts.has(key) && attempts.get(key)?.usage === null;
  if (open.size === 0 && !hasProcesses) steps.byTask.delete(key);
}

/** Oldest first, but one that does not fit holds up no smaller one. */
function grantWhatFits(
  turn: Turn,
  state: ExecutorState,
  owner: TaskSteps,
  candidates: Iterable<Step>,
): void {
  const held = [...owner.open.values()].flatMap(({ grants }) => grants ?? []);
  for (const step of candidates) {
    const grants = step.claim && fitClaim(step.claim, held);
    if (grants === undefined) continue;
    held.push(...grants);
    Object.assign(step, { grants, claim: undefined });
    move(turn, state, step, "grant");
    tellWaiter(turn, state.steps, step);
  }
}

function tellWaiter(turn: Turn, steps: Steps, step: Step): void {
  if (step.waiter) answer(turn, steps, step.waiter, statusOf(step));
  step.waiter = undefined;
}

function statusOf({ state, number, grants }: Step): Answer<StepStatus> {
  return { result: { state, number, grants } };
}

function answer(turn: Turn, steps: Steps, { from, id }: Asker, said: Answer<StepStatus>): void {
  const frame = { type: "reply", id, answer: said } as const;
  turn.effects.push({ type: "send", to: from, from: stepOrdersOf(steps.agentId), frame });
}
