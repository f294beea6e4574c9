import { setTimeout as sleep } from "node:timers/promises";
import type { Top } from "../../protocol/live-use.ts";
import { connect } from "../connect.ts";
import { isTerminal, notice, printJson, printLines, write } from "../display/streams.ts";
import { type Column, printList } from "../display/table.ts";
import { plural, size, span, stateStyle } from "../display/words.ts";
import type { CommonFlags } from "../flags.ts";

const PAUSE_MS = 1500;
/** The summary, an empty line, the titles, a notice and the cursor's. */
const OTHER_LINES = 5;
const CLEAR_SCREEN = "\x1b[H\x1b[J";

type Row = Top["tasks"][number];

const inMiB = (mib: number | null | undefined): string | null =>
  mib === null || mib === undefined ? null : size(mib * 2 ** 20);

/** `1.9/2`: what it uses, and what it asked for. */
function ofAsked(used: string | null, asked: string | number | null | undefined): string {
  return `${used ?? "-"}${asked ? `/${asked}` : ""}`;
}

const COLUMNS: readonly Column<Row>[] = [
  { title: "JOB", cell: (task) => task.job },
  { title: "NAME", cell: (task) => task.name, shrinks: true },
  {
    title: "TASK",
    cell: ({ component, index }) => (component === "main" ? index : `${component} ${index}`),
    shrinks: true,
  },
  { title: "USER", cell: (task) => task.user, shrinks: true },
  {
    title: "CPUS",
    cell: ({ cpus, resources }) => ofAsked(cpus?.toFixed(2) ?? null, resources.cpus),
  },
  { title: "MEM", cell: ({ mem, resources }) => ofAsked(inMiB(mem), inMiB(resources.mem)) },
  { title: "PEAK MEM", cell: (task) => inMiB(task.peakMem) },
  {
    title: "GPUS",
    cell: ({ gpus, resources }) =>
      resources.gpus ? ofAsked(gpus?.toFixed(2) ?? null, resources.gpus) : null,
    optional: true,
  },
  {
    title: "GPU MEM",
    cell: ({ gpuMem, gpuMemHeld, resources }) =>
      resources.gpus ? ofAsked(inMiB(gpuMem), inMiB(gpuMemHeld)) : null,
    optional: true,
  },
  {
    title: "STATE",
    cell: ({ state }) => (state === "running" ? null : state),
    style: stateStyle,
    optional: true,
  },
  { title: "TIME", cell: ({ startedAt }) => startedAt && span(Date.now() - Date.parse(startedAt)) },
  { title: "AGENT", cell: (task) => task.agent, shrinks: true },
  {
    title: "CPU TIME",
    cell: ({ cpuSeconds }) => (cpuSeconds === null ? null : span(cpuSeconds * 1000)),
  },
];

function summaryOf({ tasks, total }: Top): string {
  const sum = (figure: (task: Row) => number | null | undefined): number =>
    tasks.reduce((all, task) => all + (figure(task) ?? 0), 0);
  const asked = Number(sum(({ resources }) => resources.cpus).toFixed(3));
  const cpus = `${sum(({ cpus }) => cpus).toFixed(1)} of ${plural(asked, "CPU")} asked for`;
  const counted =
    tasks.length < total ? `${tasks.length} of ${total} tasks` : plural(total, "task");
  const measured = sum(({ gpus, resources }) => (gpus === undefined ? 0 : resources.gpus));
  const gpus = `${sum(({ gpus }) => gpus).toFixed(1)} of ${plural(Number(measured.toFixed(3)), "GPU")}`;
  const all = measured > 0 ? `${cpus}, ${gpus} measured` : cpus;
  return `${counted}: ${all}, and ${inMiB(sum(({ mem }) => mem))} of memory`;
}

export async function showTop(
  [job]: string[],
  flags: CommonFlags & { user?: string; once?: boolean },
): Promise<void> {
  const api = await connect(flags);
  // A name, or `last`, could come to mean another job while it is watched.
  const id = job === undefined ? undefined : (await api.showJob(job)).id;
  const look = (): Promise<Top> => api.top({ job: id, user: flags.user });
  const none = "no task is running";
  if (flags.json || flags.once || !isTerminal(process.stdout)) {
    const { tasks, total } = await look();
    await (flags.json ? printJson(tasks) : printList(tasks, COLUMNS, { none }));
    if (tasks.length < total)
      notice(`${total - tasks.length} more tasks run: name a job, or give --user`);
    return;
  }
  for (;;) {
    const top = await look();
    if (!(await write(process.stdout, CLEAR_SCREEN))) return;
    await printLines(summaryOf(top), "");
    const room = Math.max(1, (process.stdout.rows || 24) - OTHER_LINES);
    await printList(top.tasks.slice(0, room), COLUMNS, { none });
    if (id !== undefined && top.total === 0 && (await api.showJob(id)).endedAt !== null)
      return notice(`job ${id} has ended`);
    await sleep(PAUSE_MS);
  }
}
