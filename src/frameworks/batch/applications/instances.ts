/** Moves instances by their chart. */

import { extend, kill, release } from "../../../actors/framework/actions.ts";
import { type Driver, track } from "../../../actors/framework/driver.ts";
import { setTimer, takeDue } from "../../../actors/timers.ts";
import type { Turn } from "../../../actors/turn.ts";
import { ensure } from "../../../protocol/collections.ts";
import type { Addresses } from "../../../protocol/slot.ts";
import { advance } from "../../../statecharts/chart.ts";
import { type InstanceEvent, instanceChart } from "../../../statecharts/instance.ts";
import { instanceTaskOf, KEEP_MS } from "../placing/programs.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import type { Instance, KeptSlot } from "../state/application.ts";
import { specOfInstance } from "../state/instances.ts";
import { type AppJob, attemptId } from "../state/job.ts";
import { secretVariables } from "../state/secrets.ts";
import { folderOf, stateAfter, taskVolumesOf } from "../state/volumes.ts";
import type { RecordOf } from "../stored/format.ts";
import { storeInstance } from "../stored/jobs.ts";
import { faultOf, withdrawalMs } from "./clocks.ts";
import { type Notes, notesOn } from "./supervisor.ts";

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
  task?: RecordOf<"instanceChanged">["task"],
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
  const { turn, driver, job } = context;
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
        vacate(context, instance);
        next.slot = changes.slot ?? null;
        break;
      case "arrive":
        next.isAwaited = false;
        if (!next.isSuccessor) next.cause = null;
        break;
      case "trust":
        next.isOnTrial = false;
        break;
      case "doubt":
        next.fault = next.isOnTrial ? (next.fault ?? faultOf(job, instance)) : null;
        break;
    }
  }
  instance.deadlineMs = Infinity;
  const task = next.state === "ended" ? "cancel" : type === "relocate" ? "takeOver" : undefined;
  change(context, instance, next, task);
  if (instance.state === "withdrawing" && withdrawalMs(job, instance) === 0)
    move(context, instance, "stop");
}

/** It starts again as soon as it can, with all its retries. */
export function renew(context: Context, instance: Instance, changes: Partial<Instance> = {}): void {
  change(context, instance, { ...changes, crashes: 0, reason: null }, "retry");
  move(context, instance, "renew");
}

/** The change that takes the slot from the instance must follow. */
export function vacate({ turn, scheduler }: Context, { slot }: Instance): void {
  if (slot) setTimer(scheduler.supervisor.releaseTimers, slot.id, turn.nowMs);
}

/** Journals an attempt in the instance's slot, and returns its number. */
function launch(context: Context, instance: Instance, addresses: Addresses): number {
  const { turn, scheduler, driver, job, notes } = context;
  const { component, ordinal } = instance;
  const { id, agent } = instance.slot as KeptSlot;
  const spec = specOfInstance(job, instance);
  const { resources } = spec;
  const about = { job: job.id, at: turn.wallMs, component, agent, resources };
  commit(scheduler, { type: "launched", ...about, ordinals: [ordinal] });
  noteVolumes(context, instance, "launched");
  notes.told.set(job.attempts, JSON.stringify(addresses));
  const task = instanceTaskOf(job, instance, job.attempts, addresses);
  task.env = { ...task.env, ...secretVariables(scheduler.table.secrets, job, spec) };
  const volumes = taskVolumesOf(scheduler.table.volumes, job, instance);
  extend(driver, agent.id, id, [volumes ? { ...task, volumes } : task]);
  return job.attempts;
}

/** What has become of an attempt tells whether its volumes exist on its agent. */
export function noteVolumes(
  { turn, scheduler, job }: Context,
  instance: Instance,
  news: RecordOf<"volumesUsed">["news"],
): void {
  const names = (specOfInstance(job, instance).volumes ?? []).filter((name) => {
    const folder = folderOf(scheduler.table.volumes, job.user, name, instance.ordinal);
    return stateAfter(folder, news) !== folder?.state;
  });
  if (names.length === 0) return;
  const folders = { names, index: instance.ordinal, agent: (instance.slot as KeptSlot).agent.name };
  commit(scheduler, { type: "volumesUsed", job: job.id, at: turn.wallMs, ...folders, news });
}

/** After a failover. */
export function recover({ job }: Context, instance: Instance): void {
  const live = job.live.get(instance.attempt ?? 0);
  if (live === undefined || instance.startedAt === null) return;
  live.phase = "running";
  live.startedAt = instance.startedAt;
}

/** Tells a driver whose term has just begun of the attempt that is out. */
export function trackInstance({ driver, job }: Context, { attempt, slot, state }: Instance): void {
  if (attempt === null || slot === null) return;
  track(driver, attemptId(job, attempt), slot.agent.id);
  if (state === "stopping" || state === "restarting") kill(driver, attemptId(job, attempt));
}

/** Nothing answers a release, so it is repeated, ever more rarely, until the slot has expired. */
export function releaseSlots(turn: Turn, { supervisor, table }: Scheduler): void {
  const { driver, releaseTimers, releasingSinceMs } = supervisor;
  for (const slot of takeDue(releaseTimers, turn.nowMs)) {
    const { agent } = table.releasedSlots.get(slot) as { agent: string };
    // Not by the wall clock, as a step of that would end the asking early.
    const ageMs = turn.nowMs - ensure(releasingSinceMs, slot, () => turn.nowMs);
    release(driver, agent, slot);
    if (ageMs > KEEP_MS) {
      table.releasedSlots.delete(slot);
      releasingSinceMs.delete(slot);
    } else {
      setTimer(releaseTimers, slot, turn.nowMs + Math.max(FIRST_RELEASE_PAUSE_MS, ageMs));
    }
  }
}
