import * as z from "zod";
import { aboutJob, json } from "../http/route.ts";
import { flag, integer } from "../http/words.ts";
import { sizeOf, terminalQuery } from "./attachment.ts";

export const INPUT_ROUTES = [
  json({
    id: "writeInput",
    method: "POST",
    path: "/v1/jobs/{job}/input",
    summary: "Send input to a job that was submitted to take some, and show that its client lives.",
    access: "owner",
    query: z.strictObject({
      attempt: integer(1).optional(),
      offset: integer(0).prefault("0"),
      last: flag.optional(),
      shown: integer(0).optional(),
      ...terminalQuery,
    }),
    body: "bytes",
    result: "InputReceipt",
    async answer(context) {
      const { cluster, services, query } = context;
      const size = sizeOf(query);
      const reader = await services.readers.find(cluster, aboutJob(context));
      if (!reader) return { attempt: null, offset: 0 };
      const { agentId, attempt, ...task } = reader;
      // Offsets are an attempt's own, so the client must learn of a new one before it writes.
      if (attempt !== query.attempt) return { attempt, offset: 0 };
      const input = {
        offset: query.offset,
        bytes: context.body as Uint8Array<ArrayBuffer>,
        isLast: query.last,
        shown: query.shown,
      };
      const taken = await cluster.input(agentId, { type: "writeInput", ...task, ...input, size });
      return { attempt, offset: taken.offset };
    },
  }),
];
