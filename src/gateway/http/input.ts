/** Reads and checks what a request brings. */
import { randomUUID } from "node:crypto";
import type { IncomingMessage } from "node:http";
import * as z from "zod";
import { MAX_INPUT_BYTES } from "../../api/wire.ts";
import { quote } from "../../job-file/errors.ts";
import { MAX_JOB_BYTES } from "../../job-file/job.ts";
import { HttpError } from "./errors.ts";
import type { Route } from "./route.ts";

/** Of any body but a job file. */
export const MAX_BODY_BYTES = 4 << 20;
/** Of one from a caller who has shown no token. */
const MAX_PUBLIC_BYTES = 1 << 10;
export const MAX_KEY_CHARS = 255;
const BODY_TIMEOUT_MS = 300_000;

const nothing = z.strictObject({});

export function readQuery(route: Route, query: Record<string, string[]>): unknown {
  const pairs = Object.entries(query).map(([name, values]) => {
    if (values.length > 1) throw new HttpError("invalid", `${quote(name)} is given twice`);
    return [name, values[0]];
  });
  return check(route.query ?? nothing, Object.fromEntries(pairs));
}

function maxBytesOf({ body, access }: Route): number {
  if (access === "public") return MAX_PUBLIC_BYTES;
  if (body === "bytes") return MAX_INPUT_BYTES;
  return body === "job-file" ? MAX_JOB_BYTES : MAX_BODY_BYTES;
}

/** The most that reading its body may hold in memory. */
export function mostBytesOf(route: Route, { headers }: IncomingMessage): number {
  const said = headers["transfer-encoding"] ? Infinity : Number(headers["content-length"] ?? 0);
  return Math.min(said, maxBytesOf(route));
}

/** `asSent` is for the audit log, and so never a job file, which may hold its user's secrets. */
export async function readBody(
  route: Route,
  request: IncomingMessage,
): Promise<{ body: unknown; asSent?: string }> {
  if (route.method === "GET") return { body: undefined };
  if (route.body === "upload") return { body: request };
  const bytes = await readBytes(request, maxBytesOf(route));
  if (route.body === "bytes") return { body: bytes };
  if (route.body === "job-file") return { body: parseJson(bytes) };
  if (route.isBodySecret) return { body: checkUnquoted(route.body ?? nothing, bytes) };
  const json = bytes.length === 0 ? {} : parseJson(bytes);
  const body = check(route.body ?? nothing, json);
  const asSent = JSON.stringify(json);
  return asSent === "{}" ? { body } : { body, asSent };
}

export function readKey(route: Route, header: string | undefined): string {
  if (!route.takesKey) return "";
  if (header === undefined) return randomUUID();
  if (header !== "" && header.length <= MAX_KEY_CHARS) return header;
  throw new HttpError("invalid", `Idempotency-Key must be 1 to ${MAX_KEY_CHARS} characters long`);
}

function check(schema: z.ZodType, value: unknown): unknown {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const [issue] = error.issues;
  const place = issue?.path.length ? `${issue.path.join(".")}: ` : "";
  if (issue?.code !== "unrecognized_keys") throw new HttpError("invalid", place + issue?.message);
  throw new HttpError("invalid", `${place}unknown key ${quote(issue.keys[0] ?? "")}`);
}

function checkUnquoted(schema: z.ZodType, bytes: Uint8Array): unknown {
  try {
    return schema.parse(parseJson(bytes));
  } catch {
    throw new HttpError("invalid", 'the body must be JSON in UTF-8, like {"value": "TEXT"}');
  }
}

const utf8 = new TextDecoder("utf-8", { fatal: true });

function parseJson(bytes: Uint8Array): unknown {
  try {
    return JSON.parse(utf8.decode(bytes));
  } catch (error) {
    throw new HttpError("invalid", `the body is not JSON in UTF-8: ${(error as Error).message}`);
  }
}

export function readBytes(request: IncomingMessage, maxBytes: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const limit = maxBytes < 1 << 20 ? `${maxBytes >> 10} KiB` : `${maxBytes >> 20} MiB`;
    const refuse = (): void =>
      reject(new HttpError("too-large", `the request is over the limit of ${limit}`));
    if (request.destroyed) return reject(new HttpError("invalid", "the body was cut short"));
    if (Number(request.headers["content-length"]) > maxBytes) refuse();
    const timer = setTimeout(() => request.destroy(new Error("too slow")), BODY_TIMEOUT_MS).unref();
    request.once("close", () => clearTimeout(timer));
    let chunks: Buffer[] = [];
    let size = 0;
    // The rest of a refused body is read and dropped, or its sender might never see the answer.
    request.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size <= maxBytes) return void chunks.push(chunk);
      if (size - chunk.length <= maxBytes) refuse();
      chunks = [];
    });
    request.on("end", () => resolve(Buffer.concat(chunks)));
    request.on("error", () => reject(new HttpError("invalid", "the body was cut short")));
  });
}
