/** Turns jobs into demands, and keeps those, and the orders for running tasks, up to date. */

import { demand, kill, retime, setCount } from "../../../actors/framework/actions.ts";
import type { Turn } from "../../../actors/turn.ts";
import { type Demand, featureLabel } from "../../../protocol/demand.ts";
import { unlessEmpty } from "../../tasks.ts";
import type { Scheduler, Work } from "../scheduler.ts";
import { isGangBroken } from "../settling/outcomes.ts";
import { expectedMs } from "../state/estimates.ts";
import {
  attemptId,
  awaitedSiblings,
  type Component,
  demandId,
  isOver,
  type Job,
} from "../state/job.ts";
import type { JobTable } from "../state/table.ts";
import { coordinate } from "./checkpoints.ts";

/** A slot queues about this much work. A rival waits only for its next refill, which is refused. */
const QUEUED_WORK_MS = 120;
const MAX_QUEUED_TASKS = 128;

/** How many tasks to keep in each slot: more than one only once they are seen to be short. */
export function queueDepth(work: Work | undefined, { spec }: Component): number {
  if (work === undefined || spec.gang || spec.ports || work.samples === 0) return 1;
  const depth = Math.min(
    MAX_QUEUED_TASKS,
    Math.floor(QUEUED_WORK_MS / work.meanMs),
    8 * work.samples,
  );
  return depth < 3 ? 1 : depth;
}

function isFree(job: Job, component: Component): boolean {
  return (
    job.after.length + job.afterAny.length === 0 && awaitedSiblings(job, component).length === 0
  );
}

/** How many more slots it could use now. */
export function runnable(job: Job, component: Component, work: Work | undefined): number {
  const { pending } = component.counts;
  if (pending === 0 || job.app !== undefined || !isFree(job, component)) return 0;
  return Math.max(
    0,
    Math.min(pending, (component.spec.maxRunning ?? Infinity) - (work?.slots.size ?? 0)),
  );
}

export function demandFor(
  turn: Turn,
  table: JobTable,
  job: Job,
  at: number,
  work: Work | undefined,
): Demand {
  const component = job.components[at] as Component;
  const { spec } = component;
  const ports = Object.values(spec.ports ?? {});
  const fixedPorts = ports.filter((port) => port !== null);
  const restores = component.hasDumps && { [featureLabel("dumps")]: ["true"] };
  return {
    id: demandId(job, at),
    role: job.role,
    resources: spec.resources,
    count: runnable(job, component, work),
    job: `${job.id}`,
    user: job.user,
    ageMs: Math.max(0, turn.wallMs - job.submittedAt),
    order: job.id,
    priority: job.priority || undefined,
    durationMs: spec.timeLimitMs,
    expectedMs: expectedMs(table.users.get(job.user)?.past ?? [], component),
    require: unlessEmpty({ ...spec.require, ...restores }),
    prefer: unlessEmpty(spec.prefer),
    gang: spec.gang || undefined,
    maxPerAgent: spec.maxPerAgent,
    ports: ports.length - fixedPorts.length || undefined,
    fixedPorts: fixedPorts.length > 0 ? fixedPorts : undefined,
    image: spec.imageDigest,
    interactive: job.isInteractive || undefined,
    preemptions: component.preemptions || undefined,
    preemptedMs: component.preemptedMs || undefined,
    displaced: component.displaced > 0 || undefined,
    queues: queueDepth(work, component) > 1 || undefined,
  };
}

/** After any change to the job. */
export function syncJob(turn: Turn, { driver, table, work: allWork }: Scheduler, job: Job): void {
  for (const [at, component] of job.components.entries()) {
    const id = demandId(job, at);
    const work = allWork.get(id);
    const count = runnable(job, component, work);
    const stated = driver.demands.get(id)?.demand;
    const isCurrent =
      stated !== undefined &&
      (stated.priority ?? 0) === job.priority &&
      stated.durationMs === component.spec.timeLimitMs &&
      !stated.displaced === (component.displaced === 0) &&
      !stated.queues === (queueDepth(work, component) === 1);
    if (count === 0 || isCurrent) setCount(driver, id, count);
    else demand(turn, driver, demandFor(turn, table, job, at, work));

    if (work === undefined) continue;
    const isWhole = component.round === null || coordinate(driver, job, at, turn.nowMs);
    const mustDie = job.reason !== null || isGangBroken(component) || !isWhole;
    if (mustDie && !work.isKilled) {
      for (const [attempt, live] of job.live)
        if (live.component === at) kill(driver, attemptId(job, attempt));
    }
    work.isKilled = mustDie && component.counts.launched > 0;
    if (isOver(component)) allWork.delete(id);
  }
}

export function retimeAttempts({ driver }: Scheduler, job: Job): void {
  for (const [attempt, live] of job.live) {
    const { spec, isRetimed } = job.components[live.component] as Component;
    if (isRetimed && spec.timeLimitMs) retime(driver, attemptId(job, attempt), spec.timeLimitMs);
  }
}
