/** One row of the route table, which drives routing, validation, permissions and openapi.json. */
import type { IncomingHttpHeaders, OutgoingHttpHeaders } from "node:http";
import type * as z from "zod";
import type { Quotas } from "../../files/quotas.ts";
import type { Joining } from "../../protocol/joining.ts";
import type { Blobs } from "../../runtime/ports.ts";
import type { Requester } from "../../runtime/requests.ts";
import type { Caller, Ownership } from "../access/auth.ts";
import type { Cluster } from "../cluster/cluster.ts";
import type { EventHub } from "../cluster/events.ts";
import type { Observer } from "../dashboard/observer.ts";
import type { Surveyor } from "../health/survey.ts";
import type { Readers } from "../logs/readers.ts";
import type { ReadTurns } from "../logs/source.ts";
import type { StoredOutput } from "../logs/stored.ts";
import type { Rotator } from "../rotator.ts";
import type { RESULTS } from "../schemas/results.ts";

/**
 * `user`: any user's token. `owner`: that of the user of the job in the path, or an admin's.
 * `team`: the same or, if the job is shared, that of anyone in its role.
 * `agent`: an agent's token, which opens nothing else.
 */
type Access = "public" | "user" | "owner" | "team" | "admin" | "agent";

/** What lasts as long as the gateway. */
export interface Services {
  readonly url: string;
  readonly requester: Requester;
  /** One for each user, so that followers of logs cannot use up the room for other requests. */
  readonly logRequester: Requester;
  readonly readTurns: ReadTurns;
  readonly storedOutput: StoredOutput;
  /** Frees a little of a full disk. */
  readonly makeRoom: (() => void) | undefined;
  /** Of the jobs that were lately asked about, by id. */
  readonly owners: Map<string, Ownership>;
  readonly events: EventHub;
  readonly observer: Observer;
  readonly surveyor: Surveyor;
  readonly readers: Readers;
  readonly blobs: Blobs;
  readonly quotas: Quotas;
  /** The requests that are bringing an image, or files. */
  readonly uploads: Set<unknown>;
  readonly agentPatienceMs: number;
  readonly joining: Joining | undefined;
  readonly rotator: Rotator | undefined;
  describe(): { bus: "nats" | "embedded"; mesosUrl?: string | undefined; canNotify?: boolean };
}

/** What a route is given for one request. */
export interface RouteContext<Query, Body> {
  readonly services: Services;
  readonly cluster: Cluster;
  readonly caller: Caller;
  /** The one parameter in the path: a job's id, or a name. */
  readonly target: string;
  readonly query: Query;
  readonly body: Body;
  /** The Idempotency-Key, or a fresh one. */
  readonly key: string;
  readonly headers: IncomingHttpHeaders;
  /** Aborts when the caller hangs up. */
  readonly signal: AbortSignal;
}

/** No heartbeat comes between the parts of one chunk. */
type Chunk = string | Uint8Array | (string | Uint8Array)[];

interface Row<Query, Body> {
  /** OpenAPI's operationId. */
  readonly id: string;
  readonly method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** With the parameter as `{job}` or `{name}`. */
  readonly path: string;
  readonly summary: string;
  readonly access: Access;
  /** Whether a running task may call it. By default, it may read, and act as an `owner`. */
  readonly forJobs?: boolean;
  /** Whether a read-only token may call it. By default, it may GET. */
  readonly forReaders?: boolean;
  readonly query?: z.ZodType<Query>;
  /** A job file is checked by its own parser. `bytes` come whole, and an `upload` as a stream. */
  readonly body?: z.ZodType<Body> | "job-file" | "bytes" | "upload";
  readonly takesKey?: boolean;
  /** True: an admin may do more than a user, and so goes into the audit log. Or everyone does. */
  readonly audited?: boolean | "always";
  /** Neither the audit log nor an error may quote its body. */
  readonly isBodySecret?: boolean;
}

type ResultName = keyof typeof RESULTS;

export interface JsonRoute<Query, Body, Name extends ResultName> extends Row<Query, Body> {
  readonly result: Name;
  answer(context: RouteContext<Query, Body>): Promise<z.infer<(typeof RESULTS)[Name]>>;
}

export interface StreamRoute<Query, Body> extends Row<Query, Body> {
  readonly contentType: string;
  /** Sent after a silence. */
  readonly heartbeat?: string;
  /** Tells of a failure in the stream's own format. Without it, the connection is cut. */
  readonly failure?: (error: { code: string; message: string }) => string;
  /** A failure before the first chunk, which may be empty, becomes the HTTP status. */
  stream(context: RouteContext<Query, Body>): AsyncIterable<Chunk>;
}

export interface BytesAnswer {
  readonly body: string | Uint8Array;
  /** 200, unless given. */
  readonly status?: number;
  /** In lower case. They win over the usual ones, and over the route's content type. */
  readonly headers?: OutgoingHttpHeaders;
}

export interface BytesRoute<Query, Body> extends Row<Query, Body> {
  readonly contentType: string;
  respond(context: RouteContext<Query, Body>): Promise<BytesAnswer>;
}

export type Route =
  | JsonRoute<unknown, unknown, ResultName>
  | StreamRoute<unknown, unknown>
  | BytesRoute<unknown, unknown>;

export function bytes<Query, Body>(route: BytesRoute<Query, Body>): Route {
  return route;
}

export function json<Query, Body, Name extends ResultName>(
  route: JsonRoute<Query, Body, Name>,
): Route {
  return route;
}

export function streaming<Query, Body>(route: StreamRoute<Query, Body>): Route {
  return route;
}

/** The fields of a request about the job in the path. */
export function aboutJob(context: RouteContext<unknown, unknown>): { user: string; job: string } {
  return { user: context.caller.user, job: context.target };
}
