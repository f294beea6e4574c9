/** Moves instances by their chart, and takes in what becomes of their attempts. */

import { extend, kill, release } from "../../../actors/framework/actions.ts";
import { type Driver, track } from "../../../actors/framework/driver.ts";
import { setTimer, takeDue } from "../../../actors/timers.ts";
import type { Turn } from "../../../actors/turn.ts";
import { isFailedStart } from "../../../protocol/process.ts";
import { type Addresses, type Ending, isEnding, type Update } from "../../../protocol/slot.ts";
import { backOffMs } from "../../../protocol/time.ts";
import { advance } from "../../../statecharts/chart.ts";
import { type InstanceEvent, instanceChart } from "../../../statecharts/instance.ts";
import { instanceTaskOf, KEEP_MS } from "../placing/programs.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import type { Instance, KeptSlot } from "../state/application.ts";
import { specOf, statusOf } from "../state/component.ts";
import { type AppJob, attemptId, componentOf, instancesOf } from "../state/job.ts";
import { failuresInRow, pauseAfter } from "../state/setbacks.ts";
import { storeInstance } from "../stored/jobs.ts";
import { type Notes, notesOn } from "./supervisor.ts";

/** With no readiness check, a new version proves itself by running this long. */
const TRIAL_MS = 2000;
/** The pause after slots were refused doubles from the first to the last. */
const FIRST_REFUSED_PAUSE_MS = 250;
const MAX_REFUSED_PAUSE_MS = 30_000;
const FIRST_RELEASE_PAUSE_MS = 2000;

/** One application in one step: what nearly every change to it needs. */
export interface Context {
  readonly turn: Turn;
  readonly scheduler: Scheduler;
  readonly driver: Driver;
  readonly job: AppJob;
  readonly notes: Notes;
}

export function contextOf(turn: Turn, scheduler: Scheduler, job: AppJob): Context {
  const { supervisor } = scheduler;
  return { turn, scheduler, driver: supervisor.driver, job, notes: notesOn(supervisor, job.id) };
}

/** The only way in which an instance changes, so that each change is stored. */
export function change(
  { turn, scheduler, job }: Context,
  instance: Instance,
  changes: Partial<Instance>,
  task?: "cancel" | "retry",
): void {
  const { component, ordinal } = instance;
  const about = { job: job.id, at: turn.wallMs, component, ordinal, task };
  const stored = storeInstance({ ...instance, ...changes });
  commit(scheduler, { type: "instanceChanged", ...about, instance: stored });
}

/** `changes` are made with the move, if there is one. `addresses` are for a move that starts it. */
export function move(
  context: Context,
  instance: Instance,
  type: InstanceEvent["type"],
  changes: Partial<Instance> = {},
  addresses: Addresses = {},
): void {
  const { turn, scheduler, driver, job } = context;
  const next = { ...instance, ...changes };
  const actions = advance(instanceChart, next, { type, nowMs: turn.nowMs });
  if (next.state === instance.state && actions.length === 0) return;
  for (const action of actions) {
    switch (action) {
      case "launch":
        next.attempt = launch(context, instance, addresses);
        break;
      case "kill":
        kill(driver, attemptId(job, instance.attempt as number));
        break;
      case "vacate":
        if (next.slot) setTimer(scheduler.supervisor.releaseTimers, next.slot.id, turn.nowMs);
        next.slot = null;
        break;
      case "publish":
        next.slot = { ...(next.slot as KeptSlot), isPublished: true };
        next.isAwaited = false;
        instance.deadlineMs = deadlineOf(context, next);
        break;
      case "trust":
        next.isOnTrial = false;
        break;
      case "backOff":
        instance.deadlineMs = deadlineOf(context, next);
        break;
      case "stopClock":
        instance.deadlineMs = Infinity;
        break;
    }
  }
  change(context, instance, next, next.state === "ended" ? "cancel" : undefined);
}

/** Journals an attempt in the instance's slot, and returns its number. */
function launch(context: Context, instance: Instance, addresses: Addresses): number {
  const { turn, scheduler, driver, job, notes } = context;
  const { component, ordinal } = instance;
  const { id, agent } = instance.slot as KeptSlot;
  const { resources } = specOf(componentOf(job, instance), ordinal);
  const about = { job: job.id, at: turn.wallMs, component, agent, resources };
  commit(scheduler, { type: "launched", ...about, ordinals: [ordinal] });
  notes.told.set(job.attempts, JSON.stringify(addresses));
  extend(driver, agent.id, id, [instanceTaskOf(job, instance, job.attempts, addresses)]);
  return job.attempts;
}

