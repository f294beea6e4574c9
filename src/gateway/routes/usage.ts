import * as z from "zod";
import { parseDate } from "../../job-file/date.ts";
import { readBy } from "../../job-file/read-by.ts";
import { USAGE_GROUPS } from "../../protocol/states.ts";
import { json } from "../http/route.ts";

export const USAGE_ROUTES = [
  json({
    id: "usage",
    method: "GET",
    path: "/v1/usage",
    summary: "Resource-hours by user or role, allocated and really used. They outlive the jobs.",
    access: "user",
    query: z.strictObject({
      since: z
        .string()
        .describe("A day in UTC, like 2025-03-01")
        .transform(readBy(parseDate))
        .optional(),
      by: z.enum(USAGE_GROUPS).default("user"),
    }),
    result: "Usage",
    answer: ({ cluster, query: { since, by } }) =>
      cluster.batch({ type: "usage", by, sinceMs: since }),
  }),
];
