import type { VNode } from "preact";
import type { JobPage, JobState } from "../../src/protocol/views.ts";
import { linkTo, useAddress, withQuery } from "../lib/address.ts";
import { useCluster } from "../lib/cluster.ts";
import { number } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { Choice, Empty, Loaded, PageHead } from "../parts/basics.tsx";
import { Filter, Select } from "../parts/filter.tsx";
import { JobTable, NoJobsYet, useJobCounts } from "../parts/job-table.tsx";
import { Pager } from "../parts/table.tsx";

const STATES: readonly JobState[] = ["running", "pending", "succeeded", "failed", "cancelled"];
/** A search may read every job, so it is repeated less often. */
const SEARCH_EVERY_MS = 3000;

export function JobsView(): VNode {
  const { q: text, user, role, state, kind, cursor } = useAddress().params;
  const roles = useCluster().roles.map(({ name }) => name);
  const applications = kind === "Applications" ? "true" : undefined;
  const query = { text, user, role, state, applications, cursor };
  const isSearch = Boolean(text || user || role || applications);
  const path = withQuery("dashboard/jobs", query);
  const live = useLive<JobPage>(path, isSearch ? SEARCH_EVERY_MS : undefined);
  const counts = useJobCounts();
  const options = STATES.map((known) => {
    const label = (
      <>
        {known} {counts && !isSearch && <span class="count">{number(counts[known])}</span>}
      </>
    );
    return [known, label] as const;
  });
  return (
    <>
      <PageHead title="Jobs">
        <Filter param="q" label="Name or id" />
        <Filter param="user" label="User" />
        <Select param="role" label="Role" none="All roles" options={roles} />
        <Select param="kind" label="Kind" none="All kinds" options={["Applications"]} />
      </PageHead>
      <section class="panel">
        <Choice
          label="State"
          look="tabs"
          param="state"
          value={state ?? ""}
          options={[["", "all"], ...options]}
          resets={{ cursor: null }}
        />
        <Loaded live={live}>
          {({ jobs, cursor: next }) => (
            <>
              {jobs.length > 0 && <JobTable jobs={jobs} />}
              {jobs.length === 0 && path === "dashboard/jobs" && <NoJobsYet />}
              {jobs.length === 0 && path !== "dashboard/jobs" && (
                <Empty
                  title={next === null ? "No job matches." : "None of the newer jobs matches."}
                >
                  <a href={linkTo("jobs")}>Clear the filter</a>
                </Empty>
              )}
              <Pager cursor={cursor} next={next} words={["Newest", "Older"]} />
            </>
          )}
        </Loaded>
      </section>
    </>
  );
}
