/** Changing and stopping jobs, and some of their tasks. */
import * as z from "zod";
import { within } from "../../job-file/errors.ts";
import { readFields } from "../../job-file/keys.ts";
import { parseSignal } from "../../job-file/signals.ts";
import { parseAmount, parsePositiveAmount } from "../../job-file/units.ts";
import { MAX_NAMED_TASKS } from "../../protocol/batch-requests.ts";
import type { Resources } from "../../protocol/resources.ts";
import { SIGNAL_TARGETS } from "../../protocol/signals.ts";
import { HttpError } from "../http/errors.ts";
import { aboutJob, json } from "../http/route.ts";

const tasks = z.array(z.int().nonnegative()).min(1).max(MAX_NAMED_TASKS).describe("By index");
const amount = z.union([z.number(), z.string()]).optional();

const newNeeds = z.strictObject({
  timeLimit: z.string().optional(),
  cpus: amount,
  mem: z.string().optional(),
  gpus: amount,
});

function readNeeds({ timeLimit, ...amounts }: z.infer<typeof newNeeds>) {
  const entries = Object.entries(amounts).flatMap(([name, typed]) => {
    const parse = name === "gpus" ? parseAmount : parsePositiveAmount;
    return typed === undefined ? [] : [[name, within(name, () => parse(name, `${typed}`))]];
  });
  const resources: Resources | undefined =
    entries.length > 0 ? Object.fromEntries(entries) : undefined;
  return { timeLimitMs: readFields({ timeLimit }).timeLimit, resources };
}

/** To stop or go on with only one of its processes would leave the others out of step. */
const FOR_ALL_PROCESSES: readonly string[] = ["SIGKILL", "SIGSTOP", "SIGCONT"];

export const CONTROL_ROUTES = [
  json({
    id: "updateJob",
    method: "PATCH",
    path: "/v1/jobs/{job}",
    summary: "Change a job. New resources are for the tasks that have yet to start.",
    access: "owner",
    body: newNeeds.extend({
      priority: z.int().optional(),
      begin: z.string().optional(),
      name: z.string().optional(),
      maxRunning: z.int().nonnegative().optional().describe("Of an array; 0 is no limit"),
    }),
    result: "Job",
    answer(context) {
      const { priority, begin, name, maxRunning, ...needs } = context.body;
      if (Object.keys(context.body).length === 0)
        throw new HttpError("invalid", "nothing to change: give priority, timeLimit or resources");
      const fields = readFields({ priority, begin, name });
      return context.cluster.batch({
        ...{ type: "updateJob", ...aboutJob(context), ...readNeeds(needs), maxRunning },
        ...{ priority: fields.priority, begin: fields.begin, name: fields.name },
      });
    },
  }),
  json({
    id: "retryJob",
    method: "POST",
    path: "/v1/jobs/{job}/retry",
    summary: "Run a job's failed tasks again, or those named, perhaps with other resources.",
    access: "owner",
    body: newNeeds.extend({ tasks: tasks.optional() }),
    takesKey: true,
    result: "Job",
    answer(context) {
      const { tasks: indices, ...needs } = context.body;
      const change = { key: context.key, indices, ...readNeeds(needs) };
      return context.cluster.batch({ type: "retryJob", ...aboutJob(context), ...change });
    },
  }),
  json({
    id: "requeueJob",
    method: "POST",
    path: "/v1/jobs/{job}/requeue",
    summary: "Stop a job's running tasks, or those named, and queue them again at no retry.",
    access: "owner",
    body: z.strictObject({ tasks: tasks.optional() }),
    takesKey: true,
    result: "Job",
    answer(context) {
      const { cluster, key, body } = context;
      return cluster.batch({ type: "requeueJob", ...aboutJob(context), key, indices: body.tasks });
    },
  }),
  json({
    id: "signalJob",
    method: "POST",
    path: "/v1/jobs/{job}/signal",
    summary: "Send a signal to a job's running tasks, or to those named.",
    access: "owner",
    body: z.strictObject({
      signal: z.union([z.string(), z.int()]).describe("Like USR1, SIGUSR1 or 10"),
      tasks: tasks.optional(),
      to: z.enum(SIGNAL_TARGETS).optional().describe("Which processes; by default the first"),
    }),
    takesKey: true,
    result: "Job",
    answer(context) {
      const { cluster, key, body } = context;
      const signal = within("signal", () => parseSignal(`${body.signal}`));
      const to = body.to ?? (FOR_ALL_PROCESSES.includes(signal) ? "all" : "first");
      const sending = { order: { key, signal, to }, indices: body.tasks };
      return cluster.batch({ type: "signalJob", ...aboutJob(context), ...sending });
    },
  }),
  json({
    id: "cancelTasks",
    method: "POST",
    path: "/v1/jobs/{job}/tasks/cancel",
    summary: "Stop some of a job's tasks. The others run on.",
    access: "team",
    body: z.strictObject({ tasks }),
    result: "Job",
    answer: (context) =>
      context.cluster.batch({
        type: "cancelTasks",
        ...aboutJob(context),
        indices: context.body.tasks,
      }),
  }),
  json({
    id: "cancelJobs",
    method: "POST",
    path: "/v1/jobs/cancel",
    summary: "Stop every job that matches all the filters. Only an admin may name another user.",
    access: "user",
    audited: true,
    body: z.strictObject({
      user: z.string().optional().describe("By default, the caller"),
      name: z.string().optional(),
      state: z.enum(["pending", "running"]).optional(),
    }),
    result: "Cancelled",
    async answer({ cluster, caller, body }) {
      const { user: ofUser = caller.user, name, state } = body;
      if (Object.keys(body).length === 0)
        throw new HttpError("invalid", "give user, name or state, to say which jobs");
      if (ofUser !== caller.user && !caller.admin)
        throw new HttpError("forbidden", "only an admin may cancel another user's jobs");
      for (let cancelled = 0; ; ) {
        const some = await cluster.batch({ type: "cancelJobs", ofUser, name, state });
        if (some.cancelled === 0) return { cancelled };
        cancelled += some.cancelled;
      }
    },
  }),
];
