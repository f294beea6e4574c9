import * as z from "zod";
import { parseJob } from "../../job-file/job.ts";
import { OVERLAPS } from "../../protocol/schedules.ts";
import type { Caller } from "../access/auth.ts";
import { HttpError } from "../http/errors.ts";
import { json } from "../http/route.ts";
import { pageSize } from "../http/words.ts";

const ofUser = { user: z.string().optional() };

/** Whose schedule is meant. */
function ownerFor(caller: Caller, user = caller.user): string {
  if (caller.admin || user === caller.user) return user;
  throw new HttpError("forbidden", "only an admin may change another user's schedules");
}

export const SCHEDULE_ROUTES = [
  json({
    id: "addSchedule",
    method: "PUT",
    path: "/v1/schedules/{name}",
    summary: "Submit a job at the times of a cron pattern, as the caller.",
    access: "user",
    audited: true,
    query: z.strictObject({
      cron: z.string(),
      tz: z.string().default("UTC"),
      overlap: z.enum(OVERLAPS).default("skip"),
    }),
    body: "job-file",
    takesKey: true,
    result: "Schedule",
    answer: ({ cluster, caller: { user }, target: name, key, query, body }) =>
      cluster.batch({ type: "addSchedule", user, name, key, ...query, spec: parseJob(body) }),
  }),
  json({
    id: "listSchedules",
    method: "GET",
    path: "/v1/schedules",
    summary: "Schedules, by user and name.",
    access: "user",
    forJobs: false,
    query: z.strictObject({ ...ofUser, cursor: z.string().optional(), limit: pageSize }),
    result: "SchedulePage",
    answer: ({ cluster, query: { user, cursor, limit } }) =>
      cluster.batch({ type: "listSchedules", ofUser: user, cursor, limit }),
  }),
  json({
    id: "removeSchedule",
    method: "DELETE",
    path: "/v1/schedules/{name}",
    summary: "Remove a schedule of the caller's or, for an admin, of `user`. Its jobs go on.",
    access: "user",
    audited: true,
    body: z.strictObject(ofUser),
    takesKey: true,
    result: "Name",
    answer: ({ cluster, caller, target: name, key, body }) =>
      cluster.batch({ type: "removeSchedule", user: ownerFor(caller, body.user), name, key }),
  }),
  json({
    id: "releaseSchedules",
    method: "POST",
    path: "/v1/schedules/release",
    summary:
      "End the hold of one schedule, or of all of the caller's or, for an admin, everyone's.",
    access: "user",
    audited: true,
    body: z.strictObject({ ...ofUser, name: z.string().optional() }),
    result: "Released",
    async answer({ cluster, caller, body: { user, name } }) {
      const isEveryones = caller.admin && user === undefined && name === undefined;
      const which = {
        user: isEveryones ? undefined : ownerFor(caller, user),
        name,
        roles: caller.admin ? undefined : [caller.user, ...caller.roles],
      };
      for (let released = 0; ; ) {
        const some = await cluster.batch({ type: "releaseSchedules", ...which });
        if (some.released === 0) return { released };
        released += some.released;
      }
    },
  }),
];
