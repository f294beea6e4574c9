import * as z from "zod";
import { HttpError } from "../http/errors.ts";
import { streaming } from "../http/route.ts";
import { flag, integer } from "../http/words.ts";
import { streamLogs } from "../logs/stream.ts";

const count = z.int().nonnegative();
const common = {
  component: z.string().optional(),
  stream: z.enum(["stdout", "stderr"]).optional(),
};

export const LOG_ROUTES = [
  streaming({
    id: "readLogs",
    method: "GET",
    path: "/v1/jobs/{job}/logs",
    summary: "A job's output as plain bytes. The connection is cut if some cannot be read.",
    access: "team",
    query: z.strictObject({
      ...common,
      follow: flag.optional(),
      tail: integer(0).optional(),
      task: integer(0).optional(),
    }),
    contentType: "application/octet-stream",
    async *stream(context) {
      let missing: string | undefined;
      for await (const { header, bytes } of streamLogs(context, context.query)) {
        if (header.type === "missing") missing ??= header.message;
        yield bytes ?? "";
      }
      if (missing) throw new HttpError("not-found", missing);
    },
  }),
  streaming({
    id: "readFramedLogs",
    method: "POST",
    path: "/v1/jobs/{job}/logs",
    summary: "A job's output in frames that keep tasks and streams apart, from a given position.",
    access: "team",
    body: z.strictObject({
      ...common,
      follow: z.boolean().optional(),
      tail: count.optional(),
      task: count.optional(),
      from: z
        .strictObject({
          cursor: count,
          caughtUp: z.boolean(),
          offsets: z.array(z.tuple([z.string(), count])),
        })
        .optional(),
    }),
    forReaders: true,
    contentType: "application/vnd.allot.logs",
    heartbeat: "\n",
    failure: (error) => `${JSON.stringify({ type: "error", ...error })}\n`,
    async *stream(context) {
      for await (const { header, bytes } of streamLogs(context, context.body, context.body.from)) {
        const line = `${JSON.stringify(header)}\n`;
        yield bytes ? [line, bytes] : line;
      }
    },
  }),
];
