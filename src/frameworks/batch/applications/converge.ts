/** Takes an application's instances a step towards what its user wants. Safe to call at any time. */

import { readdress } from "../../../actors/framework/actions.ts";
import { append, ensure } from "../../../protocol/collections.ts";
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import type { Addresses } from "../../../protocol/slot.ts";
import { isSameData, sharesSlot } from "../placing/programs.ts";
import { commit } from "../scheduler.ts";
import { endpointsOf, type Instance, servingInstances } from "../state/application.ts";
import { type AppComponent, specAt, statusOf, triesOf } from "../state/component.ts";
import { inStartOrder, unmetDependencies } from "../state/dependencies.ts";
import {
  type AppJob,
  attemptId,
  componentOf,
  DEPENDENCY_FAILED,
  instancesOf,
  sibling,
  waitsForJobs,
} from "../state/job.ts";
import { type Context, change, move } from "./instances.ts";

const SCALED_DOWN = "scaled-down";

export function converge(context: Context): void {
  const { turn, scheduler, job } = context;
  for (const instance of instancesOf(job)) followTask(context, instance);
  if (job.reason === null) {
    const kept = job.components.filter(({ replicas }) => !replicas.isRemoved);
    const order = inStartOrder(kept.map(({ spec }) => spec)).map(({ name }) => sibling(job, name));
    const stillCalled = findStillCalled(job, kept);
    for (const component of job.components)
      if (!stillCalled.includes(component)) stopSurplus(context, component);
    // It would stop an instance that it may not replace.
    if (!job.isOnHold) roll(context, order);
    for (const component of [...stillCalled, ...order]) followDependencies(context, component);
  }
  if (isDone(job)) commit(scheduler, { type: "concluded", job: job.id, at: turn.wallMs });
}

/** One with a service ends only by being cancelled, or by its time limit, even when scaled to none. */
function isDone(job: AppJob): boolean {
  if (instancesOf(job).some(({ state }) => state !== "ended")) return false;
  const isPaused = ({ spec, replicas }: AppComponent): boolean =>
    spec.service === true && replicas.wanted === 0 && !replicas.isRemoved;
  return job.reason !== null || !(waitsForJobs(job) || job.components.some(isPaused));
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

function renew(context: Context, instance: Instance, changes: Partial<Instance> = {}): void {
  change(context, instance, { ...changes, crashes: 0, reason: null }, "retry");
  move(context, instance, "renew");
}

function isUntried(component: AppComponent, { ordinal, attempt }: Instance): boolean {
  return attempt === null && triesOf(component, ordinal).attempts === 0;
}

/** Components that an update has removed, and that instances which it has yet to reach call. */
function findStillCalled(job: AppJob, kept: readonly AppComponent[]): AppComponent[] {
  const callers = new Set(kept.length < job.components.length ? kept : []);
  for (const caller of callers) {
    const specs = caller.replicas.instances
      .filter((instance) => instance.state !== "ended" && !isUntried(caller, instance))
      .map(({ version }) => specAt(caller, version));
    for (const { calls = [] } of new Set(specs))
      for (const name of calls) callers.add(sibling(job, name));
  }
  return [...callers].filter(({ replicas }) => replicas.isRemoved);
}

function stopSurplus(context: Context, { replicas }: AppComponent): void {
  for (const instance of replicas.instances.slice(replicas.wanted))
    move(context, instance, "stop", instance.attempt === null ? { reason: SCALED_DOWN } : {});
}

/** Callees first, one instance at a time, starting with those that serve nobody now. */
function roll(context: Context, order: readonly AppComponent[]): void {
  let isHeld = false;
  for (const component of order) {
    const { spec, replicas } = component;
    const { version } = replicas;
    const instances = servingInstances(replicas);
    const unchanged = new Map<number, boolean>();
    for (const instance of instances.filter((one) => one.version !== version)) {
      const isUnchanged = ensure(unchanged, instance.version, () =>
        isSameData(
          { ...specAt(component, instance.version), indices: [] },
          { ...spec, indices: [] },
        ),
      );
      if (isUnchanged || isUntried(component, instance)) change(context, instance, { version });
    }
    const outdated = instances.filter((instance) => instance.version !== version);
    isHeld ||= instances.some((instance) => instance.isOnTrial && instance.version === version);
    if (isHeld || outdated.length === 0) continue;
    const next = outdated.find(({ state }) => state !== "ready") ?? (outdated[0] as Instance);
    renew(context, next, { version, isOnTrial: true });
    isHeld = true;
  }
}

/** Starts those whose dependencies are met, and tells those that run of changed addresses. */
function followDependencies(context: Context, component: AppComponent): void {
  const { job, driver, notes } = context;
  const byVersion = new Map<number, Instance[]>();
  for (const instance of servingInstances(component.replicas))
    append(byVersion, instance.version, instance);
  for (const [version, instances] of byVersion) {
    const spec = specAt(component, version);
    const unmet = unmetDependencies(job, spec);
    const addresses = addressesFor(job, spec);
    const text = JSON.stringify(addresses);
    for (const instance of instances) {
      const { attempt, slot, state } = instance;
      if (attempt !== null) {
        if (driver.state !== "active" || state === "stopping") continue;
        if (notes.told.get(attempt) !== text) readdress(driver, attemptId(job, attempt), addresses);
        notes.told.set(attempt, text);
      } else if (unmet.some(({ hasFailed }) => hasFailed)) {
        move(context, instance, "stop", { reason: DEPENDENCY_FAILED });
      } else if (instance.reason !== null) {
        renew(context, instance);
      } else if (slot && !sharesSlot(specAt(component, slot.version), spec)) {
        move(context, instance, "loseSlot");
      } else if (driver.state === "active" && unmet.length === 0 && !job.isOnHold) {
        move(context, instance, "start", {}, addresses);
      }
    }
  }
}

/** Of the instances that it calls, in the order of their indices. */
function addressesFor(job: AppJob, { calls = [] }: ComponentSpec): Addresses {
  const listsOf = ({ spec, replicas }: AppComponent): Record<string, string[]> => {
    const lists = new Map<string, string[]>(
      Object.keys(spec.ports ?? {}).map((name) => [name, []]),
    );
    for (const { slot } of servingInstances(replicas)) {
      for (const [name, endpoint] of Object.entries(slot?.isPublished ? endpointsOf(slot) : {}))
        append(lists, name, endpoint);
    }
    return Object.fromEntries(lists);
  };
  return Object.fromEntries(calls.map((name) => [name, listsOf(sibling(job, name))]));
}
