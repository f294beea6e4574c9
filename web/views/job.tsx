import type { VNode } from "preact";
import { hasEnded, updateCommand, type Why } from "../../src/api/wire.ts";
import { commandLine, remark, totalTasks } from "../../src/cli/display/words.ts";
import type { Component, Job } from "../../src/protocol/views.ts";
import { linkTo, linkWith, useAddress } from "../lib/address.ts";
import { useCluster, useRights } from "../lib/cluster.ts";
import { amounts, clock, duration, number, ranFor, sentence } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { Application } from "../parts/application.tsx";
import {
  Choice,
  Empty,
  Facts,
  Loaded,
  Panel,
  RoleLink,
  useTitle,
  withCode,
} from "../parts/basics.tsx";
import { Failures } from "../parts/failures.tsx";
import { Files } from "../parts/files.tsx";
import { JobActions } from "../parts/job-actions.tsx";
import { JobState, Progress } from "../parts/job-table.tsx";
import { Logs } from "../parts/logs.tsx";
import { RolloutPanel } from "../parts/rollout.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { LiveUseOfJob } from "../parts/task-use.tsx";
import { Tasks } from "../parts/tasks.tsx";
import { JobTimeline } from "./timeline.tsx";

const MAX_IN_THE_WAY = 20;
const WHY_EVERY_MS = 2000;

export function JobView({ id }: { id: string }): VNode {
  const live = useLive<Job>(`jobs/${id}`);
  useTitle(live.data ? `${id} ${live.data.name}` : `Job ${id}`);
  return (
    <Loaded live={live}>
      {(job) => (
        <>
          <div class="page-head">
            <h1>
              <a class="note" href={linkTo("jobs")}>
                Job {id}
              </a>{" "}
              <bdi>{job.name}</bdi>
            </h1>
            <JobActions job={job} />
          </div>
          {job.counts.failed + job.counts.lost > 0 && <Failures job={job} />}
          <Summary job={job} />
          {job.rollout && <RolloutPanel job={job} rollout={job.rollout} />}
          {!hasEnded(job.state) && (job.type || job.counts.pending + job.counts.suspended > 0) && (
            <Reasons job={job} />
          )}
          <Details job={job} />
        </>
      )}
    </Loaded>
  );
}

function Summary({ job }: { job: Job }): VNode {
  const { now } = useCluster();
  const { seesAll } = useRights(job);
  const { submittedAt, startedAt, endedAt } = job;
  const counts = Object.entries(job.counts).filter(([, count]) => count > 0);
  return (
    <section class="panel" aria-label="Summary">
      <Facts
        facts={[
          ["State", <JobState key="state" job={job} />],
          ["Reason", remark(job) && withJobLinks(remark(job).slice(" (".length, -1))],
          ["User", job.user],
          ["Role", <RoleLink key="role" role={job.role} />],
          ["Type", job.type],
          ["Version", job.version],
          ["On borrowed CPUs", job.borrowing && borrowed(job.borrowing)],
          ["Priority", job.priority],
          ["Submitted", clock(submittedAt)],
          ["Begins", job.beginAt && clock(job.beginAt)],
          ["Waited", ranFor({ startedAt: submittedAt, endedAt: startedAt ?? endedAt }, now)],
          ["Ran for", startedAt && ranFor(job, now)],
          ["Ended", endedAt && clock(endedAt)],
        ]}
      />
      {totalTasks(job) > 1 && (
        <div class="padded">
          <Progress job={job} />
          <p class="legend">
            {counts.map(([state, count]) => (
              <a
                key={state}
                class="state"
                data-state={state}
                href={linkWith({ tab: "tasks", state, cursor: null, task: null })}
              >
                <b>{number(count)}</b> {state}
              </a>
            ))}
          </p>
        </div>
      )}
      <Table
        rows={job.components}
        columns={componentColumns(job, seesAll)}
        keyOf={({ name }) => name}
      />
    </section>
  );
}

function borrowed({ running, frozen, outgrown }: NonNullable<Job["borrowing"]>): string {
  const parts = [
    running && `${number(running)} running`,
    frozen && `${number(frozen)} frozen for other work`,
    outgrown && `${number(outgrown)} frozen for lack of memory`,
  ];
  return parts.filter(Boolean).join(", ");
}

