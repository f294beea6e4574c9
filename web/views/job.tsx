import type { VNode } from "preact";
import { hasEnded, type Why } from "../../src/api/wire.ts";
import { totalTasks } from "../../src/cli/display/words.ts";
import type { Component, Job } from "../../src/protocol/views.ts";
import { linkTo, linkWith, useAddress } from "../lib/address.ts";
import { useCluster, useOwns } from "../lib/cluster.ts";
import { amounts, clock, counted, duration, number, ranFor, sentence } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { Action } from "../parts/action.tsx";
import { Application } from "../parts/application.tsx";
import {
  Choice,
  Empty,
  Facts,
  Loaded,
  Panel,
  RoleLink,
  State,
  useTitle,
} from "../parts/basics.tsx";
import { Progress } from "../parts/job-table.tsx";
import { Logs } from "../parts/logs.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { Tasks } from "../parts/tasks.tsx";
import { JobTimeline } from "./timeline.tsx";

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
            <Actions job={job} />
          </div>
          <Summary job={job} />
          {!hasEnded(job.state) && (job.type || job.counts.pending + job.counts.suspended > 0) && (
            <Reasons job={job} />
          )}
          <Details job={job} />
        </>
      )}
    </Loaded>
  );
}

function Actions({ job }: { job: Job }): VNode | null {
  const { id, type, state, counts } = job;
  const failed = counts.failed + counts.lost;
  if (!useOwns(job)) return null;
  return (
    <div class="tools">
      {!type && failed > 0 && state !== "cancelled" && (
        <Action label="Retry" question={`Retry job ${id}?`} path={`jobs/${id}/retry`}>
          This runs its {counted(failed, "failed task")} again, and then what was cancelled for
          their sake.
        </Action>
      )}
      {!hasEnded(state) && (
        <Action
          label="Cancel job"
          question={`Cancel job ${id}?`}
          path={`jobs/${id}/cancel`}
          isDestructive
        >
          Its running tasks are stopped, and those that wait never start.
        </Action>
      )}
    </div>
  );
}

function Summary({ job }: { job: Job }): VNode {
  const { now } = useCluster();
  const { submittedAt, startedAt, endedAt } = job;
  const counts = Object.entries(job.counts).filter(([, count]) => count > 0);
  return (
    <section class="panel" aria-label="Summary">
      <Facts
        facts={[
          ["State", <State key="state" state={job.state} />],
          ["Reason", job.reason !== job.state && job.reason],
          ["User", job.user],
          ["Role", <RoleLink key="role" role={job.role} />],
          ["Type", job.type],
          ["Priority", job.priority],
          ["Submitted", clock(submittedAt)],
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
                href={linkWith({ tab: "tasks", state, cursor: null })}
              >
                <b>{number(count)}</b> {state}
              </a>
            ))}
          </p>
        </div>
      )}
      <Table rows={job.components} columns={componentColumns(job)} keyOf={({ name }) => name} />
    </section>
  );
}

/** As it would be typed. */
function commandLine({ command }: Component): string {
  const quoted = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;
  return command.map((word) => (/^[\w@%+=:,./…-]+$/.test(word) ? word : quoted(word))).join(" ");
}

function componentColumns({ components }: Job): Column<Component>[] {
  const named: Column<Component> = { title: "Component", cell: ({ name }) => name };
  return [
    ...(components.length > 1 ? [named] : []),
    { title: "Tasks", cell: ({ tasks, gang }) => `${gang ? "gang of " : ""}${number(tasks)}` },
    { title: "Each", cell: ({ resources }) => amounts(resources) },
    {
      title: "Time limit",
      look: "wide",
      cell: ({ timeLimitMs }) => (timeLimitMs ? duration(timeLimitMs) : "–"),
    },
    {
      title: "Command",
      look: "grow",
      cell: (it) => (it.command.length > 0 ? <code class="command">{commandLine(it)}</code> : "–"),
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
      </ul>
    </Panel>
  );
}

function withJobLinks(message: string): (string | VNode)[] {
  return message.split(/\bjob (\d+)\b/).map((part, at) =>
    at % 2 === 0 ? (
      part
    ) : (
      <a key={part} href={linkTo(`jobs/${part}`)}>
        job {part}
      </a>
    ),
  );
}

function Details({ job }: { job: Job }): VNode {
  const owns = useOwns(job);
  const tabs = [...(job.type ? ["graph"] : []), "logs", "tasks", "timeline"];
  const { params } = useAddress();
  const tab =
    tabs.find((known) => known === params.tab) ?? (job.type ? "graph" : owns ? "logs" : "tasks");
  return (
    <section class="panel" aria-label="Details">
      <Choice
        label="Details"
        look="tabs"
        param="tab"
        value={tab}
        options={tabs.map((t) => [t, t])}
      />
      {tab === "graph" && <Application job={job} />}
      {tab === "logs" && owns && <Logs job={job} />}
      {tab === "logs" && !owns && (
        <Empty title={`Only ${job.user} and admins may read the output.`} />
      )}
      {tab === "tasks" && <Tasks job={job} />}
      {tab === "timeline" && <JobTimeline job={job} />}
    </section>
  );
}
