import * as z from "zod";
import { hasEnded } from "../../api/wire.ts";
import { parseJob } from "../../job-file/job.ts";
import { MAX_TASKS_PER_JOB } from "../../protocol/job-spec.ts";
import { MAX_WAIT_MS } from "../../protocol/requests.ts";
import { JOB_STATES, TASK_STATES } from "../../protocol/states.ts";
import type { Job } from "../../protocol/views.ts";
import { type Cluster, jobFor } from "../cluster/cluster.ts";
import { checkPossible, planJob, whyJob } from "../cluster/explain.ts";
import { showTop, withLiveUse } from "../cluster/live-use.ts";
import { exportTrace } from "../cluster/trace.ts";
import { isMinimal, wantsOnlyPossible } from "../http/prefer.ts";
import { aboutJob, json, streaming } from "../http/route.ts";
import { duration, flag, integer, pageSize } from "../http/words.ts";
import { attach, attachmentQuery } from "./attachment.ts";
import { fingerprintOf } from "./fingerprint.ts";

/** A request that waits is repeated now and then, which for a large job file would be dear. */
const SUBMIT_WAIT_MS = 500;

async function awaitJob(
  cluster: Cluster,
  { user, job }: { user: string; job: string },
  forMs: number,
): Promise<Job> {
  for (let leftMs = forMs; ; leftMs -= MAX_WAIT_MS) {
    const waitMs = Math.min(leftMs, MAX_WAIT_MS) || undefined;
    const shown = await cluster.batch({ type: "showJob", user, job, waitMs });
    if (leftMs <= MAX_WAIT_MS || hasEnded(shown.state)) return shown;
    job = shown.id;
  }
}