function deadlineOf({ turn, job }: Context, instance: Instance): number {
  if (instance.state === "backingOff") return turn.nowMs + pauseAfter(instance.crashes);
  if (instance.state !== "ready" || !instance.isOnTrial) return Infinity;
  const { ready } = specOf(componentOf(job, instance), instance.ordinal);
  return turn.nowMs + (ready === undefined ? TRIAL_MS : 0);
}

/** After a failover. A deadline was on another clock, so it starts again. */
export function recover(context: Context, instance: Instance): void {
  instance.deadlineMs = deadlineOf(context, instance);
  const live = context.job.live.get(instance.attempt ?? 0);
  if (live === undefined || instance.startedAt === null) return;
  live.phase = "running";
  live.startedAt = instance.startedAt;
}

/** Tells a driver whose term has just begun of the attempt that is out. */
export function trackInstance({ driver, job }: Context, { attempt, slot, state }: Instance): void {
  if (attempt === null || slot === null) return;
  track(driver, attemptId(job, attempt), slot.agent.id);
  if (state === "stopping") kill(driver, attemptId(job, attempt));
}

/** Nothing answers a release, so it is repeated, ever more rarely, until the slot has expired. */
export function releaseSlots(turn: Turn, { supervisor, table }: Scheduler): void {
  const { driver, releaseTimers } = supervisor;
  for (const slot of takeDue(releaseTimers, turn.nowMs)) {
    const { agent, at } = table.releasedSlots.get(slot) as { agent: string; at: number };
    const ageMs = turn.wallMs - at;
    release(driver, agent, slot);
    if (ageMs > KEEP_MS) table.releasedSlots.delete(slot);
    else setTimer(releaseTimers, slot, turn.nowMs + Math.max(FIRST_RELEASE_PAUSE_MS, ageMs));
  }
}

/** Its task has been judged already, as any job's is. This decides what becomes of its slot. */
export function followAttempt(context: Context, instance: Instance, update: Update): void {
  const { job, notes } = context;
  const slot = instance.slot as KeptSlot;
  const startedAt = instance.startedAt ?? update.startedAt ?? null;
  if (isEnding(update)) notes.told.delete(instance.attempt as number);
  if (update.state === "dropped" || (update.state === "cancelled" && startedAt === null))
    return takeBack(context, instance, update);
  if (!slot.isProven) notes.refusals = 0;
  if (!slot.isProven || startedAt !== instance.startedAt)
    change(context, instance, { startedAt, slot: { ...slot, isProven: true } });
  if (isEnding(update)) return end(context, instance, update);
  const { ready } = specOf(componentOf(job, instance), instance.ordinal);
  if (update.state === "ready" || ready === undefined) move(context, instance, "ready");
}

const NO_ATTEMPT = { attempt: null, startedAt: null };

/** The attempt never started. Unless it was lost on its way or called off, the slot is no use. */
function takeBack(context: Context, instance: Instance, { state, reason }: Update): void {
  const { turn, job, notes } = context;
  if (state === "cancelled" || reason === "never-started")
    return move(context, instance, "returned", NO_ATTEMPT);
  if (reason === "agent-unhealthy" || isFailedStart(reason))
    return move(context, instance, "displaced", NO_ATTEMPT);
  const { placement } = instance.slot as KeptSlot;
  const fellows = instancesOf(job).filter(({ slot }) => slot?.placement === placement);
  // Only this tells of an accept that was refused, and then none of its slots exists.
  const isRefused = !fellows.some(({ slot }) => slot?.isProven);
  move(context, instance, "displaced", NO_ATTEMPT);
  for (const fellow of isRefused ? fellows : []) move(context, fellow, "loseSlot");
  if (turn.nowMs < notes.askAtMs) return;
  notes.askAtMs =
    turn.nowMs + backOffMs(notes.refusals, FIRST_REFUSED_PAUSE_MS, MAX_REFUSED_PAUSE_MS);
  notes.refusals += 1;
}

function end(context: Context, instance: Instance, { state, ranMs = 0 }: Ending): void {
  const isSlotGone = state === "preempted" || state === "lost";
  if (state === "preempted" || state === "cancelled" || instance.state === "stopping")
    return move(context, instance, isSlotGone ? "displaced" : "returned", NO_ATTEMPT);
  const status = statusOf(componentOf(context.job, instance), instance.ordinal);
  if (status === "pending") {
    const crashes = failuresInRow(instance.crashes, ranMs);
    return move(context, instance, isSlotGone ? "displaced" : "crashed", {
      ...NO_ATTEMPT,
      crashes,
    });
  }
  const proved = status === "succeeded" && { isAwaited: false, isOnTrial: false };
  move(context, instance, "finished", { ...NO_ATTEMPT, ...proved });
}
