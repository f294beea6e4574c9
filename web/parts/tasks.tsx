import type { VNode } from "preact";
import type { Job, Task, TaskPage } from "../../src/protocol/views.ts";
import { linkTo, useAddress, withQuery } from "../lib/address.ts";
import { causeOf } from "../lib/causes.ts";
import { useCluster, useRights } from "../lib/cluster.ts";
import { duration, memory, number, ranFor } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { AgentLink, Empty, Loaded, State } from "./basics.tsx";
import { Select } from "./filter.tsx";
import { type Column, Pager, Table } from "./table.tsx";
import { TaskPicker, useTaskChoice } from "./task-picker.tsx";

const TASKS_PER_PAGE = 50;

type TaskId = Pick<Task, "component" | "index">;

export function taskName(job: Job, { component, index }: TaskId): string {
  return job.components.length > 1 ? `${component}.${index}` : String(index);
}

export function linkToLogs(job: Job, { component, index }: TaskId): string {
  const which = { task: index, component: job.components.length > 1 ? component : null };
  return linkTo(`jobs/${job.id}`, { tab: "logs", ...which });
}

/** It leads to the task's output, for those who may read that. */
export function TaskLink({ job, task }: { job: Job; task: TaskId }): VNode {
  const name = taskName(job, task);
  return useRights(job).readsOutput ? (
    <a href={linkToLogs(job, task)}>{name}</a>
  ) : (
    <span>{name}</span>
  );
}

function remarkOn(task: Task): string {
  const ports = Object.entries(task.addresses).map((pair) => pair.join(" "));
  return [task.entry, causeOf(task), ...ports].filter(Boolean).join(" · ") || "–";
}

function columnsOf(job: Job, now: string): Column<Task>[] {
  const figure = (
    title: string,
    read: (task: Task) => number | null | undefined,
    format: (value: number) => string,
  ): Column<Task> => {
    const cell = (task: Task): string => {
      const value = read(task) ?? null;
      return value === null ? "–" : format(value);
    };
    return { title, look: "number", cell };
  };
  const seconds = (value: number): string => duration(value * 1000);
  const gpuColumns = [
    figure("GPU time", ({ gpuSeconds }) => gpuSeconds, seconds),
    figure("Peak GPU memory", ({ peakGpuMem }) => peakGpuMem, memory),
  ];
  return [
    { title: "Task", look: "lead", cell: (task) => <TaskLink job={job} task={task} /> },
    { title: "State", look: "bare", cell: ({ state }) => <State state={state} /> },
    { title: "Agent", cell: ({ agent }) => (agent === null ? "–" : <AgentLink agent={agent} />) },
    { title: "Notes", look: "grow bare", cell: remarkOn },
    figure("Attempts", ({ attempts }) => attempts, number),
    figure("Preempted", ({ preemptions }) => preemptions || null, number),
    { title: "Ran for", look: "number", cell: (task) => ranFor(task, now) },
    figure("CPU time", ({ cpuSeconds }) => cpuSeconds, seconds),
    figure("Peak memory", ({ peakMem }) => peakMem, memory),
    ...(job.components.some(({ resources }) => resources.gpus) ? gpuColumns : []),
  ];
}

export function Tasks({ job }: { job: Job }): VNode {
  const { state, cursor } = useAddress().params;
  const { problem, component, task: index } = useTaskChoice();
  const query = { state, component, index, cursor, limit: TASKS_PER_PAGE };
  const live = useLive<TaskPage>(withQuery(`jobs/${job.id}/tasks`, query));
  const columns = columnsOf(job, useCluster().now);
  return (
    <>
      <div class="toolbar">
        <Select param="state" label="State" none="All states" options={Object.keys(job.counts)} />
        <TaskPicker job={job} />
      </div>
      {problem ? (
        <Empty title={problem} />
      ) : (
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
      )}
    </>
  );
}
