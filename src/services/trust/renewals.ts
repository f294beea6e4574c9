/** How masters tell joined agents to renew their credentials now, and not within the hour. */
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { address, EVERYONE, kindOf } from "../../protocol/address.ts";
import { decodeFrame, encodeFrame } from "../../protocol/codec.ts";
import { generationsSchema } from "../../protocol/joining.ts";
import type { NatsConnection } from "../../runtime/nats/connection.ts";
import type { Bus } from "../../runtime/ports.ts";
import type { IssuedCredentials } from "./issued-credentials.ts";

/** With no `tokens`, `keys` or `servers`, it is for every agent. */
const callSchema = z.object({
  /** Each waits for a random part of this. */
  spreadMs: z.number().nonnegative(),
  /** Only for those that joined with a token of these ids. */
  tokens: z.array(z.string()).optional(),
  /** Only for those whose keys are older. */
  keys: generationsSchema.partial().optional(),
  /** Only for those that know of other NATS servers. */
  servers: z.array(z.string()).optional(),
});
export type RenewalCall = z.infer<typeof callSchema>;

const ID = "renew";
/** Between two renewals, however often they are called for. */
const MIN_PAUSE_MS = 1000;
const REFUSED_SPREAD_MS = 3000;
/** A server goes on refusing several times a second. */
const REFUSED_AGAIN_MS = 20_000;

/** It travels as a reply that nobody asked for, which the actors of every release ignore. */
export function askToRenew(bus: Bus, call: RenewalCall): void {
  const frame = encodeFrame({ type: "reply", id: ID, answer: { result: call } });
  bus.publish(EVERYONE, address("gateway", "keys", ID), frame);
}

function hearRenewalCalls(bus: Bus, hear: (call: RenewalCall) => void): () => void {
  return bus.subscribe(EVERYONE, (from, payload) => {
    const decoded = kindOf(from) === "gateway" ? decodeFrame(payload) : undefined;
    if (!decoded || !("frame" in decoded) || decoded.frame.type !== "reply") return;
    const { id, answer } = decoded.frame;
    const { data } = callSchema.safeParse(id === ID && "result" in answer && answer.result);
    if (data) hear(data);
  });
}

/** When an agent renews: at its usual time, when it is called to, or when the bus refuses it. */
export class Renewals {
  #issued: IssuedCredentials;
  #dueAtMs = Infinity;
  #refusalHeededAtMs = -Infinity;
  #wake = new AbortController();
  #onRefusal = (): void => {};

  constructor(issued: IssuedCredentials) {
    this.#issued = issued;
  }

  /** For as long as the connection is open. */
  listen({ bus, connection }: { bus: Bus; connection: NatsConnection }): void {
    hearRenewalCalls(bus, (call) => {
      if (this.#concerns(call)) this.#bringForward(call.spreadMs);
    });
    void this.#heedRefusals(connection);
  }

  async untilDue(issued: IssuedCredentials, pauseMs: number, signal: AbortSignal): Promise<void> {
    this.#issued = issued;
    const usualAtMs = performance.now() + pauseMs;
    await sleep(Math.min(pauseMs, MIN_PAUSE_MS), undefined, { signal });
    const wake = (): void => this.#wake.abort();
    signal.addEventListener("abort", wake);
    for (;;) {
      const leftMs = Math.min(usualAtMs, this.#dueAtMs) - performance.now();
      if (leftMs <= 0 || signal.aborted) break;
      this.#wake = new AbortController();
      await sleep(leftMs, undefined, { signal: this.#wake.signal }).catch(() => {});
    }
    signal.removeEventListener("abort", wake);
    signal.throwIfAborted();
    this.#dueAtMs = Infinity;
  }

  /** Resolves when the bus next refuses it. */
  untilRefused(): Promise<void> {
    return new Promise((resolve) => {
      this.#onRefusal = resolve;
    });
  }

  #concerns({ tokens, keys, servers }: RenewalCall): boolean {
    const { token = "", generations: own = { ca: 0, bus: 0 } } = this.#issued;
    if (tokens) return tokens.includes(token);
    if (servers) return String(servers) !== String(this.#issued.servers);
    return keys === undefined || own.ca < (keys.ca ?? 0) || own.bus < (keys.bus ?? 0);
  }

  /** A call that is repeated does not draw again, or a large cluster would all come at once. */
  #bringForward(spreadMs: number): void {
    if (this.#dueAtMs <= performance.now() + spreadMs) return;
    this.#dueAtMs = performance.now() + Math.random() * spreadMs;
    this.#wake.abort();
  }

  async #heedRefusals(connection: NatsConnection): Promise<void> {
    for await (const status of connection.status()) {
      if (status.type !== "error" || !/authoriz/i.test(status.error.message)) continue;
      this.#onRefusal();
      if (performance.now() < this.#refusalHeededAtMs + REFUSED_AGAIN_MS) continue;
      this.#refusalHeededAtMs = performance.now();
      this.#bringForward(REFUSED_SPREAD_MS);
    }
  }
}
