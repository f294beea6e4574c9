import * as z from "zod";
import { MAX_PAGE } from "../../protocol/requests.ts";
import { json } from "../http/route.ts";
import { pageSize } from "../http/words.ts";

const list = z.string().transform((text) => text.split(","));

const jobList = z
  .string()
  .regex(/^\d{1,15}(_\d{1,15})?(,\d{1,15}(_\d{1,15})?)*$/, "must be like 12,34_1")
  .describe("Ids of jobs or of a Slurm array's tasks, or JOB_INDEX, with commas between")
  .transform((text) =>
    text.split(",").map((item) => {
      const [id = 0, index] = item.split("_").map(Number);
      return { id, index };
    }),
  )
  .refine((jobs) => jobs.length <= MAX_PAGE, `may name at most ${MAX_PAGE}`);

export const QUEUE_ROUTES = [
  json({
    id: "listQueue",
    method: "GET",
    path: "/v1/queue",
    summary:
      "Jobs with their tasks, oldest first: those that have not ended, or had not at `since`.",
    access: "user",
    query: z.strictObject({
      jobs: jobList.optional(),
      users: list.optional(),
      names: list.optional(),
      since: z.iso.datetime({ offset: true }).transform(Date.parse).optional(),
      cursor: z
        .string()
        .regex(/^\d{1,15}\.\d{1,15}$/, "must be the cursor of the last page")
        .transform((text) => text.split(".").map(Number) as [number, number])
        .optional(),
      limit: pageSize,
    }),
    result: "QueuePage",
    answer: ({ cluster, query: { users, since, ...rest } }) =>
      cluster.batch({ type: "listQueue", ...rest, ofUsers: users, sinceMs: since }),
  }),
];
