/** What one running task uses, beside what it asked for. No service keeps these readings. */
import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { TaskUse } from "../../src/gateway/dashboard/wire.ts";
import { ensure, keepNewest } from "../../src/protocol/collections.ts";
import type { LiveUse } from "../../src/protocol/live-use.ts";
import type { Job } from "../../src/protocol/views.ts";
import { linkWith, withQuery } from "../lib/address.ts";
import { clock, number, quantity } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { AgentLink, Empty, Key, Loaded } from "./basics.tsx";
import { Plot } from "./plot.tsx";
import { TaskPicker, useTaskChoice } from "./task-picker.tsx";
import { taskName } from "./tasks.tsx";

const EVERY_MS = 2000;
const MAX_READINGS = 900;
const MIN_SECONDS = 30;
const MAX_REMEMBERED_TASKS = 20;
/** Readings that are further apart have a gap between them. */
const MAX_GAP_MS = 15_000;

interface Reading {
  readonly seconds: number;
  /** Missing in a gap. */
  readonly use?: LiveUse;
  readonly cpus?: number | undefined;
}

/** By attempt, so that a plot is still there after a look at another tab. */
const readingsOf = new Map<string, Reading[]>();

function record(use: LiveUse): Reading[] {
  const readings = ensure(readingsOf, use.task, () => []);
  keepNewest(readingsOf, MAX_REMEMBERED_TASKS);
  const { use: last = use, seconds = Date.now() / 1000 } = readings.at(-1) ?? {};
  const elapsedMs = use.atMs - last.atMs;
  if (elapsedMs > MAX_GAP_MS) readings.push({ seconds: seconds + EVERY_MS / 1000 });
  const rate = Math.max(0, (use.cpuMs ?? NaN) - (last.cpuMs ?? NaN)) / elapsedMs;
  const cpus = Number.isFinite(rate) ? rate : undefined;
  readings.push({ seconds: seconds + elapsedMs / 1000, use, cpus });
  readings.splice(0, readings.length - MAX_READINGS);
  // So that the first few are not spread over the whole width.
  const fromSeconds = seconds + elapsedMs / 1000 - MIN_SECONDS;
  const isShort = (readings[0]?.seconds ?? 0) > fromSeconds;
  return [...(isShort ? [{ seconds: fromSeconds }] : []), ...readings];
}

export function LiveUseOfJob({ job }: { job: Job }): VNode {
  const { problem, ...choice } = useTaskChoice();
  const path = withQuery("dashboard/task-use", { job: job.id, ...choice });
  return (
    <>
      <div class="toolbar">
        <TaskPicker job={job} />
      </div>
      {problem ? <Empty title={problem} /> : <Measured key={path} job={job} path={path} />}
    </>
  );
}

function Measured({ job, path }: { job: Job; path: string }): VNode {
  const live = useLive<TaskUse>(path, EVERY_MS);
  return (
    <Loaded live={live}>
      {({ task, use }) => {
        if (task && use) return <Plots job={job} task={task} use={use} />;
        if (task) return <Empty title={`Agent ${task.agent} does not say what the task uses.`} />;
        return (
          <Empty
            title={job.counts.running > 0 ? "No such task is running." : "No task is running."}
          >
            What a task used in all is under <a href={linkWith({ tab: "tasks" })}>Tasks</a>.
          </Empty>
        );
      }}
    </Loaded>
  );
}

interface Measure {
  readonly title: string;
  readonly tone: string;
  readonly asked: number | undefined;
  readonly isMemory?: boolean;
  read(reading: Reading): number | undefined;
}

function Plots(props: { job: Job; task: NonNullable<TaskUse["task"]>; use: LiveUse }): VNode {
  const { job, task, use } = props;
  const readings = useMemo(() => record(use), [use]);
  const { cpus, mem, gpus } = task.resources;
  const all: Measure[] = [
    { title: "CPUs", tone: "series-0", asked: cpus, read: ({ cpus }) => cpus },
    {
      ...{ title: "Memory", tone: "series-1", asked: mem, isMemory: true },
      read: ({ use }) => use && use.memBytes / 2 ** 20,
    },
    { title: "GPUs", tone: "series-2", asked: gpus, read: ({ use }) => use?.gpu?.busy },
    {
      ...{ title: "GPU memory", tone: "series-3", asked: use.gpu?.heldMiB, isMemory: true },
      read: ({ use }) => use?.gpu?.memMiB,
    },
  ];
  const running = job.counts.running + job.counts.suspended;
  return (
    <>
      <p class="remark">
        Task {taskName(job, task)}
        {running > 1 && `, one of ${number(running)} that have started,`} is {task.state} on{" "}
        <AgentLink agent={task.agent} />. It is measured while this tab is open, and the last{" "}
        {(MAX_READINGS * EVERY_MS) / 60_000} minutes of that are shown.
      </p>
      <div class="padded plots">
        {all.slice(0, gpus ? 4 : 2).map((measure) => (
          <UsePlot key={measure.title} measure={measure} readings={readings} />
        ))}
      </div>
    </>
  );
}

function UsePlot({ measure, readings }: { measure: Measure; readings: Reading[] }): VNode {
  const { title, tone, asked, isMemory = false, read } = measure;
  const [pointed, setPointed] = useState<number | null>(null);
  const times = useMemo(() => readings.map(({ seconds }) => seconds), [readings]);
  // A step is drawn from its time on, and a reading tells of the time before it.
  const values = readings.map((reading, at) => {
    const next = readings[at + 1] ?? reading;
    return (reading.use && read(next.use ? next : reading)) ?? null;
  });
  const at = Math.min(pointed ?? Infinity, times.length - 1);
  const format = (value: number): string => quantity(isMemory ? "mem" : "cpus", value);
  const value = values[at] ?? null;
  return (
    <section aria-label={title}>
      <h3>{title}</h3>
      <Plot
        label={`${title} in use over time`}
        height={150}
        times={times}
        layers={[{ tone, values }]}
        ceiling={times.map(() => asked ?? null)}
        steps={isMemory ? "binary" : "fractions"}
        hasTimeAxis
        format={format}
        onPoint={setPointed}
      />
      <p class="legend">
        <Key tone={tone}>
          {value === null ? "not measured" : "used"} <b>{value !== null && format(value)}</b>
        </Key>
        {asked !== undefined && (
          <span class="key dashed-key">
            requested <b>{format(asked)}</b>
          </span>
        )}
        {pointed !== null && <span class="at">{clock((times[at] ?? 0) * 1000)}</span>}
      </p>
    </section>
  );
}
