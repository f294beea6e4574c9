/** Moves instances by their chart, and takes in what becomes of their attempts. */
import { extend, kill, release } from "../../actors/framework/actions.ts";
import { track } from "../../actors/framework/driver.ts";
import { setTimer, takeDue } from "../../actors/timers.ts";
import type { Turn } from "../../actors/turn.ts";
import type { AppAttempt } from "../../protocol/assignments.ts";
import { type Addresses, type Ending, isEnding, type Update } from "../../protocol/slot.ts";
import { advance } from "../../statecharts/chart.ts";
import { type InstanceEvent, instanceChart } from "../../statecharts/instance.ts";
import {
  type Application,
  changed,
  type Instance,
  nextId,
  type Run,
  type Seat,
  specOf,
} from "./application.ts";
import { KEEP_MS, taskOf } from "./programs.ts";
import type { Scheduler, Work } from "./scheduler.ts";

/** The pause after a failure doubles from the first to the last. */
const FIRST_BACK_OFF_MS = 500;
const MAX_BACK_OFF_MS = 30_000;
/** A run this long starts the back-off afresh. */
const STEADY_MS = 60_000;
/** With no readiness check, a new version proves itself by running this long. */
const TRIAL_MS = 2000;
/** The pause after slots were refused doubles from this, up to the longest back-off. */
const FIRST_REFUSED_PAUSE_MS = 250;
const FIRST_RELEASE_PAUSE_MS = 2000;
/** Kept while the batch framework does not answer. Older ones lose their output and usage. */
const MAX_UNREPORTED_ATTEMPTS = 5000;
const MAX_MESSAGE_LENGTH = 1000;

export function backOffMs({ streak }: Instance): number {
  return Math.min(MAX_BACK_OFF_MS, FIRST_BACK_OFF_MS * 2 ** (streak - 1));
}

/** `addresses` are for an event that starts it. */
export function move(
  work: Work,
  instance: Instance,
  type: InstanceEvent["type"],
  addresses: Addresses = {},
): void {
  const { turn, scheduler, app } = work;
  const before = instance.state;
  const actions = advance(instanceChart, instance, { type, nowMs: turn.nowMs });
  if (instance.state !== before || actions.length > 0) changed(app, instance);
  for (const action of actions) {
    const slot = instance.slot as Seat;
    switch (action) {
      case "launch": {
        instance.attempt = `${app.assignment.job}.${nextId(app)}`;
        app.told.set(instance.attempt, JSON.stringify(addresses));
        const task = taskOf(app, instance, specOf(app, instance), addresses);
        extend(scheduler.driver, slot.agentId, slot.id, [task]);
        break;
      }
      case "kill":
        kill(scheduler.driver, instance.attempt as string);
        break;
      case "vacate":
        vacate(work, instance);
        break;
      case "publish":
        instance.slot = { ...slot, isPublished: true };
        instance.isAwaited = false;
        startClock(work, instance);
        break;
      case "trust":
        instance.isOnTrial = false;
        break;
      case "backOff":
        startClock(work, instance);
        break;
      case "stopClock":
        instance.deadlineMs = Infinity;
        break;
    }
  }
}

function startClock({ turn, app }: Work, instance: Instance): void {
  const trialMs = specOf(app, instance).ready === undefined ? TRIAL_MS : 0;
  instance.deadlineMs = turn.nowMs + (instance.state === "ready" ? trialMs : backOffMs(instance));
}

/** After a failover. A stored deadline was on another clock, so it starts again. */
export function adopt(work: Work, instance: Instance): void {
  const { driver } = work.scheduler;
  if (instance.deadlineMs < Infinity) startClock(work, instance);
  if (instance.attempt === null) return;
  track(driver, instance.attempt, (instance.slot as Seat).agentId);
  if (instance.state === "stopping") kill(driver, instance.attempt);
}

function vacate({ turn, scheduler }: Work, instance: Instance): void {
  if (instance.slot === null) return;
  const { id: slot, agentId: agent } = instance.slot;
  instance.slot = null;
  scheduler.ledger.released.set(slot, { agent, at: turn.wallMs });
  scheduler.records.push({ type: "released", slot, agent, at: turn.wallMs });
  setTimer(scheduler.releaseTimers, slot, turn.nowMs);
}

/** Nothing answers a release, so it is repeated, ever more rarely, until the slot has expired. */
export function releaseSlots(turn: Turn, { driver, ledger, releaseTimers }: Scheduler): void {
  for (const slot of takeDue(releaseTimers, turn.nowMs)) {
    const { agent, at } = ledger.released.get(slot) as { agent: string; at: number };
    const ageMs = turn.wallMs - at;
    release(driver, agent, slot);
    if (ageMs > KEEP_MS) ledger.released.delete(slot);
    else setTimer(releaseTimers, slot, turn.nowMs + Math.max(FIRST_RELEASE_PAUSE_MS, ageMs));
  }
}

