import type { VNode } from "preact";
import { endedTasks, tally, totalTasks } from "../../src/cli/display/words.ts";
import type { Job, JobStatistics } from "../../src/protocol/views.ts";
import { linkTo } from "../lib/address.ts";
import { useCluster } from "../lib/cluster.ts";
import { clock, number, ranFor } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { Empty, RoleLink, State } from "./basics.tsx";
import { type Column, Table } from "./table.tsx";

/** From left to right in a bar. What is pending is the bar's empty part. */
const FILLING = ["succeeded", "failed", "lost", "cancelled", "running", "suspended"] as const;

export function useJobCounts(): JobStatistics["jobs"] | undefined {
  return useLive<JobStatistics["jobs"]>("dashboard/job-counts").data;
}

export function Progress({ job }: { job: Job }): VNode {
  const total = totalTasks(job);
  return (
    <span class="bar" role="img" aria-label={tally(job)} title={tally(job)}>
      {FILLING.filter((state) => job.counts[state] > 0).map((state) => (
        <span
          key={state}
          data-state={state}
          style={{ width: `${(job.counts[state] / total) * 100}%` }}
        />
      ))}
    </span>
  );
}

export function JobTable({ jobs, isBrief }: { jobs: Job[]; isBrief?: boolean }): VNode {
  const { now } = useCluster();
  const details: Column<Job>[] = [
    {
      title: "User",
      cell: ({ user }) => <a href={linkTo("jobs", { user: `"${user}"` })}>{user}</a>,
    },
    { title: "Submitted", look: "number", cell: ({ submittedAt }) => clock(submittedAt) },
  ];
  const columns: Column<Job>[] = [
    { title: "Job", look: "number note bare", cell: ({ id }) => id },
    { title: "Name", look: "lead grow", cell: (job) => <JobName job={job} /> },
    { title: "State", look: "bare", cell: (job) => <JobState job={job} /> },
    {
      title: "Tasks",
      look: "bare",
      cell: (job) => (
        <span class="progress">
          <Progress job={job} />
          <span class="note">
            {number(job.type && !job.endedAt ? job.counts.running : endedTasks(job))}/
            {number(totalTasks(job))}
          </span>
        </span>
      ),
    },
    { title: "Role", cell: ({ role }) => <RoleLink role={role} /> },
    ...(isBrief ? [] : details),
    { title: "Ran for", look: "number", cell: (job) => ranFor(job, now) },
  ];
  return <Table rows={jobs} columns={columns} keyOf={({ id }) => id} />;
}

export function JobState({ job }: { job: Job }): VNode {
  return (
    <span class="buttons">
      <State state={job.state} />
      {job.onHold && <span class="tag">on hold</span>}
    </span>
  );
}

function JobName({ job: { id, name, type, components } }: { job: Job }): VNode {
  const kind = type ? "application" : components.some(({ gang }) => gang) && "gang";
  return (
    <a class="name" href={linkTo(`jobs/${id}`)}>
      <bdi>{name}</bdi>
      {kind && <span class="tag">{kind}</span>}
    </a>
  );
}

export function NoJobsYet(): VNode {
  return (
    <Empty title="No jobs yet.">
      Try <code>allot run -- echo hello</code>, and it shows here.
    </Empty>
  );
}
