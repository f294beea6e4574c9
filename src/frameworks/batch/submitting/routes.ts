/** Who may have a host name: one user at a time, in any number of their jobs. */
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import { type Answer, refusal } from "../../../protocol/requests.ts";
import { specsInUse } from "../state/instances.ts";
import type { JobTable } from "../state/table.ts";

export function whyNoRoutes(
  { applications }: JobTable,
  user: string,
  components: readonly ComponentSpec[],
): Answer<never> | undefined {
  const hosts = new Set(components.flatMap(({ route }) => route?.host ?? []));
  if (hosts.size === 0) return undefined;
  for (const job of applications.values()) {
    if (job.user === user) continue;
    const taken = specsInUse(job).find(({ route }) => route && hosts.has(route.host))?.route;
    if (taken === undefined) continue;
    return refusal("conflict", `route: job ${job.id}, of ${job.user}, has the host ${taken.host}`);
  }
  return undefined;
}
