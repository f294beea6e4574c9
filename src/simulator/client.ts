import type { Actor, Effect, Input, Time } from "../actors/actor.ts";
import { type Address, address, BATCH, LEADER } from "../protocol/address.ts";
import {
  type Answer,
  type BatchRequest,
  isBatchRequest,
  type MasterRequest,
  type Request,
  type Results,
} from "../protocol/requests.ts";
import type { StepOrder } from "../protocol/steps.ts";
import type { Shell } from "./shell.ts";
import type { World } from "./world.ts";

const RESEND_MS = 500;

export type ClusterRequestType = (BatchRequest | MasterRequest | StepOrder)["type"];

/** A request, spelled so that its type can be inferred. */
export type Asking<Type extends ClusterRequestType> = Request & { readonly type: Type };

interface OpenRequest {
  readonly to: Address;
  readonly request: Request;
  readonly onAnswer: (answer: Answer<unknown>) => void;
  firstSentAtMs?: number;
  sendAtMs: number;
}
type OpenRequests = Map<string, OpenRequest>;

/** Asks as a gateway does: again and again, under one id, until an answer is not `unavailable`. */
export class Client {
  readonly #calls: OpenRequests = new Map();
  readonly #shell: Shell;
  #made = 0;

  constructor(world: World, name: string) {
    this.#shell = world.start({
      name,
      create: (instance): Actor<OpenRequests> => ({
        address: address("gateway", name, instance),
        state: this.#calls,
        step,
        wakeAtMs,
        snapshot: () => null,
      }),
    });
  }

  get unanswered(): Request[] {
    return Array.from(this.#calls.values(), (call) => call.request);
  }

  /** Returns a function that gives up on it. */
  send<Type extends ClusterRequestType>(
    request: Asking<Type>,
    onAnswer: (answer: Answer<Results[Type]>) => void,
    to: Address = isBatchRequest(request) ? BATCH : LEADER,
  ): () => void {
    const id = `r${++this.#made}`;
    this.#calls.set(id, {
      to,
      request,
      onAnswer: (answer) => onAnswer(answer as Answer<Results[Type]>),
      sendAtMs: Number.NEGATIVE_INFINITY,
    });
    this.#shell.wake();
    return () => this.#calls.delete(id);
  }
}

function step(calls: OpenRequests, inputs: readonly Input[], { nowMs }: Time): Effect[] {
  for (const input of inputs) {
    if (input.type !== "frame" || input.frame.type !== "reply") continue;
    const { id, answer } = input.frame;
    const call = calls.get(id);
    if (!call || ("refusal" in answer && answer.refusal.code === "unavailable")) continue;
    calls.delete(id);
    call.onAnswer(answer);
  }
  const effects: Effect[] = [];
  for (const [id, call] of calls) {
    if (call.sendAtMs > nowMs) continue;
    call.sendAtMs = nowMs + RESEND_MS;
    call.firstSentAtMs ??= nowMs;
    const request = withTimeLeft(call.request, nowMs - call.firstSentAtMs);
    effects.push({ type: "send", to: call.to, frame: { type: "request", id, request } });
  }
  return effects;
}

/** A repeat starts the receiver's wait again. */
function withTimeLeft(request: Request, elapsedMs: number): Request {
  if (!("waitMs" in request) || !request.waitMs) return request;
  return { ...request, waitMs: Math.max(0, request.waitMs - elapsedMs) };
}

function wakeAtMs(calls: OpenRequests): number {
  let atMs = Number.POSITIVE_INFINITY;
  for (const call of calls.values()) atMs = Math.min(atMs, call.sendAtMs);
  return atMs;
}
