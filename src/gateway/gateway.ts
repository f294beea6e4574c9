/** The HTTP API. It keeps no state of the cluster's, so any master's gateway serves any request. */
import { setMaxListeners } from "node:events";
import { getRequestListener, type HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { type Context, Hono } from "hono";
import { InputError, quote } from "../job-file/errors.ts";
import { address } from "../protocol/address.ts";
import { messageOf } from "../runtime/log.ts";
import type { Blobs, Bus } from "../runtime/ports.ts";
import { createRequester } from "../runtime/requests.ts";
import type { Authenticate, Caller } from "./auth.ts";
import { type Cluster, clusterFor } from "./cluster.ts";
import { HttpError } from "./errors.ts";
import { EventHub } from "./events.ts";
import { readBody, readKey, readQuery } from "./input.ts";
import { type ListenOptions, listen } from "./listener.ts";
import { AGENT_PATIENCE_MS } from "./logs/source.ts";
import { sendBytes, sendError, sendJson, sendStream } from "./output.ts";
import { Readers } from "./readers.ts";
import { createRelay } from "./relay/relay.ts";
import type { Route, Services } from "./route.ts";
import { ROUTES } from "./routes/table.ts";

export const MAX_STREAMS = 1000;
const KEEP_ALIVE_MS = 60_000;
const HEADERS_TIMEOUT_MS = 60_000;
/** For an image over a slow link. Other bodies have a shorter limit of their own. */
const UPLOAD_TIMEOUT_MS = 6 * 3_600_000;

export interface GatewayOptions extends ListenOptions {
  readonly bus: Bus;
  /** Where images go. */
  readonly blobs: Blobs;
  /** Of the master that hosts it. */
  readonly name: string;
  readonly instance: string;
  readonly authenticate: Authenticate;
  readonly describe: Services["describe"];
  readonly maxStreams?: number;
  /** How long a reader of logs waits for a silent agent. */
  readonly agentPatienceMs?: number;
}

export interface Gateway {
  readonly url: string;
  /** Cuts every connection; clients go on through another gateway. */
  close(): Promise<void>;
}

type Exchange = Context<{ Bindings: HttpBindings }>;

const NOBODY: Caller = { user: "", admin: false };

/** Rejects with the socket's own error, such as EADDRINUSE, if it cannot listen. */
export async function startGateway(options: GatewayOptions): Promise<Gateway> {
  const { bus, name, instance } = options;
  const listener = await listen(options, {
    keepAliveTimeout: KEEP_ALIVE_MS,
    headersTimeout: HEADERS_TIMEOUT_MS,
    requestTimeout: UPLOAD_TIMEOUT_MS,
  });
  const { server } = listener;
  const services: Services = {
    url: listener.url,
    requester: createRequester(bus, address("gateway", name, instance)),
    logRequester: createRequester(bus, address("gateway", name, `${instance}-logs`)),
    events: new EventHub(bus),
    readers: new Readers(),
    blobs: options.blobs,
    uploads: new Set(),
    agentPatienceMs: options.agentPatienceMs ?? AGENT_PATIENCE_MS,
    describe: options.describe,
  };
  // An embedded cluster runs in its user's process, whose Request and Response are not ours.
  const { fetch } = createApp(options, services);
  server.on("request", getRequestListener(fetch, { overrideGlobalObjects: false }));
  const relay = createRelay(options);
  server.on("upgrade", relay.upgrade);

  let closed: Promise<void> | undefined;
  const close = async (): Promise<void> => {
    relay.close();
    await listener.close();
    services.requester.close();
    services.logRequester.close();
  };
  return { url: services.url, close: () => (closed ??= close()) };
}

function createApp(options: GatewayOptions, services: Services): Hono<{ Bindings: HttpBindings }> {
  const { authenticate, log, maxStreams = MAX_STREAMS } = options;
  let streams = 0;

  async function serve(context: Exchange, route: Route | undefined, signal: AbortSignal) {
    const { req, env } = context;
    const caller = route?.access === "public" ? NOBODY : await identify(context, authenticate);
    if (!route) throw new HttpError("not-found", `no route for ${req.method} ${quote(req.path)}`);
    const cluster = clusterFor(services.requester, signal);
    const target = await authorize(route, caller, req.param("target") ?? "", cluster);
    const query = readQuery(route, req.queries());
    const key = readKey(route, env.incoming.headers["idempotency-key"]?.toString());
    const body = await readBody(route, env.incoming);
    const call = {
      services,
      cluster,
      caller,
      target,
      query,
      body,
      key,
      signal,
      headers: env.incoming.headers,
    };
    if ("answer" in route) return sendJson(env.outgoing, 200, await route.answer(call));
    if ("respond" in route) return sendBytes(env.outgoing, route, await route.respond(call));
    if (streams >= maxStreams) {
      throw new HttpError("full", `this gateway has its limit of ${maxStreams} streams open`);
    }
    streams++;
    return sendStream(env.outgoing, route, call).finally(() => streams--);
  }

  function explain(error: unknown, route: Route | undefined): HttpError {
    if (error instanceof HttpError) return error;
    if (error instanceof InputError) return new HttpError("invalid", error.message);
    log.error({ route: route?.id, problem: messageOf(error), err: error }, "a request failed");
    return new HttpError("internal", "the gateway failed; its log has the cause");
  }

  const handlerOf = (route?: Route) => async (context: Exchange) => {
    const { outgoing } = context.env;
    const hangUp = new AbortController();
    setMaxListeners(0, hangUp.signal);
    outgoing.once("close", () => outgoing.writableFinished || hangUp.abort());
    await serve(context, route, hangUp.signal).catch((error) => {
      if (hangUp.signal.aborted) return;
      sendError(
        outgoing,
        explain(error, route),
        route && "stream" in route ? route.failure : undefined,
      );
    });
    return RESPONSE_ALREADY_SENT;
  };

  const app = new Hono<{ Bindings: HttpBindings }>();
  for (const route of ROUTES) {
    app.on(route.method, route.path.replace(/\{\w+\}/, ":target"), handlerOf(route));
  }
  return app.notFound(handlerOf());
}

async function identify({ env }: Exchange, authenticate: Authenticate): Promise<Caller> {
  const token = /^Bearer +(\S+)$/i.exec(env.incoming.headers.authorization ?? "")?.[1];
  if (!token) throw new HttpError("unauthorized", "send a token, as Authorization: Bearer TOKEN");
  const caller = await authenticate(token);
  if (!caller) throw new HttpError("unauthorized", "the cluster does not know this token");
  return caller;
}

/** Returns the target to act on: for a job, the very one that was checked. */
async function authorize(
  { access }: Route,
  { user, admin }: Caller,
  target: string,
  cluster: Cluster,
): Promise<string> {
  if (access === "agent") throw new HttpError("forbidden", "only an agent's token may do this");
  if (admin || access === "public" || access === "user") return target;
  if (access === "admin") throw new HttpError("forbidden", "only an admin may do this");
  const job = await cluster.batch({ type: "showJob", user, job: target });
  if (job.user !== user) throw new HttpError("forbidden", `job ${job.id} belongs to ${job.user}`);
  return job.id;
}
