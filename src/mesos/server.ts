/** The Mesos v1 HTTP API, on a port of its own. Each subscriber becomes an ordinary framework. */
import type { IncomingMessage, ServerResponse } from "node:http";
import { isIPv4 } from "node:net";
import type { MesosCall } from "../frameworks/mesos/messages.ts";
import type { MesosScheduler, TaskChange } from "../frameworks/mesos/state.ts";
import { type Caller, type Keyring, ONLY_JOINS, ONLY_READS } from "../gateway/access/auth.ts";
import { Guard, type GuardOptions } from "../gateway/access/guard.ts";
import { HttpError, STATUS_OF } from "../gateway/http/errors.ts";
import { readBytes } from "../gateway/http/input.ts";
import { type ListenOptions, listen } from "../gateway/http/listener.ts";
import { onClose } from "../gateway/http/output.ts";
import { messageOf } from "../runtime/log.ts";
import * as codec from "./codec.ts";
import { Leadership } from "./leader.ts";
import { Refusal } from "./refusal.ts";
import { SchedulerApi } from "./scheduler-api.ts";
import { HEARTBEAT_SECONDS, Stream } from "./stream.ts";
import { getState, OLD_VIEWS, OPERATOR_VIEWS, type Picture, showTask, VERSION } from "./views.ts";

const MAX_BODY_BYTES = 16 * 2 ** 20;
const LEADER_CHECK_MS = 500;

interface MesosOptions extends ListenOptions, GuardOptions {
  /** With this, no token is asked for. */
  readonly everyoneAs?: Pick<Caller, "user" | "admin"> | undefined;
}

export async function startMesos(
  options: MesosOptions,
): Promise<{ url: string; close(): Promise<void> }> {
  // Clients keep their call connections for as long as they are subscribed, and do not retry.
  // Node's other two limits would close one that has yet to carry a call. The guard bounds those.
  const timeouts = { keepAliveTimeout: 0, headersTimeout: 0, requestTimeout: 0 };
  const listener = await listen(options, timeouts);
  const { server, host, port } = listener;
  const keyring = options.everyoneAs ? openToAll(options.everyoneAs) : options.keyring;
  const guard = new Guard(
    { ...options, keyring, instance: `${options.instance}-mesos` },
    listener.anonymous,
  );
  const api = new MesosApi({ ...options, host, port }, guard);
  server.on("request", api.serve);
  return {
    url: listener.url,
    async close() {
      await api.close();
      await listener.close();
      guard.auditor.close();
    },
  };
}

function openToAll({ user, admin }: Pick<Caller, "user" | "admin">): Keyring {
  const caller = { user, admin, roles: [], token: "" };
  return {
    authenticate: () => caller,
    findToken: async () => undefined,
    watch: () => () => {},
    close() {},
  };
}

/** Mesos's clients give a principal and a secret. The secret is the token, and says who they are. */
function secretOf({ headers }: IncomingMessage): string {
  const basic = /^Basic (\S+)$/i.exec(headers.authorization ?? "")?.[1] ?? "";
  const credentials = Buffer.from(basic, "base64").toString();
  return credentials.slice(credentials.indexOf(":") + 1);
}

function maySee({ user, admin }: Caller, { owner }: MesosScheduler): boolean {
  return admin || owner.user === user;
}

function asRefusal({ code, message, retryAfterSeconds }: HttpError): Refusal {
  if (code === "unauthorized") {
    const challenge = { "WWW-Authenticate": 'Basic realm="mesos"' };
    return new Refusal(401, "Give an allot token as the secret", challenge);
  }
  const headers = retryAfterSeconds ? { "Retry-After": `${retryAfterSeconds}` } : undefined;
  return new Refusal(STATUS_OF[code], message, headers);
}

class MesosApi {
  readonly #options: MesosOptions;
  readonly #guard: Guard;
  readonly #leadership: Leadership;
  readonly #scheduler: SchedulerApi;
  readonly #masterInfo: Picture["masterInfo"];
  readonly #watchers = new Map<Stream, Caller>();
  readonly #timer: NodeJS.Timeout;

  constructor(options: MesosOptions, guard: Guard) {
    const { bus, name, instance, host, port, log } = options;
    // Mesos's own messages have room for no other kind of address. Clients then go by the name.
    const dotted = isIPv4(host) ? host : "0.0.0.0";
    const ip = Buffer.from(dotted.split(".").map(Number)).readUInt32LE();
    const address = { hostname: host, ip: dotted, port };
    const pid = `master@${host}:${port}`;
    const masterInfo = { ...address, id: instance, ip, pid, version: VERSION, address };
    this.#options = options;
    this.#guard = guard;
    this.#masterInfo = masterInfo;
    this.#leadership = new Leadership(bus, name, instance, `${host}:${port}`, log);
    this.#scheduler = new SchedulerApi({ bus, log, guard, masterInfo, observe: this.#observe });
    this.#timer = setInterval(() => void this.#checkLead(), LEADER_CHECK_MS).unref();
  }

  readonly serve = (request: IncomingMessage, response: ServerResponse): void => {
    this.#route(request, response).catch((error) => this.#refuse(response, error));
  };

