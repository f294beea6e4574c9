/**
 * Moves services: for `surge`, off an agent that is drained, and off one where they keep failing.
 * A successor gets the new place first, so that nothing is stopped with nowhere to go.
 */

import { settingsOfRole } from "../../../actors/framework/driver.ts";
import {
  createInstance,
  type Instance,
  isLeaving,
  isUnderWay,
  servingInstances,
} from "../state/application.ts";
import type { AppComponent } from "../state/component.ts";
import { isUntried, specOfInstance } from "../state/instances.ts";
import { type AppJob, componentOf } from "../state/job.ts";
import { policyOf } from "../state/versions.ts";
import { type Context, change, move, vacate } from "./instances.ts";

/** A component has one at a time. */
export function addSuccessor(
  context: Context,
  { component, ordinal, version }: Instance,
  cause: NonNullable<Instance["cause"]>,
  changes: Partial<Instance> = {},
): void {
  const successor = createInstance(component, ordinal, version);
  change(context, successor, { ...changes, isSuccessor: true, cause });
}

/** It moves if another agent has room before its back-off is over. */
export function seekOtherAgent(context: Context, instance: Instance): void {
  const { job } = context;
  const isFree = componentOf(job, instance).replicas.successor === null;
  if (isFree && !specOfInstance(job, instance).volumes) addSuccessor(context, instance, "crashes");
}

/** Whether stopping it, or starting its successor, keeps to one at a time and leaves one ready. */
export function canSpare(component: AppComponent, instance: Instance): boolean {
  const { spec, replicas } = component;
  if (instance.state !== "ready" || !spec.service) return true;
  const others = servingInstances(replicas).filter(
    (one) => one !== instance && one.state !== "ended" && (one.slot || !isUntried(component, one)),
  );
  if (others.some((one) => isLeaving(one) || one.cause === "drain")) return false;
  return (
    others.length === 0 || policyOf(spec).surge || others.some(({ state }) => state === "ready")
  );
}

/** A rollout goes before a move that has disturbed nothing yet. False while one is under way. */
export function clearWay(context: Context, { replicas }: AppComponent): boolean {
  const { successor, instances } = replicas;
  if (successor === null) return true;
  if (successor.attempt === null && !isLeaving(instances[successor.ordinal] as Instance))
    move(context, successor, "stop");
  return replicas.successor === null;
}

/** Only with `surge` do both run at once. Otherwise a successor just holds the place. */
export function mayStart(job: AppJob, instance: Instance): boolean {
  if (job.isOnHold) return false;
  const { spec, replicas } = componentOf(job, instance);
  const { successor } = replicas;
  // Its attempt's number is not known while a successor that was given up is still stopping.
  if (!instance.isSuccessor)
    return successor?.ordinal !== instance.ordinal || successor.attempt === null;
  return instance.cause !== "crashes" && policyOf(spec).surge;
}

/** Stops the instance once its successor can take over, and then lets it. */
export function followSuccessor(context: Context, component: AppComponent): void {
  const { job } = context;
  const { successor, instances } = component.replicas;
  if (successor === null) return;
  const instance = instances[successor.ordinal] as Instance;
  if (!isWanted(context, component, instance, successor)) return move(context, successor, "retire");
  if (successor.slot === null || isLeaving(successor)) return;
  if (instance.attempt === null) return takeOver(context, instance, successor);
  if (job.isOnHold) return;
  const canTakeOver = mayStart(job, successor)
    ? successor.state === "ready" && !successor.isOnTrial
    : canSpare(component, instance);
  if (canTakeOver) move(context, instance, "renew");
}

function isWanted(
  { driver, job }: Context,
  { replicas }: AppComponent,
  instance: Instance,
  successor: Instance,
): boolean {
  const { state, slot, attempt } = instance;
  if (state === "ended" || instance.ordinal >= replicas.wanted) return false;
  if (successor.cause === "crashes") return state === "backingOff";
  // The instance needs a place of its own now, or has one.
  if (attempt === null && successor.slot === null) return false;
  if (successor.cause === "drain")
    return attempt === null || isLeaving(instance) || driver.draining.has(slot?.agent.id ?? "");
  if (!successor.isOnTrial) return true;
  return isUnderWay(job.application.rollout) && successor.version === replicas.version;
}

function takeOver(context: Context, instance: Instance, successor: Instance): void {
  const { slot, attempt, state } = successor;
  const cause = successor.cause === "drain" && state !== "ready" ? "drain" : null;
  const isRenewal = successor.cause === "rollout";
  if (attempt === null && !isRenewal) return move(context, instance, "relocate", { slot, cause });
  vacate(context, instance);
  instance.deadlineMs = successor.deadlineMs;
  const isStale = instance.isStale && !isRenewal;
  change(context, instance, { ...successor, isSuccessor: false, cause, isStale }, "takeOver");
}

/** The services that a drain has yet to move. One with a volume stays until the deadline. */
export function onDrainedAgents(
  { driver, job }: Pick<Context, "driver" | "job">,
  { replicas }: AppComponent,
): Instance[] {
  if (driver.draining.size === 0) return [];
  return servingInstances(replicas).filter(
    (one) => driver.draining.has(one.slot?.agent.id ?? "") && specOfInstance(job, one).service,
  );
}

/** One instance at a time, and those that serve nobody first. */
export function followDrains(context: Context, component: AppComponent): void {
  const { driver, job } = context;
  const { spec, replicas } = component;
  const left = onDrainedAgents(context, component).filter(
    (one) => one.startedAt !== null && !isLeaving(one) && !specOfInstance(job, one).volumes,
  );
  const next = left.find(({ state }) => state !== "ready") ?? left[0];
  if (next === undefined || replicas.successor !== null || !canSpare(component, next)) return;
  const isTrying = servingInstances(replicas).some((one) => one.isOnTrial);
  if (isTrying && job.application.rollout?.state === "rolling") return;
  // Its own slot may be all that keeps it from getting another.
  const isInOwnWay =
    settingsOfRole(driver, job.role)?.limit !== undefined ||
    Object.values(spec.ports ?? {}).some((port) => port !== null);
  if (isInOwnWay && !policyOf(spec).surge) move(context, next, "renew", { cause: "drain" });
  else addSuccessor(context, next, "drain");
}