/** Its present attempt. `run` is the latest news of that, if there is any. */
export function attemptOf(app: Application, instance: Instance, run: Run | null): AppAttempt {
  const { attempt, component, index, attempts, slot } = instance;
  const { agent, agentId } = slot as Seat;
  const { startedAt, pauses, stdoutBytes = null, stderrBytes = null } = run ?? {};
  const which = { component, index, attempt: attempts + 1, agent };
  const { resources } = specOf(app, instance);
  const stint = startedAt === undefined ? null : { ...which, resources, startedAt, pauses };
  return { ...which, id: attempt ?? "", agentId, stdoutBytes, stderrBytes, stint };
}

export function takeUpdate(work: Work, instance: Instance, update: Update): void {
  const { app } = work;
  const slot = instance.slot as Seat;
  const { task: _, message, ...run } = update;
  changed(app, instance);
  const isUnstarted =
    update.state === "dropped" || (update.state === "cancelled" && update.startedAt === undefined);
  if (isUnstarted) return takeBack(work, instance, update);
  const before = isRunning(instance) ? instance.run : null;
  const { startedAt = before?.startedAt, pauses = before?.pauses } = update;
  const shown = message?.slice(0, MAX_MESSAGE_LENGTH);
  instance.run = { ...run, agent: slot.agent, startedAt, pauses, message: shown };
  instance.slot = { ...slot, isProven: true };
  if (!slot.isProven) app.refusals = 0;
  if (app.progress.startedAt === null && startedAt !== undefined) {
    app.progress.startedAt = startedAt;
    changed(app, "progress");
  }
  if (isEnding(update)) return end(work, instance, update);
  const needsCheck = specOf(app, instance).ready !== undefined;
  if (update.state === "ready" || !needsCheck) move(work, instance, "ready");
}

/** Whether its present attempt was heard to have started. */
export function isRunning({ attempt, run }: Instance): boolean {
  return attempt !== null && run !== null && !isEnding({ ...run, task: attempt });
}

/** The attempt never started. Unless it was lost on its way or called off, the slot is gone. */
function takeBack(work: Work, instance: Instance, { state, reason }: Update): void {
  const { turn, app } = work;
  const { placement } = instance.slot as Seat;
  app.told.delete(instance.attempt as string);
  instance.attempt = null;
  if (state === "cancelled" || reason === "never-started") return move(work, instance, "returned");
  const fellows = [...app.instances.values()].filter(({ slot }) => slot?.placement === placement);
  // Only this tells of an accept that was refused, and then none of its slots exists.
  const isRefused = !fellows.some(({ slot }) => slot?.isProven);
  move(work, instance, "displaced");
  for (const fellow of isRefused ? fellows : []) move(work, fellow, "unseat");
  if (turn.nowMs < app.askAtMs) return;
  app.askAtMs = turn.nowMs + Math.min(MAX_BACK_OFF_MS, FIRST_REFUSED_PAUSE_MS * 2 ** app.refusals);
  app.refusals += 1;
}

function end(work: Work, instance: Instance, update: Ending): void {
  const { turn, app } = work;
  const { progress } = app;
  const { state: outcome, endedAt: at = turn.wallMs, suspensions = 0 } = update;
  const { reason = null, cpuMs = null, peakMemBytes = null } = update;
  const { stint, ...attempt } = attemptOf(app, instance, instance.run);
  const whole = stint && { ...stint, end: { at, outcome, reason, cpuMs, peakMemBytes } };
  const all = [...progress.ended, { ...attempt, stint: whole }];
  progress.ended = all.slice(-MAX_UNREPORTED_ATTEMPTS);
  progress.endedBefore += all.length - progress.ended.length;
  changed(app, "progress");
  app.told.delete(update.task);
  instance.attempt = null;
  instance.attempts += 1;
  instance.preemptions += suspensions + (update.state === "preempted" ? 1 : 0);
  move(work, instance, judge(work, instance, update));
}

function judge({ app }: Work, instance: Instance, update: Ending): InstanceEvent["type"] {
  const { state, reason, ranMs = 0 } = update;
  const { service, retries } = specOf(app, instance);
  const isSlotGone = state === "preempted" || state === "lost";
  if (state === "preempted" || state === "cancelled" || instance.state === "stopping") {
    return isSlotGone ? "displaced" : "returned";
  }
  if (state !== "succeeded") instance.failures += 1;
  const runsAgain = service
    ? reason !== "time-limit"
    : state !== "succeeded" && instance.failures <= retries;
  if (runsAgain) {
    instance.streak = ranMs >= STEADY_MS ? 1 : instance.streak + 1;
    return isSlotGone ? "displaced" : "crashed";
  }
  instance.fate = state === "succeeded" || state === "lost" ? state : "failed";
  if (state === "succeeded") Object.assign(instance, { isAwaited: false, isOnTrial: false });
  return "finished";
}
