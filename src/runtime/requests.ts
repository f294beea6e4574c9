/** Requests and replies over a bus that may drop them, for callers and services that are not actors. */

import { randomBytes } from "node:crypto";
import { adapt } from "../protocol/adapt.ts";
import { type Address, kindOf, nameOf } from "../protocol/address.ts";
import { tooOldTo } from "../protocol/capabilities.ts";
import { decodeFrame, encodeFrame, type Unreadable } from "../protocol/codec.ts";
import type { Frame } from "../protocol/frame.ts";
import {
  type Answer,
  type Request,
  type Results,
  refusal,
  requestSchema,
} from "../protocol/requests.ts";
import { type Logger, messageOf, silentLogger, throttledWarning } from "./log.ts";
import type { Bus } from "./ports.ts";

export const MAX_REQUESTS_IN_FLIGHT = 20_000;
const FIRST_RESEND_MS = 250;
const RESEND_MS = 500;
/** A request that waits is silent by design, and is repeated only to notice a failover. */
const WAITING_RESEND_MS = 1000;
const UNAVAILABLE_RESEND_MS = 50;
/** A large request needs time to arrive before silence means anything. */
const RESEND_BYTES_PER_MS = 5000;

export interface RequestOptions {
  /** For the whole exchange, so it should exceed the request's own `waitMs`. */
  readonly timeoutMs: number;
  /** Added to each pause before a repeat, where that or its answer is costly. */
  readonly patienceMs?: number;
  /** Aborting rejects with the signal's reason. */
  readonly signal?: AbortSignal;
}

export interface Requester {
  /** Repeats the request until it is answered; at the timeout, the answer is `unavailable`. */
  request<T extends Request>(
    to: Address,
    request: T,
    options: RequestOptions,
  ): Promise<Answer<Results[T["type"]]>>;
  /** Answers every open request with `unavailable`. */
  close(): void;
}

interface Exchange {
  readonly to: Address;
  readonly request: Request;
  replied(answer: Answer<unknown>): void;
  /** The service has answered the stand-in. */
  foundOlder(service: Address): void;
  finish(answer: Answer<unknown>): void;
}

export function createRequester(bus: Bus, self: Address): Requester {
  const open = new Map<string, Exchange>();
  const prefix = randomBytes(6).toString("base64url");
  const closedAnswer = refusal("unavailable", "shutting down");
  let count = 0;
  let closed = false;

  const unsubscribe = bus.subscribe(self, (from, payload) => {
    const decoded = decodeFrame(payload);
    const reply = "frame" in decoded ? decoded.frame : unreadableReply(decoded);
    if (reply?.type !== "reply") return;
    const isStandIn = reply.id.endsWith(STAND_IN);
    const asked = open.get(isStandIn ? reply.id.slice(0, -STAND_IN.length) : reply.id);
    if (!asked || !answersFor(from, asked.to)) return;
    if (isStandIn) asked.foundOlder(from);
    else asked.replied(reply.answer as Answer<unknown>);
  });

  function exchange(to: Address, request: Request, options: RequestOptions) {
    const { timeoutMs, signal, patienceMs = 0 } = options;
    return new Promise<Answer<unknown>>((resolve, reject) => {
      signal?.throwIfAborted();
      const id = `${prefix}${count++}`;
      const startMs = performance.now();
      let last: Answer<unknown> | undefined;
      let timer: NodeJS.Timeout | undefined;
      let transferMs = 0;
      let isOlder = false;

      function release(): void {
        clearTimeout(timer);
        open.delete(id);
        signal?.removeEventListener("abort", abort);
      }
      function abort(): void {
        release();
        reject(signal?.reason);
      }
      function finish(answer: Answer<unknown>): void {
        release();
        resolve(answer);
      }
      function resendIn(delayMs: number): void {
        const leftMs = startMs + timeoutMs - performance.now();
        clearTimeout(timer);
        timer =
          delayMs + transferMs < leftMs
            ? setTimeout(() => send(performance.now() - startMs), delayMs + transferMs)
            : setTimeout(giveUp, Math.max(0, leftMs));
      }
      function giveUp(): void {
        finish(last ?? refusal("unavailable", `no answer to ${request.type} in ${timeoutMs} ms`));
      }
      function send(elapsedMs: number): void {
        const current = afterWaiting(request, elapsedMs);
        const payload = encodeFrame(frameFor(to, id, current, isOlder));
        transferMs = patienceMs + Math.floor(payload.length / RESEND_BYTES_PER_MS);
        bus.publish(to, self, payload);
        if ("waitMs" in current && current.waitMs) resendIn(WAITING_RESEND_MS);
        else resendIn(elapsedMs === 0 ? FIRST_RESEND_MS : RESEND_MS);
      }
      function replied(answer: Answer<unknown>): void {
        if ("refusal" in answer && answer.refusal.code === "unavailable") {
          last = answer;
          resendIn(UNAVAILABLE_RESEND_MS);
        } else finish(answer);
      }
      function foundOlder(service: Address): void {
        const { value, missing } = adapt(requestSchema, request, []);
        if (!value || missing.length > 0) return finish(tooOld(service, request));
        if (isOlder) return;
        isOlder = true;
        send(performance.now() - startMs);
      }

      send(0);
      open.set(id, { to, request, replied, foundOlder, finish });
      signal?.addEventListener("abort", abort);
    });
  }

  return {
    request<T extends Request>(to: Address, request: T, options: RequestOptions) {
      if (closed) return Promise.resolve(closedAnswer);
      if (open.size >= MAX_REQUESTS_IN_FLIGHT) {
        return Promise.resolve(refusal("full", `over ${MAX_REQUESTS_IN_FLIGHT} requests at once`));
      }
      return exchange(to, request, options) as Promise<Answer<Results[T["type"]]>>;
    },
    close() {
      closed = true;
      unsubscribe();
      for (const { finish } of open.values()) finish(closedAnswer);
    },
  };
}

