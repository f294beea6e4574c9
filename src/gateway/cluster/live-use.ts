/** What running tasks use. Their agents measure them when asked, but keep readings of GPUs at hand. */
import { setTimeout as sleep } from "node:timers/promises";
import { address } from "../../protocol/address.ts";
import { append } from "../../protocol/collections.ts";
import { gpuFiguresOf } from "../../protocol/gpu-figures.ts";
import type { LiveUse, RunningTask, TaskPlace, Top } from "../../protocol/live-use.ts";
import { MAX_PAGE, type RequestOf } from "../../protocol/requests.ts";
import type * as view from "../../protocol/views.ts";
import { HttpError } from "../http/errors.ts";
import { aboutJob, type RouteContext } from "../http/route.ts";

/** An agent that takes longer is left out, so that a dead one does not hold up the list. */
const AGENT_TIMEOUT_MS = 2000;
/** Between the two looks from which a rate is worked out. */
const RATE_WINDOW_MS = 500;

type Context = RouteContext<unknown, unknown>;

/** By the attempts' ids. */
export async function measure(
  { services, signal }: Context,
  tasks: readonly RunningTask[],
): Promise<Map<string, LiveUse>> {
  const groups = new Map<string, TaskPlace[]>();
  for (const { place } of tasks) {
    if (place) append(groups, `${place.framework} ${place.agentId}`, place);
  }
  const answers = await Promise.all(
    Array.from(groups.values(), async (places) => {
      const { agentId, framework } = places[0] as TaskPlace;
      const ids = new Set(places.map(({ task }) => task));
      const answer = await services.logRequester.request(
        address("monitor", agentId),
        { type: "measureTasks", framework, tasks: [...ids] },
        { timeoutMs: AGENT_TIMEOUT_MS, signal },
      );
      return "result" in answer ? answer.result.filter(({ task }) => ids.has(task)) : [];
    }),
  );
  return new Map(answers.flat().map((use) => [use.task, use]));
}

function figuresOf({ cpuMs, memBytes, peakMemBytes, gpu }: LiveUse) {
  const inMiB = (bytes: number): number => Math.round((10 * bytes) / 2 ** 20) / 10;
  return {
    cpuSeconds: cpuMs === undefined ? null : Math.round(cpuMs) / 1000,
    mem: inMiB(memBytes),
    peakMem: inMiB(Math.max(memBytes, peakMemBytes ?? 0)),
    ...gpuFiguresOf(gpu),
  };
}

/** `tasks` are of the job in the path. */
export async function withLiveUse(context: Context, tasks: view.Task[]): Promise<view.Task[]> {
  const isLive = ({ state }: view.Task): boolean => state === "running" || state === "suspended";
  const indices = tasks.filter(isLive).map(({ index }) => index);
  if (indices.length === 0) return tasks;
  const running = await context.cluster
    .batch({ type: "listRunning", ...aboutJob(context), indices, limit: MAX_PAGE })
    .then(
      (page) => page.tasks,
      (error: unknown) => {
        // The scheduler is of the first release.
        if (error instanceof HttpError && error.code === "conflict") return [];
        throw error;
      },
    );
  const uses = await measure(context, running);
  const keyOf = (task: view.Task | RunningTask): string => `${task.index} ${task.component}`;
  const byTask = new Map(running.map((one) => [keyOf(one), uses.get(one.place?.task ?? "")]));
  return tasks.map((task) => {
    const use = isLive(task) && byTask.get(keyOf(task));
    return use ? { ...task, ...figuresOf(use) } : task;
  });
}

export interface GpuTasks {
  readonly tasks: (RunningTask & { gpu: LiveUse["gpu"] })[];
  /** With those that the limit left out. */
  readonly total: number;
}

export async function listGpuTasks(context: Context, limit: number): Promise<GpuTasks> {
  const { cluster, caller } = context;
  const page = await cluster.batch({
    type: "listRunning",
    user: caller.user,
    withGpus: true,
    limit,
  });
  const uses = await measure(context, page.tasks);
  const tasks = page.tasks.map((task) => ({ ...task, gpu: uses.get(task.place?.task ?? "")?.gpu }));
  return { tasks, total: page.total };
}

/** Busiest first. */
export async function showTop(
  context: Context,
  filter: Pick<RequestOf<"listRunning">, "job" | "ofUser" | "limit">,
): Promise<Top> {
  const { cluster, caller, signal } = context;
  const page = await cluster.batch({ type: "listRunning", user: caller.user, ...filter });
  const before = await measure(context, page.tasks);
  if (before.size > 0) await sleep(RATE_WINDOW_MS, undefined, { signal });
  const answering = page.tasks.filter(({ place }) => before.has(place?.task ?? ""));
  const after = await measure(context, answering);
  const tasks = page.tasks.map(({ place, ...task }) => {
    const [first, second] = [before, after].map((uses) => uses.get(place?.task ?? ""));
    const last = second ?? first;
    const figures = last ? figuresOf(last) : { cpuSeconds: null, mem: null, peakMem: null };
    return { ...task, cpus: first && second ? rateOf(first, second) : null, ...figures };
  });
  tasks.sort((a, b) => (b.cpus ?? -1) - (a.cpus ?? -1) || (b.mem ?? 0) - (a.mem ?? 0));
  return { tasks, total: page.total };
}

function rateOf(first: LiveUse, second: LiveUse): number | null {
  if (first.cpuMs === undefined || second.cpuMs === undefined) return null;
  const cpus = Math.max(0, second.cpuMs - first.cpuMs) / Math.max(1, second.atMs - first.atMs);
  return Math.round(100 * cpus) / 100;
}
