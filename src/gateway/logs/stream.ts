/**
 * A job's output as one sequence of frames. The batch framework says which attempts have ended and
 * which run; their bytes are pulled from the agents only as fast as the frames are taken.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { hasEnded, type LogFilter, type LogPosition } from "../../api/wire.ts";
import { quote } from "../../job-file/errors.ts";
import { BATCH_ID } from "../../protocol/address.ts";
import type { AttemptPage, Job } from "../../protocol/views.ts";
import { Wakeup } from "../cluster/wakeup.ts";
import { HttpError } from "../http/errors.ts";
import { aboutJob, type RouteContext } from "../http/route.ts";
import { Copier, finalSize, type LogFrame } from "./copier.ts";
import { type Log, LogSource } from "./source.ts";
import { Watchers } from "./watchers.ts";

const ATTEMPTS_PER_PAGE = 2000;
const LIST_WAIT_MS = 15_000;

/** A job of more tasks is listed at intervals, and only its tasks that last are watched. */
const FEW_TASKS = 8;
const LIST_INTERVAL_MS = 50;
const WATCH_DELAY_MS = 250;

const START: LogPosition = { cursor: 0, caughtUp: false, offsets: [] };

interface Listing extends AttemptPage {
  /** Nothing that the reader wants will come after this. */
  readonly last: boolean;
  readonly listedAtMs: number;
}

export async function* streamLogs(
  context: RouteContext<unknown, unknown>,
  filter: LogFilter,
  from: LogPosition = START,
): AsyncGenerator<LogFrame, void> {
  const { services, signal } = context;
  const wakeup = new Wakeup();
  const watchers = new Watchers(services.logRequester, wakeup.wake);
  const source = new LogSource(services, signal);
  const copier = new Copier(source, from.offsets);
  let { cursor, caughtUp } = from;
  const mark = (job: Job, finished: string[]): LogFrame => ({
    header: { type: "mark", job, cursor, caughtUp, finished },
  });

  let page = await list(context, filter, aboutJob(context), cursor);
  const about = { ...aboutJob(context), job: page.job.id };
  copier.shared = selectedTasks(page.job, filter) > 1;
  yield mark(page.job, []);
  try {
    for (;;) {
      const ended = logsOf(page, "ended", filter).filter((log) => finalSize(log) !== 0);
      const running = logsOf(page, "running", filter);
      copier.tail = caughtUp ? undefined : filter.tail;
      if (!page.more) {
        const delayMs = selectedTasks(page.job, filter) > FEW_TASKS ? WATCH_DELAY_MS : 0;
        watchers.watch(page.last ? [] : running, delayMs);
      }
      yield* copier.copyAll(ended);
      if (page.last) yield* copier.copyAll(running);
      else if (!page.more && copier.tail !== undefined) yield* copier.copyLines(running);

      cursor = page.cursor;
      caughtUp ||= !page.more;
      // A log in neither list may yet come with a later page of those that have ended.
      const listed = new Set((page.more ? ended : running).map(({ key }) => key));
      const { more } = page;
      yield mark(
        page.job,
        copier.forget((key) => listed.has(key) === more),
      );
      if (page.last) break;

      const next = listAfter(context, filter, about, page);
      if (!more) {
        copier.tail = undefined;
        yield* copyGrowthUntil(next, watchers, copier, wakeup, signal);
      }
      page = await next;
    }
    yield { header: { type: "end" } };
  } finally {
    watchers.watch([], 0);
  }
}

async function* copyGrowthUntil(
  next: Promise<unknown>,
  watchers: Watchers,
  copier: Copier,
  wakeup: Wakeup,
  signal: AbortSignal,
): AsyncGenerator<LogFrame, void> {
  let settled = false;
  const settle = (): void => {
    settled = true;
    wakeup.wake();
  };
  next.then(settle, settle);
  for (;;) {
    for (const growth of watchers.take()) {
      if (!(yield* copier.copyGrowth(growth))) watchers.recheck(growth.log);
    }
    if (settled) return;
    await wakeup.wait(signal);
  }
}

type About = ReturnType<typeof aboutJob>;

async function listAfter(
  context: RouteContext<unknown, unknown>,
  filter: LogFilter,
  about: About,
  { job, cursor, version, more, listedAtMs }: Listing,
): Promise<Listing> {
  if (more) return list(context, filter, about, cursor);
  // An ended job's list does not wait, though its last tasks may still be dying.
  if (selectedTasks(job, {}) > FEW_TASKS || hasEnded(job.state)) {
    const pauseMs = listedAtMs + LIST_INTERVAL_MS - performance.now();
    if (pauseMs > 0) await sleep(pauseMs, undefined, { signal: context.signal });
  }
  return list(context, filter, about, cursor, version);
}

/** With a `version`, waits for a change. */
async function list(
  context: RouteContext<unknown, unknown>,
  filter: LogFilter,
  about: About,
  cursor: number,
  version?: number,
): Promise<Listing> {
  // Asked first, so that the list is sure to hold the last attempt of a task that has ended.
  const follow = !(await taskHasEnded(context, filter, about)) && filter.follow;
  const page = await context.cluster.batch({
    type: "listAttempts",
    ...about,
    cursor,
    limit: ATTEMPTS_PER_PAGE,
    ...(follow && version !== undefined ? { version, waitMs: LIST_WAIT_MS } : {}),
  });
  const over = hasEnded(page.job.state) && page.running.length === 0;
  return { ...page, last: !page.more && (!follow || over), listedAtMs: performance.now() };
}

/** False unless the filter names a task. */
async function taskHasEnded(
  { cluster }: RouteContext<unknown, unknown>,
  { task: index, component }: LogFilter,
  about: About,
): Promise<boolean> {
  if (index === undefined) return false;
  const request = { ...about, component, index, limit: ATTEMPTS_PER_PAGE };
  const { tasks, cursor } = await cluster.batch({ type: "listTasks", ...request });
  if (cursor !== null) return false;
  if (tasks.length === 0) throw new HttpError("not-found", `job ${about.job} has no task ${index}`);
  return tasks.every(({ state }) => !["pending", "running", "suspended"].includes(state));
}

/** At most this many tasks pass the filter. */
function selectedTasks({ id, components }: Job, { component, task }: LogFilter): number {
  const chosen = components.filter(({ name }) => component === undefined || name === component);
  if (chosen.length === 0) {
    throw new HttpError("not-found", `job ${id} has no component ${quote(component ?? "")}`);
  }
  return chosen.reduce((sum, { tasks }) => sum + (task === undefined ? tasks : 1), 0);
}

function logsOf(
  page: AttemptPage,
  which: "ended" | "running",
  { component, task, stream }: LogFilter,
): Log[] {
  const streams = stream ? [stream] : (["stdout", "stderr"] as const);
  const { framework = BATCH_ID } = page;
  const { user } = page.job;
  return page[which]
    .filter((attempt) => component === undefined || attempt.component === component)
    .filter((attempt) => task === undefined || attempt.index === task)
    .flatMap((attempt) =>
      streams.map((stream) => ({
        key: `${attempt.id}/${stream}`,
        framework,
        user,
        attempt,
        stream,
      })),
    );
}
