import { TASK_STATES } from "../../protocol/states.ts";
import type { Task } from "../../protocol/views.ts";
import { connect } from "../connect.ts";
import { type Column, printList } from "../display/table.ts";
import { runTime, size, span, stateStyle } from "../display/words.ts";
import { type CommonFlags, oneOf, readFlag } from "../flags.ts";

const TASK_COLUMNS: readonly Column<Task>[] = [
  { title: "COMPONENT", cell: (task) => task.component, shrinks: true },
  { title: "INDEX", cell: (task) => task.index },
  { title: "STATE", cell: (task) => task.state, style: stateStyle },
  { title: "EXIT", cell: (task) => task.exitCode },
  { title: "TIME", cell: runTime },
  { title: "ATTEMPTS", cell: (task) => task.attempts },
  { title: "AGENT", cell: (task) => task.agent, shrinks: true },
  { title: "ADDRESSES", cell: addressesOf, optional: true },
  { title: "ENTRY", cell: (task) => task.entry, shrinks: true, optional: true },
  {
    title: "REASON",
    cell: ({ message, reason, state }) =>
      message ?? (reason === "exit" || reason === state ? null : reason),
    shrinks: true,
    optional: true,
  },
  { title: "PREEMPTED", cell: (task) => task.preemptions || null, optional: true },
  {
    title: "CPU TIME",
    cell: ({ cpuSeconds }) => (cpuSeconds === null ? null : span(cpuSeconds * 1000)),
    optional: true,
  },
  {
    title: "MEM",
    cell: ({ mem }) => (mem === undefined ? null : size(mem * 2 ** 20)),
    optional: true,
  },
  {
    title: "PEAK MEM",
    cell: ({ peakMem }) => (peakMem === null ? null : size(peakMem * 2 ** 20)),
    optional: true,
  },
  {
    title: "GPU TIME",
    cell: ({ gpuSeconds }) => (gpuSeconds === undefined ? null : span(gpuSeconds * 1000)),
    optional: true,
  },
  {
    title: "PEAK GPU MEM",
    cell: ({ peakGpuMem }) => (peakGpuMem === undefined ? null : size(peakGpuMem * 2 ** 20)),
    optional: true,
  },
];

function addressesOf({ addresses }: Task): string {
  return Object.entries(addresses)
    .map(([name, address]) => `${name}=${address}`)
    .join(",");
}

export async function listTasks(
  [id = ""]: string[],
  flags: CommonFlags & { state?: string },
): Promise<void> {
  const state = readFlag("--state", flags.state, oneOf(TASK_STATES));
  const tasks = (await connect(flags)).listTasks(id, { state });
  const none = state ? `no ${state} tasks` : "no tasks";
  await printList(tasks, TASK_COLUMNS, { json: flags.json, none });
}
