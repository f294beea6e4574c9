/** What one user may ask of one gateway, so that the rest of it stays the others'. */
import { ensure, keepNewest } from "../../protocol/collections.ts";
import { HttpError } from "../http/errors.ts";

export interface Limits {
  readonly requestsPerSecond: number;
  /** Waits among them. */
  readonly requestsAtOnce: number;
  /** Of events and logs. */
  readonly streams: number;
  /** Attached by WebSocket, or subscribed through the Mesos API. */
  readonly frameworks: number;
}

export const DEFAULT_LIMITS: Limits = {
  requestsPerSecond: 10_000,
  requestsAtOnce: 5000,
  streams: 1000,
  frameworks: 200,
};

/** This many seconds of a rate may be spent at once. */
const BURST_SECONDS = 10;
/** In all the requests that are being read or served. */
export const MAX_HELD_BYTES = 128 << 20;
const MAX_UPLOADS = 2;
/** For each address, of requests that are refused for their token, or that ask for a session. */
const ANONYMOUS_PER_SECOND = 50;
const MAX_BUCKETS = 20_000;
const RETRY_SECONDS = 1;

/** Token buckets. */
export class Rate {
  readonly #perSecond: number;
  readonly #burst: number;
  readonly #buckets = new Map<string, { left: number; atMs: number }>();

  constructor(perSecond: number, burst = perSecond * BURST_SECONDS) {
    this.#perSecond = perSecond;
    this.#burst = burst;
  }

  allows(key: string): boolean {
    const atMs = performance.now();
    const bucket = ensure(this.#buckets, key, () => ({ left: this.#burst, atMs }));
    keepNewest(this.#buckets, MAX_BUCKETS);
    const gained = ((atMs - bucket.atMs) * this.#perSecond) / 1000;
    bucket.left = Math.min(this.#burst, bucket.left + gained);
    bucket.atMs = atMs;
    if (bucket.left < 1) return false;
    bucket.left -= 1;
    return true;
  }
}

/** How much of one thing each user holds. */
class Quota {
  readonly #most: number;
  readonly #words: string;
  readonly #held = new Map<string, number>();

  constructor(most: number, words: string) {
    this.#most = most;
    this.#words = words;
  }

  has(user: string, amount = 1): boolean {
    return (this.#held.get(user) ?? 0) + amount <= this.#most;
  }

  check(user: string, amount = 1): void {
    if (!this.has(user, amount)) throw overLimit(this.#words);
  }

  /** Throws if there is no room. Returns what gives it back, to be called once. */
  take(user: string, amount = 1): () => void {
    this.check(user, amount);
    this.#add(user, amount);
    return () => this.#add(user, -amount);
  }

  #add(user: string, amount: number): void {
    const held = (this.#held.get(user) ?? 0) + amount;
    if (held === 0) this.#held.delete(user);
    else this.#held.set(user, held);
  }
}

export class Limiter {
  readonly requests: Quota;
  readonly streams: Quota;
  readonly frameworks: Quota;
  readonly connections: Quota;
  readonly bytes = new Quota(MAX_HELD_BYTES, `${MAX_HELD_BYTES >> 20} MiB of requests at once`);
  readonly uploads = new Quota(MAX_UPLOADS, `${MAX_UPLOADS} uploads at once`);
  readonly #perSecond: number;
  readonly #users: Rate;
  readonly #anonymous = new Rate(ANONYMOUS_PER_SECOND);

  constructor(limits: Partial<Limits> = {}) {
    const {
      requestsPerSecond = DEFAULT_LIMITS.requestsPerSecond,
      requestsAtOnce = DEFAULT_LIMITS.requestsAtOnce,
      streams = DEFAULT_LIMITS.streams,
      frameworks = DEFAULT_LIMITS.frameworks,
    } = limits;
    this.requests = new Quota(requestsAtOnce, `${requestsAtOnce} requests at once`);
    this.streams = new Quota(streams, `${streams} open streams`);
    this.frameworks = new Quota(frameworks, `${frameworks} attached frameworks`);
    const connections = requestsAtOnce + streams + frameworks;
    this.connections = new Quota(connections, `${connections} connections`);
    this.#perSecond = requestsPerSecond;
    this.#users = new Rate(requestsPerSecond);
  }

  countRequest(user: string): void {
    if (!this.#users.allows(user)) throw overLimit(`${this.#perSecond} requests a second`);
  }

  countAnonymous(address: string): void {
    if (this.#anonymous.allows(address)) return;
    const message = "too many requests with no valid token come from this address";
    throw new HttpError("full", message, RETRY_SECONDS);
  }
}

function overLimit(words: string): HttpError {
  return new HttpError("full", `you are at your limit of ${words}`, RETRY_SECONDS);
}
