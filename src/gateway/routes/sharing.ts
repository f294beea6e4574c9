/** Who shares the cluster, and what it is made of: roles, frameworks and agents. */
import * as z from "zod";
import { parseBegin } from "../../job-file/begin.ts";
import { InputError, quote, within } from "../../job-file/errors.ts";
import { readBy } from "../../job-file/read-by.ts";
import {
  parsePositiveAmount,
  parsePositiveDuration,
  parseResourceName,
  parseTotal,
} from "../../job-file/units.ts";
import { nameSchema } from "../../protocol/demand.ts";
import type { RoleChange } from "../../protocol/requests.ts";
import type { Resources } from "../../protocol/resources.ts";
import { HttpError } from "../http/errors.ts";
import { json } from "../http/route.ts";
import { duration, pageSize } from "../http/words.ts";

const MIN_WEIGHT = 0.001;
const MAX_WEIGHT = 1_000_000;

function parseResources(amounts: Record<string, number | string>): Resources {
  const resources: Record<string, number> = {};
  for (const [key, amount] of Object.entries(amounts)) {
    const name = parseResourceName(key);
    if (name in resources) throw new InputError(`${name} is given twice`);
    resources[name] = within(key, () => parseTotal(name, String(amount)));
  }
  return resources;
}

const resources = z
  .record(z.string(), z.union([z.number(), z.string()]))
  .describe('Like {"cpus": 4, "mem": "8G"}')
  .transform(readBy(parseResources));
const timeLimit = z.string().transform(readBy(parsePositiveDuration));
const size = z.string().transform(readBy((text) => parsePositiveAmount("mem", text)));

/** Clocks differ, and a request may be repeated. An earlier time is more likely a slip. */
const MAX_LATE_MS = 300_000;

const drainTime = z
  .string()
  .describe("Like 2h or 2030-01-31T22:00Z")
  .transform(
    readBy((text) => {
      const begin = parseBegin(text);
      const at = "at" in begin ? begin.at : Date.now() + begin.inMs;
      if (at >= Date.now() - MAX_LATE_MS) return Math.round(at);
      throw new InputError(`${quote(text)} has passed: leave it out to drain now`);
    }),
  );

const roleChange = z.strictObject({
  weight: z.number().min(MIN_WEIGHT).max(MAX_WEIGHT).nullish(),
  guarantee: resources.nullish(),
  limit: resources.nullish(),
  reclaimAfter: duration.nullish(),
  defaultMem: size.nullish(),
  defaultTimeLimit: timeLimit.nullish(),
  maxTimeLimit: timeLimit.nullish(),
});

function changeOf(body: z.infer<typeof roleChange>): RoleChange {
  const { weight, reclaimAfter, defaultTimeLimit, maxTimeLimit, ...verbatim } = body;
  return {
    ...verbatim,
    ...(weight === null ? { weight: 1, removesWeight: true } : { weight }),
    reclaimAfterMs: reclaimAfter,
    defaultTimeLimitMs: defaultTimeLimit,
    maxTimeLimitMs: maxTimeLimit,
  };
}

export const SHARING_ROUTES = [
  json({
    id: "listRoles",
    method: "GET",
    path: "/v1/roles",
    summary: "Roles, with their settings and their use.",
    access: "user",
    result: "Roles",
    answer: ({ cluster }) => cluster.master({ type: "listRoles" }),
  }),
  json({
    id: "setRole",
    method: "PATCH",
    path: "/v1/roles/{name}",
    summary: "Change a role, creating it if need be. Null removes a setting.",
    access: "admin",
    body: roleChange,
    result: "RoleChange",
    answer({ cluster, target, body: change }) {
      const { error } = nameSchema.safeParse(target);
      if (error) throw new InputError(`the role ${quote(target)} ${error.issues[0]?.message}`);
      return cluster.master({ type: "setRole", name: target, change: changeOf(change) });
    },
  }),
  json({
    id: "removeRole",
    method: "DELETE",
    path: "/v1/roles/{name}",
    summary: "Forget a role that has no work, schedules or secrets. Its usage stays.",
    access: "admin",
    result: "RemovedRole",
    async answer({ cluster, target: name }) {
      const { jobs, ...others } = await cluster.batch({ type: "countInRole", role: name });
      const left = Object.entries({ "unended jobs": jobs, ...others })
        .filter(([, count]) => count > 0)
        .map(([what, count]) => `${what} (${count})`);
      if (left.length === 0) return cluster.master({ type: "removeRole", name });
      throw new HttpError("conflict", `the role ${name} still has ${left.join(" and ")}`);
    },
  }),
  json({
    id: "showRoleDefaults",
    method: "GET",
    path: "/v1/role-defaults",
    summary: "What a role has, of each setting that it has not been given.",
    access: "user",
    result: "RoleDefaults",
    answer: ({ cluster }) => cluster.master({ type: "showRoleDefaults" }),
  }),
  json({
    id: "setRoleDefaults",
    method: "PATCH",
    path: "/v1/role-defaults",
    summary: "Change those defaults, for present and future roles. Null removes a setting.",
    access: "admin",
    body: roleChange,
    result: "RoleDefaultsChange",
    answer: ({ cluster, body }) =>
      cluster.master({ type: "setRoleDefaults", change: changeOf(body) }),
  }),
  json({
    id: "listFrameworks",
    method: "GET",
    path: "/v1/frameworks",
    summary: "Registered frameworks.",
    access: "user",
    result: "Frameworks",
    answer: ({ cluster }) => cluster.master({ type: "listFrameworks" }),
  }),
  json({
    id: "listAgents",
    method: "GET",
    path: "/v1/agents",
    summary: "Agents, in order of name.",
    access: "user",
    query: z.strictObject({ cursor: z.string().optional(), limit: pageSize }),
    result: "AgentPage",
    async answer({ cluster, query: { cursor, limit } }) {
      const agents = await cluster.master({ type: "listAgents", after: cursor, limit });
      return { agents, cursor: agents[limit - 1]?.name ?? null };
    },
  }),
  json({
    id: "drainAgent",
    method: "POST",
    path: "/v1/agents/{name}/drain",
    summary:
      "Start no more tasks on an agent, move its services, and requeue the rest at the deadline. " +
      "With `at`, that begins then, and until then only tasks that will end in time start there.",
    access: "admin",
    body: z.strictObject({ deadline: duration.optional(), at: drainTime.optional() }),
    result: "Agent",
    async answer({ cluster, target: name, body }) {
      const agent = await cluster.master({
        type: "drainAgent",
        name,
        deadlineMs: body.deadline,
        at: body.at,
      });
      if (agent.state !== "draining") return agent;
      // The drain has begun, whether or not the scheduler can say this.
      const waitsFor = await cluster
        .batch({ type: "listTiedInstances", agent: name })
        .catch(() => []);
      return waitsFor.length > 0 ? { ...agent, waitsFor } : agent;
    },
  }),
  json({
    id: "resumeAgent",
    method: "POST",
    path: "/v1/agents/{name}/resume",
    summary: "Undo a drain.",
    access: "admin",
    result: "Agent",
    answer: ({ cluster, target }) => cluster.master({ type: "resumeAgent", name: target }),
  }),
  json({
    id: "removeAgent",
    method: "DELETE",
    path: "/v1/agents/{name}",
    summary: "Forget an agent.",
    access: "admin",
    result: "Name",
    answer: ({ cluster, target }) => cluster.master({ type: "removeAgent", name: target }),
  }),
];
