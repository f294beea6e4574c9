import type { Results } from "../../../protocol/requests.ts";
import type { JobTable } from "../state/table.ts";

/** What would be left behind if the role were removed. */
export function countInRole(
  { jobs, schedules, secrets }: JobTable,
  role: string,
): Results["countInRole"] {
  const count = <One>(all: Iterable<One>, isIn: (one: One) => boolean): number =>
    [...all].filter(isIn).length;
  return {
    jobs: count(jobs.values(), (job) => job.role === role),
    schedules: count(schedules.all.values(), ({ spec }) => spec.role === role),
    secrets: count(
      secrets.all.values(),
      ({ owner }) => owner.kind === "role" && owner.name === role,
    ),
  };
}
