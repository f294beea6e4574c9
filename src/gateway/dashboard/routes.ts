/** The dashboard's files, and what it needs beyond the rest of the API. */
import * as z from "zod";
import { quote } from "../../job-file/errors.ts";
import { MAX_SEARCH_LENGTH } from "../../protocol/batch-requests.ts";
import type { RequestOf } from "../../protocol/requests.ts";
import { keyNameSchema } from "../../protocol/resources.ts";
import { JOB_STATES, USAGE_GROUPS } from "../../protocol/states.ts";
import type { JobPage } from "../../protocol/views.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { HttpError } from "../http/errors.ts";
import { bytes, json } from "../http/route.ts";
import { flag, integer } from "../http/words.ts";
import { mapAgents } from "./agent-map.ts";
import { detailsOf, listGpus, troublesOf } from "./agents.ts";
import { serveFile } from "./files.ts";
import { measureTask } from "./task-use.ts";
import { usageByMonth } from "./usage.ts";
import { type Glance, RANGES } from "./wire.ts";

const MAX_JOBS = 200;
const MAX_SEARCH_STEPS = 50;
const MAX_SPANS = 1000;

const text = z.string().max(MAX_SEARCH_LENGTH).optional();
const jobId = z.string().regex(/^\d+$/, "must be a job's id").optional();
const data = { method: "GET", access: "user", result: "DashboardData" } as const;

/** The batch framework searches in short steps, so that it goes on scheduling in between. */
async function searchJobs(cluster: Cluster, request: RequestOf<"searchJobs">): Promise<JobPage> {
  const found = await cluster.batch(request);
  let { jobs, cursor } = found;
  for (let step = 1; step < MAX_SEARCH_STEPS; step++) {
    if (cursor === null || jobs.length === request.limit) break;
    const limit = request.limit - jobs.length;
    const more = await cluster.batch({ ...request, before: cursor, limit });
    jobs = [...jobs, ...more.jobs];
    cursor = more.cursor;
  }
  return { jobs, cursor };
}

export const DASHBOARD_ROUTES = [
  bytes({
    id: "dashboard",
    method: "GET",
    path: "/",
    summary: "The dashboard.",
    access: "public",
    // Mail and chat programs add parameters of their own to a link.
    query: z.looseObject({}),
    contentType: "text/html",
    respond: ({ headers }) => serveFile("index.html", headers),
  }),
  bytes({
    id: "dashboardAsset",
    method: "GET",
    path: "/assets/{name}",
    summary: "The dashboard's script, style sheet or icon.",
    access: "public",
    contentType: "*/*",
    respond: ({ target, headers }) => serveFile(target, headers),
  }),
  json({
    ...data,
    id: "dashboardOverview",
    path: "/v1/dashboard/overview",
    summary: "Use, roles with their entitlements, offers, holds, and whom the token names.",
    async answer({ services: { observer }, caller }): Promise<Glance> {
      const { user, admin, roles: ownRoles, isReadOnly = false } = caller;
      return {
        ...(await observer.overview()),
        ...{ now: new Date().toISOString(), user, admin, isReadOnly, ownRoles },
        isSchedulerSilent: observer.isSchedulerSilent(),
      };
    },
  }),
  json({
    ...data,
    id: "dashboardUse",
    path: "/v1/dashboard/use",
    summary: "The use of a resource over time, by role.",
    query: z.strictObject({
      resource: keyNameSchema.default("cpus"),
      range: z.enum(RANGES).default("1h"),
    }),
    answer: ({ services, query }) => services.observer.recorder.read(query.resource, query.range),
  }),
  json({
    ...data,
    id: "dashboardAgents",
    path: "/v1/dashboard/agents",
    summary: "Every agent's state and use of a resource, grouped by an attribute.",
    query: z.strictObject({ show: keyNameSchema.default("cpus"), by: text, name: text }),
    answer: async ({ services, query }) => mapAgents(await services.observer.agents(), query),
  }),
  json({
    ...data,
    id: "dashboardAgent",
    path: "/v1/dashboard/agents/{name}",
    summary: "An agent, and who has its resources.",
    async answer({ cluster, target }) {
      const [agent] = await detailsOf(cluster, [target]);
      if (!agent) throw new HttpError("not-found", `no agent is named ${quote(target)}`);
      return agent;
    },
  }),
  json({
    ...data,
    id: "dashboardTroubles",
    path: "/v1/dashboard/troubles",
    summary: "The agents that are not simply active, and why.",
    answer: async ({ services }) => troublesOf(await services.observer.agents()),
  }),
  json({
    ...data,
    id: "dashboardGpus",
    path: "/v1/dashboard/gpus",
    summary: "The GPUs of a page of agents, and who has each.",
    query: z.strictObject({ text, cursor: text }),
    answer: async ({ cluster, services, query }) =>
      listGpus(cluster, await services.observer.agents(), query),
  }),
  json({
    ...data,
    id: "dashboardTaskUse",
    path: "/v1/dashboard/task-use",
    summary: "What one running task of a job has used so far: by default, the first to start.",
    query: z.strictObject({ job: jobId.unwrap(), component: text, task: integer(0).optional() }),
    answer: (context) => measureTask(context, context.query),
  }),
  json({
    ...data,
    id: "dashboardJobs",
    path: "/v1/dashboard/jobs",
    summary:
      "Jobs that pass a filter, newest first. `user` is part of a name, or all of it in quotes.",
    query: z.strictObject({
      text,
      user: text,
      role: text,
      state: z.enum(JOB_STATES).optional(),
      applications: flag.optional(),
      cursor: jobId,
      limit: integer(1, MAX_JOBS).prefault("50"),
    }),
    answer({ cluster, query: { user, cursor, applications, ...same } }) {
      const exact = /^"(.*)"$/.exec(user ?? "")?.[1];
      const whose = exact === undefined ? { userText: user } : { ofUser: exact };
      const renamed = { ...whose, before: cursor, isApplication: applications };
      return searchJobs(cluster, { type: "searchJobs", ...same, ...renamed });
    },
  }),
  json({
    ...data,
    id: "dashboardJobCounts",
    path: "/v1/dashboard/job-counts",
    summary: "How many jobs are in each state.",
    answer: async ({ cluster }) => (await cluster.batch({ type: "jobStatistics" })).jobs,
  }),
  json({
    ...data,
    id: "dashboardUsage",
    path: "/v1/dashboard/usage",
    summary: "Resource-hours by user or role, for each month of a year.",
    query: z.strictObject({ by: z.enum(USAGE_GROUPS).default("user"), year: integer(1970, 9999) }),
    answer: ({ cluster, query }) => usageByMonth(cluster, query),
  }),
  json({
    ...data,
    id: "dashboardTimeline",
    path: "/v1/dashboard/timeline",
    summary: "The latest attempts of a job, on an agent, or of all, with their preemptions.",
    query: z.strictObject({ job: jobId, agent: text }),
    answer: ({ cluster, caller: { user }, query }) =>
      cluster.batch({ type: "timeline", user, ...query, limit: MAX_SPANS }),
  }),
];
