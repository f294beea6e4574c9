import type { IncomingMessage } from "node:http";
import * as z from "zod";
import type { Collected } from "../../api/files.ts";
import {
  MAX_ARCHIVE_BYTES,
  parseResultName,
  resultName,
  resultsPrefix,
} from "../../files/names.ts";
import { renewSent } from "../../files/sent.ts";
import { quote } from "../../job-file/errors.ts";
import { isDigest } from "../../protocol/digest.ts";
import { HttpError } from "../http/errors.ts";
import { json, type RouteContext, streaming } from "../http/route.ts";
import { takeUpload } from "../http/upload.ts";
import { integer } from "../http/words.ts";

type Context = RouteContext<unknown, unknown>;

function sentOf({ caller: { user }, target: digest }: Context) {
  if (isDigest(digest)) return { user, digest };
  throw new HttpError("invalid", `${quote(digest)} is not sha256: and the tar's SHA-256 in hex`);
}

async function listResults({ cluster, services, target }: Context) {
  const { id: job, user } = await cluster.ownership(target);
  const listed = await services.blobs.list(resultsPrefix({ user, job }));
  const results = listed.flatMap(({ name, bytes }) => {
    const result = parseResultName(name);
    return result ? [{ ...result, name, bytes }] : [];
  });
  return results.sort((a, b) => a.component.localeCompare(b.component) || a.index - b.index);
}

function show(job: string, results: Collected["tasks"]): Collected {
  return {
    job,
    tasks: results.map(({ component, index, bytes }) => ({ component, index, bytes })),
  };
}

const oneTask = { component: z.string(), task: integer(0) };

export const FILE_ROUTES = [
  json({
    id: "findSent",
    method: "GET",
    path: "/v1/files/{name}",
    summary: "Whether the caller has sent the tar with this digest. If so, it is kept for longer.",
    access: "user",
    result: "Sent",
    async answer(context) {
      const sent = sentOf(context);
      if (await renewSent(context.services.blobs, sent)) return { digest: sent.digest };
      throw new HttpError("not-found", `${sent.digest} is not stored`);
    },
  }),
  json({
    id: "sendFiles",
    method: "PUT",
    path: "/v1/files/{name}",
    summary:
      "Store a tar under its digest, for jobs to `send`. With `bytes`, one too large is refused at once.",
    access: "user",
    forJobs: true,
    query: z.strictObject({ bytes: integer(0, MAX_ARCHIVE_BYTES).optional() }),
    body: "upload",
    result: "Sent",
    async answer(context) {
      const { services, query, body } = context;
      const sent = sentOf(context);
      await takeUpload(services, body as IncomingMessage, "these files", async (tar) => {
        if (await renewSent(services.blobs, sent)) return;
        await services.quotas.check(sent.user, query.bytes ?? 0);
        await (await import("../../files/store.ts")).storeSent(services, sent, tar);
      });
      return { digest: sent.digest };
    },
  }),
  json({
    id: "listCollected",
    method: "GET",
    path: "/v1/jobs/{job}/files",
    summary: "The tasks whose collected files are stored.",
    access: "owner",
    result: "Collected",
    answer: async (context) => show(context.target, await listResults(context)),
  }),
  streaming({
    id: "fetchCollected",
    method: "GET",
    path: "/v1/jobs/{job}/files/tar",
    summary: "What one task collected, as a tar. The connection is cut if it cannot all be read.",
    access: "owner",
    query: z.strictObject(oneTask),
    contentType: "application/x-tar",
    async *stream({ cluster, services, target, query: { component, task: index } }) {
      const { id: job, user } = await cluster.ownership(target);
      const name = resultName({ user, job, component, index });
      const tar = parseResultName(name) && (await services.blobs.get(name));
      if (!tar) throw new HttpError("not-found", `no files of ${component}[${index}] are stored`);
      yield "";
      yield* tar;
    },
  }),
  json({
    id: "removeCollected",
    method: "DELETE",
    path: "/v1/jobs/{job}/files",
    summary: "Remove what a job's tasks have collected: all of it, or that of the given tasks.",
    access: "owner",
    body: z.strictObject({
      tasks: z.array(z.strictObject({ component: z.string(), index: z.int() })).optional(),
    }),
    result: "Collected",
    async answer(context) {
      const keyOf = (task: { component: string; index: number }) =>
        `${task.index} ${task.component}`;
      const named = context.body.tasks && new Set(context.body.tasks.map(keyOf));
      const going = (await listResults(context)).filter((one) => named?.has(keyOf(one)) ?? true);
      for (const { name } of going) await context.services.quotas.remove(name);
      return show(context.target, going);
    },
  }),
];
