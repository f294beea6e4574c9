/** HTTP to whichever gateway answers. Every request of the API is safe to send again. */
import http, { type ClientRequest, type IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import PQueue from "p-queue";
import { GATEWAYS_HEADER } from "../api/gateways.ts";
import { unlessItThrows } from "../protocol/errors.ts";
import { backOffMs } from "../protocol/time.ts";
import { AllotError, type ErrorCode } from "./errors.ts";
import type { Endpoint } from "./locate.ts";

export interface Patience {
  /** How long to keep trying a cluster that has answered before, or says that it is recovering. */
  readonly retryForMs: number;
  /** How long one gateway may be silent, beyond the time that it was asked to wait. */
  readonly silenceMs: number;
}

export interface ApiRequest {
  readonly method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  readonly path: string;
  readonly query?: object | undefined;
  /** Sent as JSON, unless it is bytes. */
  readonly body?: unknown;
  /** In place of `body`, for one too large to hold. */
  readonly upload?: (() => AsyncIterable<Uint8Array>) | undefined;
  readonly key?: string | undefined;
  /** An older gateway passes it over. */
  readonly prefer?: "return=minimal" | "if-possible" | undefined;
  readonly waitMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** A gateway gives up on the cluster after 10 s, and an election may take 7. */
const DEFAULT_PATIENCE: Patience = { retryForMs: 30_000, silenceMs: 15_000 };
const CONNECT_TIMEOUT_MS = 3000;
const FIRST_PAUSE_MS = 25;
const MAX_PAUSE_MS = 1000;
const PAGE_ITEMS = 1000;
const MAX_ANSWER_BYTES = 256 << 20;
/** Each takes a socket. Further ones wait their turn. */
const MAX_CALLS_AT_ONCE = 256;
const MAX_WAITS_AT_ONCE = 2000;

/** What all requests to one gateway share. */
interface Connector {
  readonly request: typeof http.request;
  readonly agent: http.Agent;
  readonly hostname: string;
  readonly port: string;
  /** The path under which a proxy serves it. */
  readonly prefix: string;
}

/** This gateway did not serve the request, but another may, or this one later. */
export class Interrupted extends Error {}

/** The user is past a limit, so nothing was done. The gateway has said when to ask again. */
export class Throttled extends Interrupted {
  readonly #afterMs: number;

  constructor(message: string, afterMs: number) {
    super(message);
    this.#afterMs = afterMs;
  }

  /** Waits its time, and up to half more, so that callers spread out. Throws if that is too long. */
  async waitOut(giveUpAtMs: number, signal: AbortSignal): Promise<void> {
    if (performance.now() + this.#afterMs > giveUpAtMs) throw new AllotError("full", this.message);
    const pauseMs = Math.max(FIRST_PAUSE_MS, this.#afterMs) * (1 + Math.random() / 2);
    await sleep(pauseMs, undefined, { signal }).catch(() => signal.throwIfAborted());
  }
}

export class Transport {
  readonly patience: Patience;
  readonly #endpoint: Endpoint;
  readonly #connectors = new Map<string, Connector>();
  readonly #closed = new AbortController();
  readonly #calls = new PQueue({ concurrency: MAX_CALLS_AT_ONCE });
  /** Apart, so that no wait holds up the call that would end it. */
  readonly #waits = new PQueue({ concurrency: MAX_WAITS_AT_ONCE });
  /** The endpoint's, and then those that it has learnt of. */
  #urls: readonly string[];
  /** The last list of gateways that it heard, or recalled from an earlier run. */
  #listed: string | undefined;
  #current = 0;
  #everConnected: boolean;

  constructor(endpoint: Endpoint, patience: Partial<Patience> = {}) {
    this.#endpoint = endpoint;
    this.#urls = endpoint.urls;
    this.#everConnected = endpoint.isOwn === true;
    this.patience = { ...DEFAULT_PATIENCE, ...patience };
  }

  json<Result>(apiRequest: ApiRequest): Promise<Result> {
    const { signal, waitMs } = apiRequest;
    const attempt = async (url: string): Promise<Result> =>
      parseAnswer(await readAll(await this.open(url, apiRequest)), url);
    return (waitMs ? this.#waits : this.#calls).add(() => this.persist(signal, attempt), {
      signal,
    });
  }

  /** The items of a list that comes in pages, each under `key` and with a cursor to the next. */
  async *list<Item>(
    path: string,
    key: string,
    filter: object = {},
    limit = Infinity,
  ): AsyncGenerator<Item, void> {
    let cursor: unknown;
    for (let left = limit; left > 0 && cursor !== null; ) {
      const query = { ...filter, cursor, limit: Math.min(left, PAGE_ITEMS) };
      const page = await this.json<Record<string, unknown>>({ method: "GET", path, query });
      const items = page[key] as Item[];
      yield* items;
      left -= items.length;
      cursor = page.cursor;
    }
  }

  /** Runs `attempt` on each gateway in turn, for as long as it throws Interrupted. */
  async persist<Result>(
    signal: AbortSignal | undefined,
    attempt: (url: string) => Promise<Result>,
  ): Promise<Result> {
    let giveUpAt: number | undefined;
    for (let tries = 1, pauses = 0; ; tries++) {
      this.#throwIfStopped(signal);
      const url = this.#urls[this.#current];
      if (url === undefined) throw this.#unreachable("it has no gateway");
      try {
        return await attempt(url);
      } catch (error) {
        this.#throwIfStopped(signal);
        if (!(error instanceof Interrupted)) throw error;
        giveUpAt ??= performance.now() + this.patience.retryForMs;
        if (error instanceof Throttled) {
          const closed = this.#closed.signal;
          await error.waitOut(giveUpAt, signal ? AbortSignal.any([signal, closed]) : closed);
          continue;
        }
        if (this.#listed === undefined) await this.#recall();
        this.leave(url);
        if (tries % this.#urls.length !== 0) continue;
        // A cluster that was never there is down, and its user should hear so at once.
        if (!this.#everConnected || performance.now() >= giveUpAt) {
          throw this.#unreachable(error.message);
        }
      }
      const pauseMs = backOffMs(pauses++, FIRST_PAUSE_MS, MAX_PAUSE_MS);
      await sleep(pauseMs, undefined, { signal }).catch(() => this.#throwIfStopped(signal));
    }
  }

  /** Moves on to the next gateway, unless another request has already. */
  leave(url: string): void {
    const urls = this.#urls;
    if (urls[this.#current] === url) this.#current = (this.#current + 1) % urls.length;
  }

  /** Resolves with a successful response, its body unread. */
  async open(url: string, apiRequest: ApiRequest): Promise<IncomingMessage> {
    const response = await this.#send(url, apiRequest);
    this.#everConnected = true;
    const listed = response.headers[GATEWAYS_HEADER];
    // One that comes through a proxy or a tunnel may be unable to reach them, or not meant to.
    const isNews = typeof listed === "string" && listed !== this.#listed && listed.includes(url);
    if (isNews && this.#learn(listed)) {
      await (await import("./learnt-gateways.ts")).keepGateways(this.#endpoint, listed);
    }
    const status = response.statusCode ?? 0;
    if (status >= 200 && status < 300) return response;
    const error = errorIn(await readAll(response));
    if (error) throw toError(error.code, error.message, response);
    // What a proxy in front of a gateway says when that one is gone.
    if (status >= 502 && status <= 504) throw new Interrupted(`HTTP status ${status}`);
    throw notAllot(url);
  }

  close(): void {
    this.#closed.abort(new AllotError("unreachable", "the connection to the cluster was closed"));
    for (const { agent } of this.#connectors.values()) agent.destroy();
  }

  /** Tells whether any is new. Its token goes only to those that the cluster's authority vouches for. */
  #learn(listed: string): boolean {
    const { urls: given, ca, isExact } = this.#endpoint;
    this.#listed = listed;
    if (ca === undefined || isExact) return false;
    const isNew = (url: string): boolean =>
      URL.parse(url)?.protocol === "https:" && !given.includes(url);
    const inUse = this.#urls[this.#current] ?? "";
    this.#urls = [...given, ...listed.split(",").filter(isNew)];
    this.#current = Math.max(0, this.#urls.indexOf(inUse));
    return this.#urls.length > given.length;
  }

  async #recall(): Promise<void> {
    if (this.#endpoint.ca === undefined) return;
    const kept = await (await import("./learnt-gateways.ts")).recallGateways(this.#endpoint);
    this.#learn(this.#listed ?? kept);
  }

  async #connectorFor(url: string): Promise<Connector> {
    const client = url.startsWith("https:") ? await import("node:https") : http;
    const { hostname, port, pathname } = new URL(url);
    const connector = this.#connectors.get(url) ?? {
      request: client.request,
      agent: new client.Agent({ keepAlive: true, noDelay: true, ...trustOf(this.#endpoint) }),
      hostname: hostname.replace(/^\[|\]$/g, ""),
      port,
      prefix: pathname.replace(/\/$/, ""),
    };
    this.#connectors.set(url, connector);
    return connector;
  }

  async #send(url: string, apiRequest: ApiRequest): Promise<IncomingMessage> {
    const connector = this.#connectors.get(url) ?? (await this.#connectorFor(url));
    this.#throwIfStopped(apiRequest.signal);
    const { body, type } = encode(apiRequest.body);
    const headers: http.OutgoingHttpHeaders = { authorization: `Bearer ${this.#endpoint.token}` };
    if (body) headers["content-type"] = type;
    if (body) headers["content-length"] = body.length;
    if (apiRequest.prefer) headers.prefer = apiRequest.prefer;
    if (apiRequest.key) headers["idempotency-key"] = apiRequest.key;
    const { agent, hostname, port } = connector;
    const path = connector.prefix + apiRequest.path + queryString(apiRequest.query);
    const options = {
      method: apiRequest.method,
      hostname,
      port,
      path,
      agent,
      headers,
      signal: apiRequest.signal,
    };
    const silenceMs = this.patience.silenceMs + (apiRequest.waitMs ?? 0);
    return new Promise((resolve, reject) => {
      const request = connector.request(options, resolve);
      const giveUp = (): void => void request.destroy(new Error("no answer in time"));
      request.setTimeout(silenceMs, giveUp);
      request.once("socket", (socket) => {
        // A write can fail after an early refusal, when Node has stopped listening.
        if (!request.reusedSocket) socket.on("error", () => {});
        if (!socket.connecting) return;
        const timer = setTimeout(giveUp, CONNECT_TIMEOUT_MS);
        request.once("close", () => clearTimeout(timer));
        socket.once("connect", () => clearTimeout(timer));
      });
      request.on("error", (error: NodeJS.ErrnoException) => {
        // It was there, and may have acted on the request: only asking again can tell.
        if (error.code === "ECONNRESET") this.#everConnected = true;
        reject(failureOf(error, url));
      });
      if (!apiRequest.upload) return void request.end(body);
      stream(apiRequest.upload(), request).catch((error) => {
        reject(error);
        request.destroy();
      });
    });
  }

  #throwIfStopped(signal: AbortSignal | undefined): void {
    signal?.throwIfAborted();
    this.#closed.signal.throwIfAborted();
  }

  #unreachable(cause: string): AllotError {
    const { dir } = this.#endpoint;
    const message = dir
      ? `the cluster in ${dir} does not answer (${cause}): start it with \`allot up\``
      : `the cluster at ${this.#urls.join(", ")} does not answer (${cause})`;
    return new AllotError("unreachable", message);
  }
}

/** Options for TLS. The cluster's own authority takes the place of the system's. */
export function trustOf({ ca }: Endpoint): { ca?: string } {
  return ca === undefined ? {} : { ca };
}

/** What a connection's error means. Asking again does not mend a certificate, or a wrong scheme. */
export function failureOf(error: NodeJS.ErrnoException, url: string): Error {
  const { code = "" } = error;
  const refusal = (problem: string): Error => new AllotError("unreachable", problem);
  if (UNKNOWN_ISSUER.test(code)) {
    const cure = "set ALLOT_CA to the cluster's ca.pem";
    return refusal(`the certificate of ${url} is not trusted: ${cure}`);
  }
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID") {
    const { cert } = error as { cert?: { subjectaltname?: string } };
    return refusal(`the certificate of ${url} is for another host (${cert?.subjectaltname})`);
  }
  if (/CERT/.test(code)) return refusal(`the certificate of ${url} is refused: ${error.message}`);
  if (/wrong version number|packet length too long/.test(error.message)) {
    return refusal(`${url} does not speak TLS: try http://`);
  }
  // That is all that a gateway with TLS does on hearing plain HTTP.
  const hint = code === "ECONNRESET" && url.startsWith("http:") ? "; with TLS, use https://" : "";
  return new Interrupted(inWords(error) + hint);
}

const UNKNOWN_ISSUER = /SELF_SIGNED|^UNABLE_TO_(GET_ISSUER|VERIFY_LEAF)|^CERT_SIGNATURE_FAILURE/;

/** The client's reading of an error code of the HTTP API. */
export function toError(code: string, message: string, response?: IncomingMessage): Error {
  const seconds = response?.statusCode === 429 ? response.headers["retry-after"] : undefined;
  if (seconds && /^\d+$/.test(seconds)) return new Throttled(message, 1000 * Number(seconds));
  if (code === "unavailable") return new Interrupted(message);
  return new AllotError(CODES.get(code) ?? "internal", message);
}

const CODES: ReadonlyMap<string, ErrorCode> = new Map([
  ["invalid", "invalid"],
  ["too-large", "invalid"],
  ["not-found", "not-found"],
  ["conflict", "conflict"],
  ["full", "full"],
  ["unauthorized", "unauthorized"],
  ["forbidden", "unauthorized"],
]);

export function parseAnswer<Result>(text: string, url: string): Result {
  try {
    return JSON.parse(text) as Result;
  } catch {
    throw notAllot(url);
  }
}

/** Stops at an early answer, which is a refusal. Rejects only if the source fails. */
async function stream(source: AsyncIterable<Uint8Array>, request: ClientRequest): Promise<void> {
  let isOver = false;
  let wake = (): void => {};
  const stop = (): void => {
    isOver = true;
    wake();
  };
  request.on("drain", () => wake()).once("close", stop);
  request.once("response", (response) => {
    stop();
    if (!request.writableEnded) response.once("close", () => request.destroy());
  });
  for await (const chunk of source) {
    if (isOver) return;
    if (request.write(chunk)) continue;
    await new Promise<void>((resolve) => {
      wake = resolve;
    });
  }
  if (!isOver) request.end();
}

function encode(value: unknown): { body?: Uint8Array; type?: string } {
  if (value === undefined) return {};
  if (value instanceof Uint8Array) return { body: value, type: "application/octet-stream" };
  return { body: Buffer.from(JSON.stringify(value)), type: "application/json" };
}

export function notAllot(url: string): AllotError {
  return new AllotError("unreachable", `what answers at ${url} is not an allot cluster`);
}

function errorIn(text: string): { code: string; message: string } | undefined {
  const error = unlessItThrows(() => JSON.parse(text).error);
  return typeof error?.code === "string" && typeof error.message === "string" ? error : undefined;
}

function inWords(error: NodeJS.ErrnoException): string {
  if (error.code === "ECONNREFUSED") return "connection refused";
  if (error.code === "ECONNRESET" || error.code === "EPIPE") return "connection lost";
  return error.message.trim() || String(error.code);
}

function queryString(query: object = {}): string {
  const pairs = Object.entries(query).filter(([, value]) => value !== undefined);
  return pairs.length === 0 ? "" : `?${new URLSearchParams(pairs)}`;
}

function readAll(response: IncomingMessage): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    response.on("data", (chunk: Buffer) => {
      chunks.push(chunk);
      size += chunk.length;
      if (size <= MAX_ANSWER_BYTES) return;
      reject(new AllotError("internal", `an answer was over ${MAX_ANSWER_BYTES >> 20} MiB`));
      response.destroy();
    });
    response.on("end", () => resolve(Buffer.concat(chunks).toString()));
    response.on("error", (error) => reject(new Interrupted(inWords(error))));
  });
}
