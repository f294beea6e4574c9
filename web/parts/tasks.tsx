import type { VNode } from "preact";
import type { Job, Task, TaskPage } from "../../src/protocol/views.ts";
import { linkTo, useAddress, withQuery } from "../lib/address.ts";
import { useCluster, useOwns } from "../lib/cluster.ts";
import { duration, memory, number, ranFor } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { AgentLink, Empty, Loaded, State } from "./basics.tsx";
import { Select } from "./filter.tsx";
import { type Column, Pager, Table } from "./table.tsx";

const TASKS_PER_PAGE = 50;

type TaskId = Pick<Task, "component" | "index">;

export function taskName(job: Job, { component, index }: TaskId): string {
  return job.components.length > 1 ? `${component}.${index}` : String(index);
}

export function linkToLogs(job: Job, { component, index }: TaskId): string {
  const which = { task: index, component: job.components.length > 1 ? component : null };
  return linkTo(`jobs/${job.id}`, { tab: "logs", ...which });
}

function remarkOn({ entry, message, reason, exitCode, addresses }: Task): string {
  const outcome = message ?? (reason === "exit" ? exitCode && `exit code ${exitCode}` : reason);
  const ports = Object.entries(addresses).map((pair) => pair.join(" "));
  return [entry, outcome, ...ports].filter(Boolean).join(" · ");
}

export function Tasks({ job }: { job: Job }): VNode {
  const { state, cursor } = useAddress().params;
  const query = { state, cursor, limit: TASKS_PER_PAGE };
  const live = useLive<TaskPage>(withQuery(`jobs/${job.id}/tasks`, query));
  const { now } = useCluster();
  const owns = useOwns(job);
  const columns: Column<Task>[] = [
    {
      title: "Task",
      cell: (task) =>
        owns ? <a href={linkToLogs(job, task)}>{taskName(job, task)}</a> : taskName(job, task),
    },
    { title: "State", cell: ({ state }) => <State state={state} /> },
    { title: "Agent", cell: ({ agent }) => <AgentLink agent={agent} /> },
    {
      title: "Notes",
      look: "grow",
      cell: (it) => <span title={remarkOn(it)}>{remarkOn(it)}</span>,
    },
    { title: "Attempts", look: "number wide", cell: ({ attempts }) => number(attempts) },
    { title: "Preempted", look: "number wide", cell: ({ preemptions }) => preemptions || "–" },
    { title: "Ran for", look: "number", cell: (task) => ranFor(task, now) },
    {
      title: "CPU time",
      look: "number wide",
      cell: ({ cpuSeconds }) => (cpuSeconds === null ? "–" : duration(cpuSeconds * 1000)),
    },
    {
      title: "Peak memory",
      look: "number wide",
      cell: ({ peakMem }) => (peakMem === null ? "–" : memory(peakMem)),
    },
  ];
  return (
    <>
      <div class="toolbar">
        <Select param="state" label="State" none="All states" options={Object.keys(job.counts)} />
      </div>
      <Loaded live={live}>
        {({ tasks, cursor: next }) => (
          <>
            {tasks.length > 0 ? (
              <Table rows={tasks} columns={columns} keyOf={(task) => taskName(job, task)} />
            ) : (
              <Empty title={next === null ? "No task matches." : "No task matches so far."} />
            )}
            <Pager cursor={cursor} next={next} words={["First", "Next"]} />
          </>
        )}
      </Loaded>
    </>
  );
}
