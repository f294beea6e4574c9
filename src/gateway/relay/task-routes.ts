/** The tasks of a user's framework, and their output. */
import * as z from "zod";
import { identityOf, ownerOf, wireIdOf } from "../../frameworks/library/ids.ts";
import { quote } from "../../job-file/errors.ts";
import type { FrameworkTask } from "../../protocol/framework-tasks.ts";
import { HttpError } from "../http/errors.ts";
import { json, type RouteContext, streaming } from "../http/route.ts";
import { flag, integer, pageSize } from "../http/words.ts";
import { askAgent, CHUNK_BYTES, type Log, LogSource, Unreadable } from "../logs/source.ts";
import { findFramework } from "./routes.ts";

/** So long may a follower take to notice that a silent task has ended. */
const FOLLOW_WAIT_MS = 1000;

const logQuery = z.strictObject({
  task: z.string(),
  stream: z.enum(["stdout", "stderr"]).default("stdout"),
  follow: flag.optional(),
  tail: integer(0).optional(),
});

export const FRAMEWORK_TASK_ROUTES = [
  json({
    id: "listFrameworkTasks",
    method: "GET",
    path: "/v1/frameworks/{name}/tasks",
    summary: "The tasks of one's own framework: all that run, and the latest that have ended.",
    access: "user",
    forJobs: false,
    query: z.strictObject({ cursor: z.string().optional(), limit: pageSize }),
    result: "FrameworkTaskPage",
    async answer({ cluster, caller, target, query: { cursor: after, limit } }) {
      const { id: framework, isRegistered } = await findFramework(cluster, caller, target);
      const page = await cluster.master({ type: "listFrameworkTasks", framework, after, limit });
      if (!isRegistered && page.length === 0 && after === undefined)
        throw new HttpError(
          "not-found",
          `no framework is named ${quote(target)}: see \`allot framework list\``,
        );
      const tasks = page.map((task) => {
        const { id, on } = identityOf(task.id);
        return { ...task, id, executor: on };
      });
      return { tasks, cursor: page[limit - 1]?.id ?? null };
    },
  }),
  streaming({
    id: "readFrameworkLog",
    method: "GET",
    path: "/v1/frameworks/{name}/logs",
    summary:
      "One stream of a task of one's own framework. The connection is cut if some is missing.",
    access: "user",
    forJobs: false,
    query: logQuery,
    contentType: "application/octet-stream",
    async *stream(context) {
      try {
        yield* streamLog(context);
      } catch (error) {
        throw error instanceof Unreadable ? new HttpError("not-found", error.message) : error;
      }
    },
  }),
];

type LogContext = RouteContext<z.infer<typeof logQuery>, unknown>;

async function findTask({ cluster, query }: LogContext, framework: string): Promise<FrameworkTask> {
  const only = [false, true].map((isExecutor) =>
    wireIdOf({ id: query.task, isExecutor, on: null }),
  );
  const [task] = await cluster.master({ type: "listFrameworkTasks", framework, only, limit: 1 });
  if (task !== undefined) return task;
  const problem = `framework ${framework} has no task ${quote(query.task)} with output of its own`;
  throw new HttpError("not-found", problem);
}

function logOf(framework: string, task: FrameworkTask, stream: Log["stream"]): Log {
  const { id, agent, agentId, endedAt } = task;
  const sizes = {
    stdoutBytes: null,
    stderrBytes: null,
    ...(endedAt && { endedAt: Date.parse(endedAt) }),
  };
  const attempt = { id, agent, agentId, component: "", index: 0, attempt: 1, ...sizes };
  return { key: `${id}/${stream}`, framework, user: ownerOf(framework) ?? "", attempt, stream };
}

async function* streamLog(context: LogContext): AsyncGenerator<Uint8Array | string, void> {
  const { services, cluster, caller, target, query, signal } = context;
  const { id: framework } = await findFramework(cluster, caller, target);
  if (ownerOf(framework) === undefined)
    throw new HttpError("invalid", `${framework} is built in: use \`allot logs\``);
  const source = new LogSource(services, signal);
  for (let offset: number | undefined; ; ) {
    // Asked first, so that the size is final if it has ended.
    const task = await findTask(context, framework);
    const log = logOf(framework, task, query.stream);
    const size = await source.size(log);
    offset ??= query.tail === undefined ? 0 : await source.tailOffset(log, size, query.tail);
    yield "";
    for (; offset < size; offset = Math.min(size, offset + CHUNK_BYTES))
      yield await source.read(log, offset, Math.min(size, offset + CHUNK_BYTES));
    if (!query.follow || (task.state !== "running" && task.state !== "suspended")) return;
    const range = { offset, maxBytes: 1, waitMs: FOLLOW_WAIT_MS };
    await askAgent(services.logRequester, log, range, { signal });
  }
}
