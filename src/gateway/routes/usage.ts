import * as z from "zod";
import { USAGE_GROUPS } from "../../protocol/states.ts";
import { HttpError } from "../http/errors.ts";
import { json } from "../http/route.ts";
import { day } from "../http/words.ts";

export const USAGE_ROUTES = [
  json({
    id: "usage",
    method: "GET",
    path: "/v1/usage",
    summary: "Resource-hours by user or role, allocated and really used. They outlive the jobs.",
    access: "user",
    query: z.strictObject({
      since: day.optional(),
      until: day.optional().describe("The first day that is left out"),
      by: z.enum(USAGE_GROUPS).default("user"),
    }),
    result: "Usage",
    answer({ cluster, query: { since, until, by } }) {
      if ((until ?? Infinity) <= (since ?? -Infinity))
        throw new HttpError(
          "invalid",
          "until is the first day left out, so it must be after since",
        );
      return cluster.batch({ type: "usage", by, sinceMs: since, untilMs: until });
    },
  }),
];