  /** Each path is also served under `/master`. */
  async #route(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [path = ""] = (request.url ?? "").split("?");
    const route = path.replace(/^\/master/, "");
    if (route === "/health") return void response.end();
    if (route === "/version") return sendJson(response, { version: VERSION });
    if (route === "/redirect") return this.#leadership.redirect("", true);
    const view = OLD_VIEWS.get(route);
    if (!view && route !== "/api/v1" && route !== "/api/v1/scheduler")
      throw new Refusal(404, "Not found");
    const caller = await this.#admit(request, response, path);
    if (view) return sendJson(response, view(await this.#picture(caller)));
    if (route === "/api/v1") return this.#operate(caller, request, response);
    const call = (await this.#read(caller, request, "Call")) as MesosCall;
    const mayAskAgents = call.type === "RECONCILE" || call.type === "KILL";
    const agents = mayAskAgents ? await this.#leadership.agents() : [];
    this.#scheduler.serve(call, new Set(agents.map(({ id }) => id)), caller, request, response);
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await this.#drop();
    this.#leadership.close();
  }

  async #admit(request: IncomingMessage, response: ServerResponse, path: string): Promise<Caller> {
    const guard = this.#guard;
    await this.#leadership.redirect(path);
    const caller = await guard.identify(request, secretOf, response);
    if (caller.isAgent || (caller.isReadOnly && request.method !== "GET")) {
      const why = caller.isAgent ? ONLY_JOINS : ONLY_READS;
      guard.auditor.refused({ caller, request, action: "mesosCall", target: path }, why);
      throw new Refusal(403, why);
    }
    if (request.socket.destroyed) throw new Refusal(400, "The connection is closed");
    onClose(response, guard.limiter.requests.take(caller.user));
    const unwatch = guard.keyring.watch(caller, () => {
      // A stream ends cleanly, which is what makes its client come back and be told why.
      if (response.headersSent) response.end();
      else request.socket.destroy();
    });
    onClose(response, unwatch);
    return caller;
  }

  async #read({ user }: Caller, request: IncomingMessage, name: codec.Incoming): Promise<unknown> {
    if (request.method !== "POST") throw new Refusal(405, "Expecting POST", { Allow: "POST" });
    const encoding = codec.encodingOfBody(request.headers["content-type"]);
    const said = Number(request.headers["content-length"] ?? Infinity);
    const release = this.#guard.limiter.bytes.take(user, Math.min(said, MAX_BODY_BYTES));
    return codec.decode(name, encoding, await readBytes(request, MAX_BODY_BYTES).finally(release));
  }

  async #picture(caller: Caller): Promise<Picture> {
    const agents = await this.#leadership.agents();
    this.#scheduler.retireRemoved();
    const { subscriptions, retired } = this.#scheduler;
    const frameworks = Array.from(subscriptions.values(), ({ state }) => state);
    return {
      masterInfo: this.#masterInfo,
      agents,
      frameworks: frameworks.filter((one) => maySee(caller, one)),
      retired: [...retired.values()].filter((one) => maySee(caller, one)),
    };
  }

  async #operate(
    caller: Caller,
    request: IncomingMessage,
    response: ServerResponse,
  ): Promise<void> {
    const { type } = (await this.#read(caller, request, "OperatorCall")) as { type?: string };
    if (type === undefined) throw new Refusal(400, "Expecting 'type' to be present");
    const encoding = codec.encodingAccepted(request.headers.accept);
    const picture = await this.#picture(caller);
    const key = type.toLowerCase();
    if (type !== "SUBSCRIBE") {
      const payload = OPERATOR_VIEWS.get(key)?.(picture);
      if (payload === undefined) throw new Refusal(501, "allot does not support this call");
      response
        .writeHead(200, { "Content-Type": encoding })
        .end(codec.encode("OperatorResponse", encoding, { type, [key]: payload }));
      return;
    }
    const release = this.#guard.limiter.streams.take(caller.user);
    const stream = new Stream(response, "OperatorEvent", encoding);
    this.#watchers.set(stream, caller);
    stream.onClose(release);
    stream.onClose(() => this.#watchers.delete(stream));
    const subscribed = {
      get_state: getState(picture),
      heartbeat_interval_seconds: HEARTBEAT_SECONDS,
    };
    stream.open({ type: "SUBSCRIBED", subscribed });
  }

  readonly #observe = (framework: MesosScheduler, { task, status }: TaskChange): void => {
    for (const [stream, caller] of this.#watchers) {
      if (!maySee(caller, framework)) continue;
      const task_updated = { framework_id: { value: framework.id }, status, state: status?.state };
      stream.send(
        status
          ? { type: "TASK_UPDATED", task_updated }
          : { type: "TASK_ADDED", task_added: { task: showTask(framework, task) } },
      );
    }
  };

  /** Once another master leads, streams end, so that clients subscribe again and are redirected. */
  async #checkLead(): Promise<void> {
    if (this.#scheduler.subscriptions.size + this.#watchers.size === 0) return;
    const { name } = this.#options;
    if (((await this.#leadership.leader()) ?? name) !== name) await this.#drop();
  }

  #drop(): Promise<void> {
    for (const stream of this.#watchers.keys()) stream.end();
    return this.#scheduler.dropAll();
  }

  #refuse(response: ServerResponse, thrown: unknown): void {
    const error = thrown instanceof HttpError ? asRefusal(thrown) : thrown;
    if (!(error instanceof Refusal))
      this.#options.log.error({ problem: messageOf(error) }, "a Mesos call failed");
    const { status, message, headers } =
      error instanceof Refusal ? error : new Refusal(500, "Internal error");
    if (response.headersSent) response.destroy();
    else
      response
        .writeHead(status, { "Content-Type": "text/plain; charset=utf-8", ...headers })
        .end(message);
  }
}

function sendJson(response: ServerResponse, value: unknown): void {
  response.writeHead(200, { "Content-Type": codec.JSON_TYPE }).end(codec.toAsciiJson(value));
}