/** Ends the id of a request that stands in for a newer one. */
const STAND_IN = "?";

/**
 * The first release drops a request that it does not know, and passes over a field that it does
 * not. So a newer request travels beside one that any release answers. Only a service that is too
 * old takes that one, and which of the two it has answered shows in the id. A request with
 * nothing newer but extras is then sent again, beside itself without them.
 */
function frameFor(to: Address, id: string, request: Request, isOlder: boolean): Frame {
  const { value, missing: needs } = adapt(requestSchema, request, []);
  if (value === request && needs.length === 0) return { type: "request", id, request };
  const newer = { id, needs, request };
  if (isOlder) return { type: "request", id, request: value as Request, newer };
  return { type: "request", id: id + STAND_IN, request: standInFor(to), newer };
}

function standInFor(to: Address): Request {
  if (kindOf(to) === "framework") return { type: "showJob", user: "", job: "0" };
  return { type: kindOf(to) === "master" ? "status" : "locate" };
}

function tooOld(service: Address, request: Request): Answer<unknown> {
  const who = { framework: "scheduler", master: "master" }[kindOf(service) as string] ?? "agent";
  const { missing } = adapt(requestSchema, request, []);
  const lack = tooOldTo(missing.length > 0 ? missing : [`answer ${request.type}`]);
  return refusal("conflict", `the ${who} is ${lack}: upgrade allot there, and start it anew`);
}

function unreadableReply({ answers, problem }: Unreadable): Frame | undefined {
  const answer = refusal("conflict", `cannot read the answer, which may be newer: ${problem}`);
  return answers === undefined ? undefined : { type: "reply", id: answers, answer };
}

/** Ids can be guessed, but the bus vouches for the sender. */
function answersFor(from: Address, to: Address): boolean {
  return kindOf(from) === kindOf(to) && [nameOf(from), "_"].includes(nameOf(to));
}

/** A repeat replaces the receiver's waiter, so it must ask only for what is left of the wait. */
function afterWaiting(request: Request, elapsedMs: number): Request {
  if (elapsedMs === 0 || !("waitMs" in request) || !request.waitMs) return request;
  return { ...request, waitMs: Math.max(0, Math.ceil(request.waitMs - elapsedMs)) };
}

/** `signal` aborts when a repeat of a waiting request replaces this one, or serving ends. */
export type RequestHandler = (
  request: Request,
  context: { readonly from: Address; readonly id: string; readonly signal: AbortSignal },
) => Answer<unknown> | Promise<Answer<unknown>>;

/** Answers requests sent to `self`. Returns a function that stops serving. */
export function serveRequests(
  bus: Bus,
  self: Address,
  handler: RequestHandler,
  log: Logger = silentLogger,
): () => void {
  const open = new Map<string, AbortController>();
  const warnUnreadable = throttledWarning(log, "cannot read a bus message");
  const warnFailed = throttledWarning(log, "a request failed");

  async function serve(from: Address, id: string, request: Request): Promise<void> {
    const reply = (answer: Answer<unknown>) =>
      bus.publish(from, self, encodeFrame({ type: "reply", id, answer }));
    const key = `${from} ${id}`;
    const earlier = open.get(key);
    // Starting slow work over on every repeat would never finish it.
    if (earlier && !("waitMs" in request && request.waitMs)) return;
    if (!earlier && open.size >= MAX_REQUESTS_IN_FLIGHT) {
      return reply(refusal("unavailable", `over ${MAX_REQUESTS_IN_FLIGHT} requests at once`));
    }
    earlier?.abort();
    const controller = new AbortController();
    const { signal } = controller;
    open.set(key, controller);
    try {
      const answer = await handler(request, { from, id, signal });
      if (!signal.aborted) reply(answer);
    } catch (error) {
      if (signal.aborted) return;
      warnFailed({ request: request.type, problem: messageOf(error) });
      reply(refusal("unavailable", messageOf(error)));
    } finally {
      if (open.get(key) === controller) open.delete(key);
    }
  }

  const unsubscribe = bus.subscribe(self, (from, payload) => {
    const decoded = decodeFrame(payload);
    if ("problem" in decoded) {
      if (decoded.reply) bus.publish(from, self, decoded.reply);
      return warnUnreadable({ from, problem: decoded.problem });
    }
    if (decoded.frame.type === "request") void serve(from, decoded.frame.id, decoded.frame.request);
  });
  return () => {
    unsubscribe();
    for (const controller of open.values()) controller.abort();
  };
}