export const JOB_ROUTES = [
  json({
    id: "submitJob",
    method: "POST",
    path: "/v1/jobs",
    summary:
      "Submit a job. The answer comes once it is stored. `Prefer: if-possible` refuses one that no agent could run.",
    access: "user",
    forJobs: true,
    query: attachmentQuery,
    body: "job-file",
    takesKey: true,
    result: "JobId",
    async answer({ cluster, caller: { user }, key, query, body, headers }) {
      const spec = attach(parseJob(body), query);
      const fingerprint = fingerprintOf({ body, query });
      if (wantsOnlyPossible(headers)) await checkPossible(cluster, user, spec);
      return cluster.batch({ type: "submit", user, key, spec, fingerprint });
    },
  }),
  json({
    id: "runJob",
    method: "POST",
    path: "/v1/run",
    summary: "Submit a job. The answer comes when it ends, or when `wait` is up.",
    access: "user",
    forJobs: true,
    query: z.strictObject({ wait: duration.optional() }),
    body: "job-file",
    takesKey: true,
    result: "Job",
    async answer({ cluster, caller, key, query: { wait = Infinity }, body }) {
      const { user } = caller;
      const waitMs = Math.min(wait, SUBMIT_WAIT_MS) || undefined;
      // The same as a plain submission's, so that one key serves for both.
      const submission = { spec: parseJob(body), fingerprint: fingerprintOf({ body, query: {} }) };
      const { id, job } = await cluster.batch({ type: "submit", user, key, ...submission, waitMs });
      if (job && (hasEnded(job.state) || wait === waitMs)) return jobFor(caller, job);
      // An older scheduler has not waited.
      return awaitJob(cluster, { user, job: id }, job ? wait - SUBMIT_WAIT_MS : wait);
    },
  }),
  json({
    id: "planJob",
    method: "POST",
    path: "/v1/plan",
    summary:
      "Where and when a job would run. Submits nothing. `Prefer: return=minimal` leaves out advice.",
    access: "user",
    forJobs: true,
    forReaders: true,
    body: "job-file",
    result: "Plan",
    answer: ({ cluster, caller, body, headers }) =>
      planJob(cluster, caller.user, parseJob(body), !isMinimal(headers)),
  }),
  json({
    id: "listJobs",
    method: "GET",
    path: "/v1/jobs",
    summary: "Jobs, newest first.",
    access: "user",
    query: z.strictObject({
      user: z.string().optional(),
      state: z.enum(JOB_STATES).optional(),
      cursor: z.string().regex(/^\d+$/, "must be the cursor of the last page").optional(),
      limit: pageSize,
    }),
    result: "JobPage",
    async answer({ cluster, query: { user, state, cursor, limit } }) {
      const request = { ofUser: user, state, before: cursor, limit };
      const jobs = await cluster.batch({ type: "listJobs", ...request });
      return { jobs, cursor: jobs[limit - 1]?.id ?? null };
    },
  }),
  json({
    id: "showJob",
    method: "GET",
    path: "/v1/jobs/{job}",
    summary: "A job. With `wait`, the answer comes when the job ends or the time is up.",
    access: "user",
    query: z.strictObject({ wait: duration.optional() }),
    result: "Job",
    answer: (context) => awaitJob(context.cluster, aboutJob(context), context.query.wait ?? 0),
  }),
  json({
    id: "scaleJob",
    method: "POST",
    path: "/v1/jobs/{job}/scale",
    summary: "Change how many instances a component of an application has.",
    access: "team",
    audited: "always",
    body: z.strictObject({ component: z.string(), count: z.int().min(0).max(MAX_TASKS_PER_JOB) }),
    result: "Job",
    answer: (context) =>
      context.cluster.batch({ type: "scaleJob", ...aboutJob(context), ...context.body }),
  }),
  json({
    id: "cancelJob",
    method: "POST",
    path: "/v1/jobs/{job}/cancel",
    summary: "Stop a job.",
    access: "team",
    result: "Job",
    answer: (context) => context.cluster.batch({ type: "cancelJob", ...aboutJob(context) }),
  }),
  json({
    id: "holdJob",
    method: "POST",
    path: "/v1/jobs/{job}/hold",
    summary: "Let a job start no more tasks. Those that run go on.",
    access: "owner",
    result: "Job",
    answer: (context) => context.cluster.batch({ type: "holdJob", ...aboutJob(context) }),
  }),
  json({
    id: "releaseJob",
    method: "POST",
    path: "/v1/jobs/{job}/release",
    summary: "End a job's hold, if it is on hold.",
    access: "owner",
    result: "Job",
    answer: (context) => context.cluster.batch({ type: "releaseJob", ...aboutJob(context) }),
  }),
  json({
    id: "releaseAllJobs",
    method: "POST",
    path: "/v1/jobs/release",
    summary: "End the holds of all the caller's jobs or, for an admin, of everyone's.",
    access: "user",
    audited: true,
    result: "Released",
    async answer({ cluster, caller: { admin, user, roles } }) {
      const only = admin ? undefined : { user, roles: [user, ...roles] };
      for (let released = 0; ; ) {
        const some = await cluster.batch({ type: "releaseJobs", only });
        if (some.released === 0) return { released };
        released += some.released;
      }
    },
  }),
  json({
    id: "whyJob",
    method: "GET",
    path: "/v1/jobs/{job}/why",
    summary: "What a job waits for. `Prefer: return=minimal` leaves out advice.",
    access: "user",
    result: "Why",
    answer: ({ cluster, caller, target, headers }) =>
      whyJob(cluster, caller.user, target, !isMinimal(headers)),
  }),
  json({
    id: "listTasks",
    method: "GET",
    path: "/v1/jobs/{job}/tasks",
    summary: "A job's tasks. A page may be empty and still have a cursor.",
    access: "user",
    query: z.strictObject({
      state: z.enum(TASK_STATES).optional(),
      component: z.string().optional(),
      index: integer(0).optional(),
      cursor: integer(0).optional(),
      limit: pageSize,
      measure: flag.optional(),
    }),
    result: "TaskPage",
    async answer(context) {
      const { measure = true, ...filter } = context.query;
      const page = await context.cluster.batch({
        type: "listTasks",
        ...aboutJob(context),
        ...filter,
      });
      return measure ? { ...page, tasks: await withLiveUse(context, page.tasks) } : page;
    },
  }),
  json({
    id: "top",
    method: "GET",
    path: "/v1/top",
    summary:
      "What running tasks use now: all of them, a user's or a job's. It takes half a second.",
    access: "user",
    query: z.strictObject({
      job: z.string().optional(),
      user: z.string().optional(),
      limit: pageSize,
    }),
    result: "Top",
    answer(context) {
      const { job, user: ofUser, limit } = context.query;
      return showTop(context, { job, ofUser, limit });
    },
  }),
  streaming({
    id: "exportTrace",
    method: "GET",
    path: "/v1/trace",
    summary: "The jobs that have ended, in the Standard Workload Format.",
    access: "user",
    contentType: "text/plain; charset=utf-8",
    stream: ({ cluster }) => exportTrace(cluster),
  }),
];
