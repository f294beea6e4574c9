/** The cluster's history in the Standard Workload Format. */
import { hasEnded } from "../../api/wire.ts";
import { ensure } from "../../protocol/collections.ts";
import { codeOf } from "../../protocol/errors.ts";
import { MAX_PAGE } from "../../protocol/requests.ts";
import type * as view from "../../protocol/views.ts";
import type { Cluster } from "./cluster.ts";

const JOBS_PER_PAGE = 1000;
const JOBS_READ_AHEAD = 16;
const TASKS_READ_AHEAD = 100;
const UNKNOWN = -1;
const STATUS: Partial<Record<view.TaskState, number>> = { succeeded: 1, cancelled: 5 };

type Component = Omit<view.Component, "command">;

/** Little enough to hold for every job, as a trace runs from the oldest and a list from the newest. */
interface PastJob extends Pick<view.Job, "id" | "user" | "role"> {
  submittedAtMs: number;
  components: Component[];
}

export async function* exportTrace(cluster: Cluster): AsyncGenerator<string> {
  const [jobs, { total }] = await Promise.all([
    pastJobs(cluster),
    cluster.master({ type: "status" }),
  ]);
  const originMs = Math.floor((jobs[0]?.submittedAtMs ?? Date.now()) / 1000) * 1000;
  yield header(originMs, Math.ceil(total.cpus ?? 0));
  const format = rowFormatter(originMs);
  for (let at = 0; at < jobs.length; at += JOBS_READ_AHEAD) {
    const group = jobs.slice(at, at + JOBS_READ_AHEAD);
    const firsts = await Promise.all(group.map((job) => tasksOf(cluster, job, TASKS_READ_AHEAD)));
    for (const [place, job] of group.entries()) {
      const gangsDone = new Set<string>();
      for (let page = firsts[place]; page; ) {
        yield page.tasks.map((task) => format(job, task, gangsDone)).join("");
        page =
          page.cursor === null ? undefined : await tasksOf(cluster, job, MAX_PAGE, page.cursor);
      }
    }
  }
}

async function pastJobs(cluster: Cluster): Promise<PastJob[]> {
  const past: PastJob[] = [];
  let before: string | undefined;
  do {
    const jobs = await cluster.batch({ type: "listJobs", before, limit: JOBS_PER_PAGE });
    for (const { id, user, role, state, submittedAt, startedAt, components } of jobs) {
      if (!hasEnded(state) || startedAt === null) continue;
      const kept = components.map(({ command: _, ...component }) => component);
      past.push({ id, user, role, submittedAtMs: Date.parse(submittedAt), components: kept });
    }
    before = jobs[JOBS_PER_PAGE - 1]?.id;
  } while (before !== undefined);
  return past.reverse().sort((a, b) => a.submittedAtMs - b.submittedAtMs);
}

async function tasksOf(cluster: Cluster, job: PastJob, limit: number, cursor?: number) {
  try {
    return await cluster.batch({ type: "listTasks", user: job.user, job: job.id, cursor, limit });
  } catch (error) {
    // It has expired since it was listed.
    if (codeOf(error) === "not-found") return undefined;
    throw error;
  }
}

function header(originMs: number, processors: number): string {
  const lines = [
    "Version: 2.2",
    "Computer: allot",
    `UnixStartTime: ${originMs / 1000}`,
    ...(processors > 0 ? [`MaxProcs: ${processors}`] : []),
    "Note: A row is the last attempt of one task, or of one gang. Groups are roles.",
    "Note: Processors and run times are rounded up to whole numbers.",
  ];
  return lines.map((line) => `; ${line}\n`).join("");
}

function rowFormatter(originMs: number) {
  const userNumber = numbering();
  const roleNumber = numbering();
  let rows = 0;
  return (job: PastJob, task: view.Task, gangsDone: Set<string>): string => {
    const component = job.components.find(({ name }) => name === task.component);
    if (!component || !task.startedAt || !task.endedAt || gangsDone.has(component.name)) return "";
    if (component.gang) gangsDone.add(component.name);
    const tasks = component.gang ? component.tasks : 1;
    const { cpus = 1, mem } = component.resources;
    const processors = Math.ceil((Math.round(cpus * 1000) * tasks) / 1000);
    const perProcessor = (amount: number | null | undefined, scale: number): number =>
      typeof amount === "number" ? Math.round((amount * scale * tasks) / processors) : UNKNOWN;
    const startedAtMs = Date.parse(task.startedAt);
    const fields = [
      ++rows,
      Math.floor((job.submittedAtMs - originMs) / 1000),
      Math.max(0, Math.round((startedAtMs - job.submittedAtMs) / 1000)),
      Math.max(1, Math.ceil((Date.parse(task.endedAt) - startedAtMs) / 1000)),
      processors,
      perProcessor(task.cpuSeconds, 1),
      perProcessor(task.peakMem, 1024),
      processors,
      component.timeLimitMs === null ? UNKNOWN : Math.ceil(component.timeLimitMs / 1000),
      perProcessor(mem, 1024),
      STATUS[task.state] ?? 0,
      userNumber(job.user),
      roleNumber(job.role),
      // Executable, queue, partition, preceding job and think time.
      ...Array(5).fill(UNKNOWN),
    ];
    return `${fields.join(" ")}\n`;
  };
}

/** The format knows users and groups by number, from 1. */
function numbering(): (name: string) => number {
  const numbers = new Map<string, number>();
  return (name) => ensure(numbers, name, () => numbers.size + 1);
}
