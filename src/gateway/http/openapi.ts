/** The OpenAPI 3.1 document, from the route table and its schemas. */
import * as z from "zod";
import pkg from "../../../package.json" with { type: "json" };
import { JOB_FILE, RESULTS } from "../schemas/results.ts";
import { MAX_KEY_CHARS } from "./input.ts";
import type { Route } from "./route.ts";

const ref = (name: string): string => `#/components/schemas/${name}`;

const RETRY_AFTER = {
  "Retry-After": {
    description: "With 429, if nothing was done: the seconds after which to send it again",
    schema: { type: "integer" },
  },
};

export function describeApi(routes: readonly Route[]): { openapi: string; [key: string]: unknown } {
  const paths: Record<string, Record<string, unknown>> = {};
  for (const route of routes) {
    paths[route.path] = { ...paths[route.path], [route.method.toLowerCase()]: operation(route) };
  }
  return {
    openapi: "3.1.0",
    info: { title: "allot", version: pkg.version, description: pkg.description },
    security: [{ token: [] }],
    paths,
    components: {
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
      schemas: namedSchemas(),
    },
  };
}

function namedSchemas(): Record<string, unknown> {
  const registry = z.registry<{ id: string }>();
  for (const [id, schema] of Object.entries({ ...RESULTS, JobFile: JOB_FILE })) {
    registry.add(schema, { id });
  }
  // As input, objects stay open, and answers may gain fields without breaking a generated client.
  const { schemas } = z.toJSONSchema(registry, { uri: ref, io: "input" });
  return Object.fromEntries(
    Object.entries(schemas).map(([id, { $schema: _, $id: __, ...schema }]) => [id, schema]),
  );
}

function operation(route: Route): object {
  const content =
    "result" in route ? jsonOf({ $ref: ref(route.result) }) : { [route.contentType]: {} };
  const { body } = route;
  return {
    operationId: route.id,
    summary: route.summary,
    "x-access": route.access,
    security: route.access === "public" ? [] : undefined,
    parameters: parameters(route),
    requestBody: body && requestBody(body),
    responses: {
      200: { description: "Done", content },
      default: {
        description: "Refused, or failed",
        headers: RETRY_AFTER,
        content: jsonOf({ $ref: ref("Error") }),
      },
    },
  };
}

function requestBody(body: NonNullable<Route["body"]>): object {
  if (body === "job-file") return { required: true, content: jsonOf({ $ref: ref("JobFile") }) };
  if (typeof body !== "string") return { required: false, content: jsonOf(inputSchema(body)) };
  return { required: body === "upload", content: { "application/octet-stream": {} } };
}

function parameters({ path, query, takesKey }: Route): object[] {
  const all: object[] = [];
  const name = /\{(\w+)\}/.exec(path)?.[1];
  if (name) {
    const description = name === "job" ? "An id, or `last` for the caller's latest job" : undefined;
    all.push({ name, in: "path", required: true, description, schema: { type: "string" } });
  }
  for (const [name, schema] of Object.entries((query && inputSchema(query).properties) ?? {})) {
    all.push({ name, in: "query", schema });
  }
  if (takesKey) {
    all.push({
      name: "Idempotency-Key",
      in: "header",
      description: "A request that is repeated with the same key takes effect once",
      schema: { type: "string", minLength: 1, maxLength: MAX_KEY_CHARS },
    });
  }
  return all;
}

function inputSchema(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io: "input" });
  return rest;
}

function jsonOf(schema: object): object {
  return { "application/json": { schema } };
}
