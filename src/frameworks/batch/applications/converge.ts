/** Takes an application's instances a step towards what its user wants. Safe to call at any time. */

import { readdress } from "../../../actors/framework/actions.ts";
import { append } from "../../../protocol/collections.ts";
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import { sharesSlot } from "../placing/programs.ts";
import { commit } from "../scheduler.ts";
import { type Instance, servingInstances, withSuccessor } from "../state/application.ts";
import { type AppComponent, specAt, statusOf } from "../state/component.ts";
import { awaitedBy, inStartOrder } from "../state/dependencies.ts";
import { isUntried } from "../state/instances.ts";
import {
  type AppJob,
  attemptId,
  componentOf,
  DEPENDENCY_FAILED,
  instancesOf,
  isDeferred,
  sibling,
} from "../state/job.ts";
import { homeOf } from "../state/volumes.ts";
import { addressesFor } from "./addresses.ts";
import { type Context, move, renew } from "./instances.ts";
import { judgeTrials, moveRollout, roll } from "./rollout.ts";
import { followDrains, followSuccessor, mayStart } from "./successors.ts";

const SCALED_DOWN = "scaled-down";

export function converge(context: Context): void {
  const { turn, scheduler, job } = context;
  for (const instance of instancesOf(job)) followTask(context, instance);
  if (job.reason === null) {
    // A rollout that fails on the way brings back other specs.
    for (let seen = -1; seen !== job.application.version || hasFault(job); ) {
      judgeTrials(context);
      seen = job.application.version;
      followSpecs(context);
    }
  } else {
    moveRollout(context, "cancel");
  }
  if (isDone(job)) commit(scheduler, { type: "concluded", job: job.id, at: turn.wallMs });
}

function hasFault(job: AppJob): boolean {
  return instancesOf(job).some(({ fault }) => fault !== null);
}

function followSpecs(context: Context): void {
  const { job } = context;
  const kept = job.components.filter(({ replicas }) => !replicas.isRemoved);
  const order = inStartOrder(kept.map(({ spec }) => spec)).map(({ name }) => sibling(job, name));
  const stillCalled = findStillCalled(job, kept);
  for (const component of job.components) {
    if (!stillCalled.includes(component)) stopSurplus(context, component);
    followSuccessor(context, component);
  }
  // It would stop an instance that it may not replace.
  if (!job.isOnHold) roll(context, order);
  for (const component of job.isOnHold ? [] : order) followDrains(context, component);
  for (const component of [...stillCalled, ...order]) followDependencies(context, component);
}

/** One with a service ends only by being cancelled, or by its time limit, even when scaled to none. */
function isDone(job: AppJob): boolean {
  if (instancesOf(job).some(({ state }) => state !== "ended")) return false;
  const isPaused = ({ spec, replicas }: AppComponent): boolean =>
    spec.service === true && replicas.wanted === 0 && !replicas.isRemoved;
  return job.reason !== null || !(isDeferred(job) || job.components.some(isPaused));
}

/** A cancellation or a retry reaches its task first, as in any job. */
function followTask(context: Context, instance: Instance): void {
  const { job } = context;
  const status = statusOf(componentOf(job, instance), instance.ordinal);
  const isOver = status !== "pending" && status !== "launched";
  if (isOver || job.reason !== null) move(context, instance, "stop");
  else if (instance.state === "ended") renew(context, instance);
  else move(context, instance, "tick");
}

/** Components that an update has removed, and that instances which it has yet to reach call. */
function findStillCalled(job: AppJob, kept: readonly AppComponent[]): AppComponent[] {
  const callers = new Set(kept.length < job.components.length ? kept : []);
  for (const caller of callers) {
    const specs = withSuccessor(caller.replicas.instances, caller.replicas)
      .filter((instance) => instance.state !== "ended" && !isUntried(caller, instance))
      .map(({ version }) => specAt(caller, version));
    for (const { calls = [] } of new Set(specs))
      for (const name of calls) callers.add(sibling(job, name));
  }
  return [...callers].filter(({ replicas }) => replicas.isRemoved);
}

function stopSurplus(context: Context, { replicas }: AppComponent): void {
  for (const instance of replicas.instances.slice(replicas.wanted))
    move(context, instance, "retire", instance.attempt === null ? { reason: SCALED_DOWN } : {});
}

/** Starts those whose dependencies are met, and tells those that run of changed addresses. */
function followDependencies(context: Context, component: AppComponent): void {
  const { job, driver, notes } = context;
  const { replicas } = component;
  const byVersion = new Map<number, Instance[]>();
  for (const instance of withSuccessor(replicas.instances, replicas))
    append(byVersion, instance.version, instance);
  const wanted = servingInstances(replicas).length;
  for (const [version, instances] of byVersion) {
    const spec = specAt(component, version);
    const awaited = awaitedBy(job, component, spec);
    const addresses = addressesFor(context, spec);
    const text = JSON.stringify(addresses);
    for (const instance of instances) {
      const { attempt, state, isOnTrial } = instance;
      const unmet = isOnTrial ? awaited.onTrial : awaited.otherwise;
      const failed = unmet.find(({ hasFailed }) => hasFailed);
      if (attempt !== null) {
        if (driver.state !== "active" || state === "stopping") continue;
        if (notes.told.get(attempt) !== text) readdress(driver, attemptId(job, attempt), addresses);
        notes.told.set(attempt, text);
      } else if (instance.ordinal >= wanted) {
      } else if (failed) {
        const fault = isOnTrial ? `waits for ${failed.name}, which has failed` : null;
        move(context, instance, "stop", { reason: DEPENDENCY_FAILED, fault });
      } else if (instance.reason !== null) {
        renew(context, instance);
      } else if (!suits(context, instance, spec)) {
        move(context, instance, "loseSlot");
      } else if (driver.state === "active" && unmet.length === 0 && mayStart(job, instance)) {
        move(context, instance, "start", {}, addresses);
      }
    }
  }
}

/** Whether its next attempt may run in the slot that it has. */
function suits(
  { scheduler, driver, job }: Context,
  instance: Instance,
  spec: ComponentSpec,
): boolean {
  const { slot } = instance;
  if (slot === null) return true;
  if (!sharesSlot(specAt(componentOf(job, instance), slot.version), spec)) return false;
  const home = homeOf(scheduler.table.volumes, job, instance);
  return home === undefined ? !driver.draining.has(slot.agent.id) : home === slot.agent.name;
}
