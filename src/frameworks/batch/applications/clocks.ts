/** How long an instance may stay in each of its states. No deadline is stored. */

import type { Driver } from "../../../actors/framework/driver.ts";
import type { Turn } from "../../../actors/turn.ts";
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import { formatDuration } from "../../../protocol/time.ts";
import { type Instance, withSuccessor } from "../state/application.ts";
import { specOfInstance } from "../state/instances.ts";
import { type AppJob, componentOf, instancesOf } from "../state/job.ts";
import { pauseAfter } from "../state/setbacks.ts";
import { policyOf } from "../state/versions.ts";
import { isUnreachable } from "./addresses.ts";

const RESTART_AFTER_MS = 60_000;
/** For callers to read their file of addresses again. */
const WITHDRAWAL_MS = 2000;
/** By default Traefik asks for its routes every 5 s, and may put off applying them for 2 s more. */
const ROUTED_WITHDRAWAL_MS = 8000;
/** With no other instance to turn to, a longer wait would only make the outage longer. */
const LAST_WITHDRAWAL_MS = 500;

interface Sight {
  readonly turn: Turn;
  readonly driver: Driver;
  readonly job: AppJob;
}

/** Starts the clocks that should run, and stops the others, which later start afresh. */
export function setClocks(sight: Sight): void {
  for (const instance of instancesOf(sight.job)) {
    const atMs = sight.turn.nowMs + allowedMs(sight, instance);
    if (atMs === Infinity || instance.deadlineMs === Infinity) instance.deadlineMs = atMs;
  }
}

function allowedMs(sight: Sight, instance: Instance): number {
  const { driver, job } = sight;
  const { state, isOnTrial } = instance;
  if (state === "backingOff") return pauseAfter(instance.crashes);
  // The others count time in which orders would arrive, and bad news would be heard.
  if (driver.state !== "active") return Infinity;
  if (state === "withdrawing") return withdrawalMs(job, instance);
  if (isUnreachable(sight, instance)) return Infinity;
  const spec = specOfInstance(job, instance);
  if (state === "unready") return spec.service && !job.isOnHold ? restartAfterMs(spec) : Infinity;
  if (!isOnTrial) return Infinity;
  const { stableForMs, readyWithinMs } = policyOf(componentOf(job, instance).spec);
  if (state === "ready") return stableForMs;
  const { state: rollout } = job.application.rollout ?? {};
  if (job.isOnHold || (rollout !== "rolling" && rollout !== "rollingBack")) return Infinity;
  // An application that is still in the queue may wait there for as long as it takes.
  if (state === "unplaced") return job.startedAt === null ? Infinity : readyWithinMs;
  const isSuspended = job.live.get(instance.attempt ?? 0)?.phase === "suspended";
  return state === "starting" && !isSuspended ? readyWithinMs : Infinity;
}

export function restartAfterMs({ ready }: ComponentSpec): number {
  return ready?.restartAfterMs ?? RESTART_AFTER_MS;
}

/** From when its callers are told that it is going, until it is signalled. */
export function withdrawalMs(job: AppJob, instance: Instance): number {
  const { spec, replicas } = componentOf(job, instance);
  if (spec.update?.withdrawForMs !== undefined) return spec.update.withdrawForMs;
  if (Object.keys(instance.slot?.ports ?? {}).length === 0) return 0;
  const hasOther = withSuccessor(replicas.instances, replicas).some(
    ({ state }) => state === "ready",
  );
  if (!hasOther) return LAST_WITHDRAWAL_MS;
  return spec.route ? ROUTED_WITHDRAWAL_MS : WITHDRAWAL_MS;
}

/** How an instance that has not ended fails its trial, as it is about to leave its state. */
export function faultOf(job: AppJob, instance: Instance): string {
  const within = formatDuration(policyOf(componentOf(job, instance).spec).readyWithinMs);
  if (instance.state === "unplaced") return `found no room within ${within}`;
  return instance.state === "ready" ? "failed its ready check" : `was not ready within ${within}`;
}
