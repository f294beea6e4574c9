/** Replaces the instances that a rollout has yet to reach, and judges their successors. */

import { ensure } from "../../../protocol/collections.ts";
import { type RolloutEvent, rolloutChart } from "../../../statecharts/rollout.ts";
import { commit } from "../scheduler.ts";
import {
  type Instance,
  isLeaving,
  isUnderWay,
  isUpdating,
  servingInstances,
  withSuccessor,
} from "../state/application.ts";
import { type AppComponent, specAt } from "../state/component.ts";
import { awaitedBy } from "../state/dependencies.ts";
import { isUntried, nameOfInstance } from "../state/instances.ts";
import { type AppJob, componentOf, instancesOf } from "../state/job.ts";
import { changesBetween, policyOf } from "../state/versions.ts";
import { type Context, change, move, renew } from "./instances.ts";
import { addSuccessor, canSpare, clearWay } from "./successors.ts";

export function moveRollout(context: Context, event: RolloutEvent["type"], failure?: string): void {
  const { turn, scheduler, job } = context;
  const { rollout } = job.application;
  if (rollout === null || !rolloutChart.table[rollout.state][event]) return;
  commit(scheduler, { type: "rolloutMoved", job: job.id, at: turn.wallMs, event, failure });
}

/** Tells the rollout of the first instance that has failed its trial. */
export function judgeTrials(context: Context): void {
  const { job } = context;
  const faulty = instancesOf(job).filter(({ fault }) => fault !== null);
  const first = faulty.find((one) => one.version === componentOf(job, one).replicas.version);
  const failure = first && `${nameOfInstance(job, first)} ${first.fault}`;
  for (const instance of faulty)
    change(context, instance, { fault: null, isOnTrial: instance.state !== "ended" });
  if (first && failure) fail(context, componentOf(job, first), failure);
}

function fail(context: Context, { spec }: AppComponent, failure: string): void {
  const { application } = context.job;
  const goesBack = isUpdating(application) && application.isTentative && policyOf(spec).rollback;
  moveRollout(context, goesBack ? "reject" : "fail", failure);
}

/** Callees first, one instance at a time. */
export function roll(context: Context, order: readonly AppComponent[]): void {
  const { job } = context;
  for (const component of order) catchUp(context, component);
  if (!isUnderWay(job.application.rollout)) return;
  for (const component of order) {
    if (findOnTrial(component) !== undefined) return;
    const next = nextToReplace(context, component);
    if (next === undefined) continue;
    moveRollout(context, "recover");
    return replace(context, component, next);
  }
  moveRollout(context, "finish");
}

/** The instance, or the successor, that a rollout waits for. */
export function findOnTrial({ replicas }: AppComponent): Instance | undefined {
  if (replicas.successor?.cause === "rollout") return replicas.successor;
  return servingInstances(replicas).find(
    (one) =>
      one.isOnTrial &&
      one.state !== "ended" &&
      (one.version === replicas.version || isLeaving(one)),
  );
}

/** Gives the component's version to the instances that need no stopping for that. */
function catchUp(context: Context, component: AppComponent): void {
  const { application, startedAt } = context.job;
  const { spec, replicas } = component;
  const { version } = replicas;
  const same = new Map<number, boolean>();
  for (const instance of withSuccessor(servingInstances(replicas), replicas)) {
    if (instance.version === version) continue;
    const own = specAt(component, instance.version);
    const { attempt, state, isOnTrial } = instance;
    if (ensure(same, instance.version, () => changesBetween(own, spec).length === 0)) {
      change(context, instance, { version });
    } else if (instance.isSuccessor || attempt !== null) {
    } else if (isUntried(component, instance)) {
      // One that was waiting for room already must not make the update fail for that.
      const isTried = isOnTrial || instance.slot !== null || startedAt === null;
      change(context, instance, { version, isOnTrial: isTried });
    } else if (!spec.service && !isUpdating(application)) {
      if (application.rollout?.state === "failed" || !(isOnTrial || state === "ended")) continue;
      // It may have ended before the update, and a rollback never runs such a one again.
      move(context, instance, "stop");
      change(context, instance, { version, isOnTrial: false });
    } else if (isOnTrial && state !== "ended" && isUnderWay(application.rollout)) {
      renew(context, instance, { version });
    }
  }
}

/** First those that serve nobody, then one that a replaced update left on trial, or that must move. */
function nextToReplace({ driver, job }: Context, component: AppComponent): Instance | undefined {
  const { spec, replicas } = component;
  if (!spec.service && !isUpdating(job.application)) return undefined;
  const left = servingInstances(replicas).filter(
    ({ version, isStale }) => isStale || version !== replicas.version,
  );
  return (
    left.find(({ state }) => state !== "ready") ??
    left.find(({ isOnTrial }) => isOnTrial) ??
    left.find(({ slot }) => slot && driver.draining.has(slot.agent.id)) ??
    left[0]
  );
}

/** What the next version waits for, which had better be waited for while the old one serves. */
export function awaitedByNext(job: AppJob, component: AppComponent) {
  return awaitedBy(job, component, component.spec).onTrial;
}

function replace(context: Context, component: AppComponent, instance: Instance): void {
  const { job } = context;
  const { spec, replicas } = component;
  const { version } = replicas;
  const isServing = instance.state === "ready";
  if (isServing) {
    const awaited = awaitedByNext(job, component);
    const failed = awaited.find(({ hasFailed }) => hasFailed);
    if (failed)
      return fail(context, component, `${spec.name} waits for ${failed.name}, which has failed`);
    if (awaited.length > 0 || !canSpare(component, instance)) return;
  }
  if (!clearWay(context, component)) return;
  const hasVolumes = specAt(component, instance.version).volumes !== undefined;
  if (isServing && policyOf(spec).surge && !hasVolumes)
    return addSuccessor(context, instance, "rollout", { version, isOnTrial: true });
  // An attempt keeps its version to its end, and with that the addresses of those that it calls.
  const now = instance.attempt === null && { version };
  renew(context, instance, { ...now, isOnTrial: true, isStale: false });
}
