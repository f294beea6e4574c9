/** Turns jobs into demands, and keeps those, and the orders for running tasks, up to date. */

import type { ZodType } from "zod";
import { demand, kill, retime, setCount } from "../../../actors/framework/actions.ts";
import type { Driver } from "../../../actors/framework/driver.ts";
import type { Turn } from "../../../actors/turn.ts";
import { needsOfWork } from "../../../protocol/adapt.ts";
import { type Demand, featureLabel } from "../../../protocol/demand.ts";
import {
  type ComponentSpec,
  type Constraints,
  componentSpecSchema,
  taskCount,
} from "../../../protocol/job-spec.ts";
import type { Scheduler, SlotGroup } from "../scheduler.ts";
import { isGangBroken } from "../settling/outcomes.ts";
import { instanceWith } from "../state/application.ts";
import { type Component, isOver, specOf, triesOf } from "../state/component.ts";
import { unmetDependencies } from "../state/dependencies.ts";
import { expectedMs } from "../state/estimates.ts";
import { attemptId, componentOf, demandId, isDeferred, type Job } from "../state/job.ts";
import { avoidedAgents, unpaused } from "../state/setbacks.ts";
import { coordinate } from "./checkpoints.ts";
import { gateOf } from "./gates.ts";

/** A slot queues about this much work. A rival has the queue recalled, and waits for none of it. */
const QUEUED_WORK_MS = 240;
const MAX_QUEUED_TASKS = 256;

/** How many tasks to keep in each slot: more than one only once they are seen to be short. */
export function queueDepth(group: SlotGroup | undefined, { spec }: Component): number {
  if (group === undefined || spec.gang || spec.ports || spec.whole) return 1;
  if (group.samples === 0) return 1;
  const depth = Math.min(
    MAX_QUEUED_TASKS,
    Math.floor(QUEUED_WORK_MS / group.meanMs),
    8 * group.samples,
  );
  return depth < 3 ? 1 : depth;
}

/** Its pending tasks, less those in a pause and those that wait for another job's. */
export function startable(scheduler: Scheduler, job: Job, at: number): number {
  const pending = unpaused(
    scheduler.setbacks.get(demandId(job, at)),
    job.components[at] as Component,
  );
  return Math.max(0, pending - (gateOf(scheduler, job, at)?.count ?? 0));
}

/** How many more slots it could use now; or, in a gang that spreads, how many ranks. */
export function runnable(scheduler: Scheduler, job: Job, at: number): number {
  const component = job.components[at] as Component;
  const group = scheduler.slotGroups.get(demandId(job, at));
  const pending = startable(scheduler, job, at);
  if (pending === 0 || job.isOnHold || isDeferred(job)) return 0;
  if (unmetDependencies(job, component.spec).length > 0) return 0;
  if (component.spec.spread) return taskCount(component.spec);
  return Math.max(
    0,
    Math.min(pending, (component.spec.maxRunning ?? Infinity) - (group?.slots.size ?? 0)),
  );
}

/** What every demand says of its job. `specs` are those of the tasks that it is for. */
export function commonDemand({ wallMs }: Turn, job: Job, specs: readonly ComponentSpec[]) {
  const { id, user, role, priority, submittedAt } = job;
  const needs = needsOfWork(
    ...specs.map((spec): [ZodType, unknown] => [componentSpecSchema, spec]),
  );
  const ageMs = Math.max(0, wallMs - submittedAt);
  return { job: `${id}`, user, role, ageMs, order: id, priority: priority || undefined, needs };
}

export function unlessEmpty(constraints: Constraints | undefined): Constraints | undefined {
  return Object.keys(constraints ?? {}).length === 0 ? undefined : constraints;
}

