/** The way of one request: who calls, whether they may, the route, and the audit log. */
import { setMaxListeners } from "node:events";
import type { RequestListener } from "node:http";
import { getRequestListener, type HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { type Context, Hono } from "hono";
import { GATEWAYS_HEADER } from "../../api/gateways.ts";
import { InputError, quote } from "../../job-file/errors.ts";
import { type Logger, messageOf } from "../../runtime/log.ts";
import type { AuditedAction } from "../access/audit.ts";
import {
  bearerOf,
  type Caller,
  isTeammate,
  NOT_FOR_JOBS,
  ONLY_JOINS,
  ONLY_READS,
  owns,
} from "../access/auth.ts";
import { accountOf, type Guard } from "../access/guard.ts";
import { type Cluster, clusterFor } from "../cluster/cluster.ts";
import { HttpError, STATUS_OF } from "./errors.ts";
import { mostBytesOf, readBody, readKey, readQuery } from "./input.ts";
import { onClose, sendBytes, sendError, sendJson, sendStream } from "./output.ts";
import type { Route, Services } from "./route.ts";

const NOBODY: Caller = { user: "", admin: false, roles: [], token: "" };

type Env = { Bindings: HttpBindings };

interface Server {
  servicesFor(user: string): Services;
  readonly guard: Guard;
  readonly log: Logger;
}

/** Hono finds the route. The answer is written to Node's own response, for its back-pressure. */
export function createListener(routes: readonly Route[], server: Server): RequestListener {
  const handlerOf = (route?: Route) => async (hono: Context<Env>) => {
    await new Exchange(server, hono, route).run();
    return RESPONSE_ALREADY_SENT;
  };
  const app = new Hono<Env>();
  for (const route of routes) {
    app.on(route.method, route.path.replace(/\{\w+\}/, ":target"), handlerOf(route));
  }
  return getRequestListener(app.notFound(handlerOf()).fetch, {
    // For HTTP/1.0, as health checks speak it, which names no host.
    hostname: "gateway",
    // An embedded cluster shares its globals with the program around it.
    overrideGlobalObjects: false,
    errorHandler() {
      const error = { code: "invalid", message: "the request's path or host is malformed" };
      return Response.json({ error }, { status: STATUS_OF.invalid });
    },
  });
}

class Exchange {
  readonly #server: Server;
  readonly #hono: Context<Env>;
  readonly #route: Route | undefined;
  readonly #stop = new AbortController();
  /** What it holds of its user's limits, until the last byte of the answer has left. */
  readonly #held: (() => void)[] = [];
  #isClosed = false;
  #caller = NOBODY;
  #isAudited = false;

  constructor(server: Server, hono: Context<Env>, route: Route | undefined) {
    this.#server = server;
    this.#hono = hono;
    this.#route = route;
  }

  async run(): Promise<void> {
    const { outgoing } = this.#hono.env;
    const { signal } = this.#stop;
    setMaxListeners(0, signal);
    onClose(outgoing, () => {
      this.#isClosed = true;
      for (const release of this.#held) release();
      if (!outgoing.writableFinished) this.#stop.abort();
    });
    try {
      await this.#serve();
    } catch (error) {
      if (this.#isClosed) return;
      const route = this.#route;
      const failure = this.#explain(signal.aborted ? signal.reason : error);
      if (failure.code === "forbidden" && !this.#isAudited) {
        this.#server.guard.auditor.refused(this.#audited(), failure.message);
      }
      sendError(outgoing, failure, route && "stream" in route ? route.failure : undefined);
    }
  }

  async #serve(): Promise<void> {
    const { req, env } = this.#hono;
    const { servicesFor, guard } = this.#server;
    const route = this.#route;
    if (route?.access !== "public") {
      this.#caller = await guard.identify(env.incoming, bearerOf, env.outgoing);
    } else if (route.method !== "GET") {
      guard.countAnonymous(env.incoming);
    }
    if (!route) throw new HttpError("not-found", `no route for ${req.method} ${quote(req.path)}`);
    if (this.#isClosed) return;
    if (route.access !== "public") this.#takeRoom(route);
    const [caller, { signal }] = [this.#caller, this.#stop];
    const services = servicesFor(caller.user);
    const gateways = route.access === "public" ? undefined : services.joining?.gatewayList?.();
    if (gateways) env.outgoing.setHeader(GATEWAYS_HEADER, gateways);
    const cluster = clusterFor(services, caller, signal);
    const { target, isAnothers } = await authorize(route, caller, this.#target(), cluster);
    const query = readQuery(route, req.queries());
    const { headers } = env.incoming;
    const key = readKey(route, headers["idempotency-key"]?.toString());
    const { body, asSent } = await readBody(route, env.incoming);
    const context = { services, cluster, caller, target, query, body, key, signal, headers };
    const isUse = route.method === "GET" || "stream" in route || route.body === "bytes";
    if (isAnothers && isUse) await guard.auditor.note({ ...this.#audited(), target });
    if ("stream" in route) return sendStream(env.outgoing, route, context);
    if ("respond" in route) return sendBytes(env.outgoing, route, await route.respond(context));
    const isPrivileged = route.access === "admin" || (caller.admin && route.audited === true);
    this.#isAudited = !isUse && (isPrivileged || isAnothers || route.audited === "always");
    const details = asSent ?? (route.body === "job-file" ? undefined : asDetails(query));
    const answer = this.#isAudited
      ? guard.auditor.around({ ...this.#audited(), target, details }, () => route.answer(context))
      : route.answer(context);
    sendJson(env.outgoing, 200, await answer);
  }

  #takeRoom(route: Route): void {
    const { keyring, limiter } = this.#server.guard;
    const { incoming } = this.#hono.env;
    const account = accountOf(this.#caller);
    this.#held.push(("stream" in route ? limiter.streams : limiter.requests).take(account));
    if (route.body === "upload") this.#held.push(limiter.uploads.take(account));
    else this.#held.push(limiter.bytes.take(account, mostBytesOf(route, incoming)));
    const unwatch = keyring.watch(this.#caller, (why) => {
      this.#stop.abort(why);
      if (!incoming.complete) incoming.destroy();
    });
    this.#held.push(unwatch);
  }

  #target(): string {
    return this.#hono.req.param("target") ?? "";
  }

  #audited(): AuditedAction {
    const { incoming: request } = this.#hono.env;
    const action = this.#route?.id ?? "";
    return { caller: this.#caller, request, action, target: this.#target() };
  }

  #explain(error: unknown): HttpError {
    if (error instanceof HttpError) return error;
    if (error instanceof InputError) return new HttpError("invalid", error.message);
    const fields = { route: this.#route?.id, problem: messageOf(error), err: error };
    this.#server.log.error(fields, "a request failed");
    return new HttpError("internal", "the gateway failed; its log has the cause");
  }
}

function asDetails(query: unknown): string | undefined {
  return Object.keys(query as object).length > 0 ? JSON.stringify(query) : undefined;
}

/** The target to act on: for a job, the very one that was checked. */
async function authorize(
  {
    access,
    method,
    forJobs = access === "owner" || access === "team" || (access === "user" && method === "GET"),
    forReaders = method === "GET",
  }: Route,
  caller: Caller,
  target: string,
  cluster: Cluster,
): Promise<{ target: string; isAnothers: boolean }> {
  const { user, admin, isAgent = false } = caller;
  if (caller.isReadOnly && !forReaders) throw new HttpError("forbidden", ONLY_READS);
  if (caller.job && !forJobs) throw new HttpError("forbidden", NOT_FOR_JOBS);
  if (isAgent !== (access === "agent")) {
    throw new HttpError("forbidden", isAgent ? ONLY_JOINS : "this needs an agent's token");
  }
  if (access === "admin" && !admin) throw new HttpError("forbidden", "only an admin may do this");
  if (access !== "owner" && access !== "team") return { target, isAnothers: false };
  const job = await cluster.ownership(target);
  if (owns(caller, job)) return { target: job.id, isAnothers: job.user !== user };
  if (caller.job && job.user === user) {
    const problem = `job ${caller.job.id} did not submit job ${job.id}, and so may not act on it`;
    throw new HttpError("forbidden", `${problem}: for more, set ALLOT_TOKEN`);
  }
  // An update may end the sharing, so that is never remembered.
  const isOperator = isTeammate(
    caller,
    await cluster.batch({ type: "showJob", user, job: job.id }),
  );
  if (isOperator && access === "team") return { target: job.id, isAnothers: true };
  const more = isOperator ? ": you may read its logs, scale, restart, roll back and cancel it" : "";
  throw new HttpError("forbidden", `job ${job.id} belongs to ${job.user}${more}`);
}
