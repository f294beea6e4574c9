/** Keeps tasks off the agents where they have failed, and looks at a job again when a wait ends. */
import type { Driver } from "../../../actors/framework/driver.ts";
import { advanceTimer, nextAtMs } from "../../../actors/timers.ts";
import type { Turn } from "../../../actors/turn.ts";
import type { Offer } from "../../../protocol/demand.ts";
import type { Scheduler } from "../scheduler.ts";
import { isOver } from "../state/component.ts";
import { demandId, type Job } from "../state/job.ts";
import { pardonAtMs, stopAllWaiting, wake } from "../state/setbacks.ts";

/** Before the job's demands are brought up to date. */
export function wakeSetbacks({ nowMs }: Turn, scheduler: Scheduler, job: Job): void {
  if (scheduler.setbacks.size === 0) return;
  for (const [at, component] of job.components.entries()) {
    const setbacks = scheduler.setbacks.get(demandId(job, at));
    if (setbacks === undefined) continue;
    if (isOver(component)) {
      scheduler.setbacks.delete(demandId(job, at));
      continue;
    }
    if (component.counts.pending === 0 && !component.spec.gang) stopAllWaiting(setbacks);
    wake(setbacks, component, nowMs);
    const waits = [nextAtMs(setbacks.paused), nextAtMs(setbacks.choosy)];
    advanceTimer(scheduler.retryTimers, job.id, Math.min(pardonAtMs(setbacks, nowMs), ...waits));
  }
}

/** False for an offer of an agent to avoid that was made before the master knew. */
export function isAcceptable(driver: Driver, avoided: readonly string[], offer: Offer): boolean {
  // An older master cannot be told what to avoid, so what it offers is all that there is.
  const isOld = driver.dialer.channel?.otherRelease?.capabilities.includes("health") === false;
  return !avoided.includes(offer.agent) || offer.isLastResort === true || isOld;
}