export function demandFor(turn: Turn, scheduler: Scheduler, job: Job, at: number): Demand {
  const { table, slotGroups, setbacks } = scheduler;
  const id = demandId(job, at);
  const component = job.components[at] as Component;
  const { spec } = component;
  const ports = Object.values(spec.ports ?? {});
  const fixedPorts = ports.filter((port) => port !== null);
  const restores = component.hasDumps && { [featureLabel("dumps")]: ["true"] };
  return {
    id,
    ...commonDemand(turn, job, [spec]),
    resources: spec.resources,
    gpuType: spec.resources.gpus ? spec.gpuType : undefined,
    count: runnable(scheduler, job, at),
    durationMs: spec.timeLimitMs,
    expectedMs: expectedMs(table.users.get(job.user)?.past ?? [], component),
    require: unlessEmpty({ ...spec.require, ...restores }),
    prefer: unlessEmpty(spec.prefer),
    exclude: spec.exclude,
    whole: spec.whole,
    perAgent: spec.spread?.perAgent,
    avoid: avoidedAgents(setbacks.get(id), component, turn.nowMs),
    gang: spec.gang || undefined,
    maxPerAgent: spec.maxPerAgent,
    ports: ports.length - fixedPorts.length || undefined,
    fixedPorts: fixedPorts.length > 0 ? fixedPorts : undefined,
    image: spec.imageDigest,
    interactive: job.isInteractive || undefined,
    preemptions: component.preemptions || undefined,
    preemptedMs: component.preemptedMs || undefined,
    displaced: component.displaced > 0 || undefined,
    mayBorrow: mayBorrow(job, spec) || undefined,
    queues: queueDepth(slotGroups.get(id), component) > 1 || undefined,
  };
}

/**
 * Whether it can be frozen at any moment, and then keeps nothing but memory that another needs.
 * Those who use Slurm's commands expect that a job, once started, runs on.
 */
function mayBorrow({ isInteractive }: Job, spec: ComponentSpec): boolean {
  const { onPreempt = "auto", resources, ports = {} } = spec;
  if (onPreempt !== "auto" && onPreempt !== "suspend") return false;
  if (isInteractive || spec.stdin || spec.gang || spec.slurm || spec.framework) return false;
  const hasFixedPort = Object.values(ports).some((port) => port !== null);
  return Boolean(resources.cpus) && !resources.gpus && !spec.whole && !hasFixedPort;
}

/** After any change to the job. */
export function syncJob(turn: Turn, scheduler: Scheduler, job: Job): void {
  const { driver, slotGroups, setbacks } = scheduler;
  for (const [at, component] of job.components.entries()) {
    const id = demandId(job, at);
    const group = slotGroups.get(id);
    const count = runnable(scheduler, job, at);
    const stated = driver.demands.get(id)?.demand;
    const isCurrent =
      stated !== undefined &&
      (stated.priority ?? 0) === job.priority &&
      stated.resources === component.spec.resources &&
      stated.durationMs === component.spec.timeLimitMs &&
      stated.avoid?.join() === avoidedAgents(setbacks.get(id), component, turn.nowMs)?.join() &&
      !stated.displaced === (component.displaced === 0) &&
      !stated.queues === (queueDepth(group, component) === 1);
    if (count === 0 || isCurrent) setCount(driver, id, count);
    else demand(turn, driver, demandFor(turn, scheduler, job, at));

    if (group === undefined) continue;
    const isWhole = component.round === null || coordinate(driver, job, at, turn.nowMs);
    const mustDie = job.reason !== null || isGangBroken(component) || !isWhole;
    if (mustDie && !group.isKilled) {
      for (const [attempt, live] of job.live)
        if (live.component === at) kill(driver, attemptId(job, attempt));
    }
    group.isKilled = mustDie && component.counts.launched > 0;
    if (isOver(component)) slotGroups.delete(id);
  }
}

/** Those whose tasks their user has cancelled or requeued. */
export function stopOrdered(driver: Driver, job: Job): void {
  for (const [attempt, live] of job.live)
    if (triesOf(componentOf(job, live), live.ordinal).order) kill(driver, attemptId(job, attempt));
}

/** A slot keeps the limit with which it was made, until it is told another. */
export function retimeAttempts(driver: Driver, job: Job): void {
  for (const [attempt, live] of job.live) {
    const component = componentOf(job, live);
    const { timeLimitMs } = specOf(component, live.ordinal);
    const slot =
      component.replicas && instanceWith(component.replicas, live.ordinal, attempt).slot?.id;
    if (component.isRetimed && timeLimitMs)
      retime(driver, attemptId(job, attempt), timeLimitMs, slot);
  }
}