function componentColumns({ components, user }: Job, seesAll: boolean): Column<Component>[] {
  const named: Column<Component> = { title: "Component", look: "lead", cell: ({ name }) => name };
  const most: Column<Component> = {
    title: "Used at most",
    cell: ({ used }) => amounts({ cpus: used?.cpus ?? 0, mem: used?.mem ?? 0 }),
  };
  return [
    ...(components.length > 1 ? [named] : []),
    { title: "Tasks", cell: ({ tasks, gang }) => `${gang ? "gang of " : ""}${number(tasks)}` },
    { title: "Each", cell: ({ resources }) => amounts(resources) },
    ...(components.some(({ used }) => used) ? [most] : []),
    { title: "Time limit", cell: ({ timeLimitMs }) => (timeLimitMs ? duration(timeLimitMs) : "–") },
    {
      title: "Command",
      look: "grow bare",
      cell: ({ command }) =>
        command.length > 0 ? (
          <code class="command">{commandLine(command)}</code>
        ) : (
          <span class="note">
            {seesAll ? "A script" : `Only ${user} and admins see the command.`}
          </span>
        ),
    },
  ];
}

function Reasons({ job }: { job: Job }): VNode | null {
  const { data, error } = useLive<Why>(`jobs/${job.id}/why`, WHY_EVERY_MS);
  if (!data?.reasons.length && !error) return null;
  const start = data?.expectedStartAt && `expected to start at ${clock(data.expectedStartAt)}`;
  return (
    <Panel title="Why it waits" note={data?.impossible ? "it cannot run on this cluster" : start}>
      {error && <p class="outdated">{sentence(error.message)}</p>}
      <ul class="reasons">
        {data?.reasons.map(({ code, message }) => (
          <li key={`${code} ${message}`}>
            <span class="tag">{code}</span>
            <span>{withJobLinks(message)}</span>
          </li>
        ))}
        {data?.inTheWay?.length ? <InTheWay jobs={data.inTheWay} /> : null}
        {data?.advice?.map(({ message, change }) => {
          const command = job.components.length === 1 && updateCommand(job.id, change);
          return (
            <li key={message}>
              <span class="tag">advice</span>
              <span>
                {message}
                {command && (
                  <>
                    : <code>{command}</code>
                  </>
                )}
              </span>
            </li>
          );
        })}
      </ul>
    </Panel>
  );
}

function InTheWay({ jobs }: { jobs: readonly string[] }): VNode {
  const more = jobs.length - MAX_IN_THE_WAY;
  const names = jobs.slice(0, MAX_IN_THE_WAY).map((id) => `job ${id}`);
  return (
    <li>
      <span class="tag">in its way</span>
      <span>{withJobLinks(names.join(", ") + (more > 0 ? `, and ${more} more` : ""))}</span>
    </li>
  );
}

function withJobLinks(message: string): (string | VNode)[] {
  const link = (id: string): VNode => (
    <a key={id} href={linkTo(`jobs/${id}`)}>
      job {id}
    </a>
  );
  return withCode(message).flatMap<string | VNode>((text) =>
    typeof text === "string"
      ? text.split(/\bjob (\d+)\b/).map((part, at) => (at % 2 ? link(part) : part))
      : text,
  );
}

function Details({ job }: { job: Job }): VNode {
  const { readsOutput, seesAll } = useRights(job);
  const tabs = [
    ...(job.type ? ["graph"] : []),
    ...["logs", "tasks", "use", "timeline"],
    ...(seesAll ? ["files"] : []),
  ];
  const { params } = useAddress();
  const first = job.type ? "graph" : readsOutput ? "logs" : "tasks";
  const tab = tabs.find((known) => known === params.tab) ?? first;
  return (
    <section class="panel" aria-label="Details">
      <Choice
        label="Details"
        look="tabs"
        param="tab"
        value={tab}
        options={tabs.map((t) => [t, t])}
        resets={{ cursor: null }}
      />
      {tab === "graph" && <Application job={job} />}
      {tab === "logs" && readsOutput && <Logs job={job} />}
      {tab === "logs" && !readsOutput && (
        <Empty title={`Only ${job.user} and admins may read the output.`} />
      )}
      {tab === "tasks" && <Tasks job={job} />}
      {tab === "use" && <LiveUseOfJob job={job} />}
      {tab === "timeline" && <JobTimeline job={job} />}
      {tab === "files" && <Files job={job} />}
    </section>
  );
}
