/** What components name besides resources. It is checked whenever they are put in force. */
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import type { Answer } from "../../../protocol/requests.ts";
import type { Job } from "../state/job.ts";
import type { JobTable } from "../state/table.ts";
import { whyNoRoutes } from "./routes.ts";
import { whyNoSecrets } from "./secrets.ts";
import { whyNoVolumes } from "./volumes.ts";

/** `replaced` is the job of which these are to be the components. */
export function whyLacking(
  table: JobTable,
  owner: Pick<Job, "user" | "role">,
  components: readonly ComponentSpec[],
  replaced?: Job,
): Answer<never> | undefined {
  return (
    whyNoSecrets(table.secrets, owner, components) ??
    whyNoVolumes(table, owner.user, components, replaced) ??
    whyNoRoutes(table, owner.user, components)
  );
}
