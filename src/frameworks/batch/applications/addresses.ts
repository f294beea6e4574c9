/** Where callers are sent: to the instances that are ready now. */
import type { Driver } from "../../../actors/framework/driver.ts";
import { append } from "../../../protocol/collections.ts";
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import type { Addresses } from "../../../protocol/slot.ts";
import {
  endpointsOf,
  type Instance,
  type KeptSlot,
  servingInstances,
  withSuccessor,
} from "../state/application.ts";
import type { AppComponent } from "../state/component.ts";
import { type AppJob, attemptId, sibling } from "../state/job.ts";

/** `driver` is that of the applications' link. */
interface Sight {
  readonly driver: Driver;
  readonly job: AppJob;
}

export function isUnreachable({ driver, job }: Sight, { attempt }: Instance): boolean {
  return attempt !== null && driver.attempts.get(attemptId(job, attempt))?.state === "unreachable";
}

/**
 * In the order of their indices. One on a silent agent may be dead, and is left out, unless all are:
 * then it is more likely the master that cannot hear.
 */
export function readyInstances(sight: Sight, { replicas }: AppComponent): Instance[] {
  const all = withSuccessor(servingInstances(replicas), replicas);
  const ready = all.filter(({ state }) => state === "ready");
  const heard = ready.filter((instance) => !isUnreachable(sight, instance));
  return heard.length > 0 ? heard : ready;
}

/** Of the instances that it calls. */
export function addressesFor(sight: Sight, { calls = [] }: ComponentSpec): Addresses {
  const listsOf = (component: AppComponent): Record<string, string[]> => {
    const names = Object.keys(component.spec.ports ?? {});
    const lists = new Map<string, string[]>(names.map((name) => [name, []]));
    for (const { slot } of readyInstances(sight, component)) {
      for (const [name, endpoint] of Object.entries(endpointsOf(slot as KeptSlot)))
        append(lists, name, endpoint);
    }
    return Object.fromEntries(lists);
  };
  return Object.fromEntries(calls.map((name) => [name, listsOf(sibling(sight.job, name))]));
}
