/** Where a proxy is to send the requests for each host name. */
import { ensure } from "../../../protocol/collections.ts";
import type { Route, Routed } from "../../../protocol/routes.ts";
import { readyInstances } from "../applications/addresses.ts";
import type { Scheduler } from "../scheduler.ts";
import { endpointsOf, type Instance, type KeptSlot } from "../state/application.ts";
import { specOfInstance } from "../state/instances.ts";
import type { AppJob } from "../state/job.ts";

export function listRoutes({ table, supervisor: { driver } }: Scheduler): Routed[] {
  const hosts = new Map<string, { user: string; endpoints: string[] }>();
  for (const job of table.applications.values()) {
    for (const component of job.components) {
      const { route } = component.spec;
      if (route === undefined) continue;
      const ready = job.reason === null ? readyInstances({ driver, job }, component) : [];
      if (component.replicas.isRemoved && ready.length === 0) continue;
      const { user, endpoints } = ensure(hosts, route.host, () => ({
        user: job.user,
        endpoints: [],
      }));
      // A job that its dependency's retry brings back is not admitted again. It comes last here.
      if (user === job.user) endpoints.push(...ready.flatMap((one) => endpointOf(job, one, route)));
    }
  }
  return Array.from(hosts, ([host, { endpoints }]) => ({ host, endpoints }));
}

/** An update may have renamed the port, and not have reached this instance yet. */
function endpointOf(job: AppJob, instance: Instance, route: Route): string[] {
  const endpoints = new Map(Object.entries(endpointsOf(instance.slot as KeptSlot)));
  const former = specOfInstance(job, instance).route ?? route;
  const endpoint = endpoints.get(route.port) ?? endpoints.get(former.port);
  return endpoint === undefined ? [] : [endpoint];
}
