/**
 * A gateway's copy of the leader's table of tokens, so that a request costs one hash and no round
 * trip. The leader's news keeps it current, a poll makes up for lost news, and a copy that nobody
 * has confirmed for a while lets nobody in.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { refuseRole } from "../../frameworks/library/access.ts";
import { address, kindOf, LEADER } from "../../protocol/address.ts";
import { decodeFrame } from "../../protocol/codec.ts";
import { ensure } from "../../protocol/collections.ts";
import { isoTime } from "../../protocol/time.ts";
import {
  bareHash,
  type Credential,
  expiryOf,
  idOf,
  isReadOnly,
  TOKEN_NEWS,
  type TokenTable,
  tokenNewsSchema,
} from "../../protocol/tokens.ts";
import type { Logger } from "../../runtime/log.ts";
import type { Bus, Lease } from "../../runtime/ports.ts";
import { createRequester, type Requester } from "../../runtime/requests.ts";
import { HttpError } from "../http/errors.ts";
import { type Caller, hashOf, type Keyring } from "./auth.ts";

const KEYRING_TIMING = {
  pollMs: 1000,
  /** Outlasts an election, and one within NATS on top of it. */
  trustMs: 30_000,
  askMs: 5000,
};
/** Between two questions to the leader, however many unknown tokens come. */
const PAUSE_MS = 20;
/** Requests whose token must be asked about. */
const MAX_WAITING = 10_000;

interface KeyringOptions {
  readonly bus: Bus;
  readonly lease: Pick<Lease, "read">;
  /** Of the master that hosts it. */
  readonly name: string;
  readonly instance: string;
  /** The token in that master's folder, and its user. */
  readonly owner: { readonly token: string; readonly user: string };
  readonly log: Logger;
  readonly timing?: typeof KEYRING_TIMING;
}

interface Key {
  readonly caller: Caller;
  readonly hash: string;
  readonly endsAtMs: number;
  /** Of a token that expires, by the leader's wall clock. */
  readonly expiresAt: number;
}

type Version = Pick<TokenTable, "epoch" | "revision">;
type End = (why: HttpError) => void;

export function openKeyring(options: KeyringOptions): Keyring {
  return new Replica(options);
}

class Replica implements Keyring {
  readonly #options: KeyringOptions;
  readonly #timing: typeof KEYRING_TIMING;
  readonly #requester: Requester;
  readonly #own: Key;
  readonly #timer: NodeJS.Timeout;
  readonly #unsubscribe: () => void;
  /** By the id of the session, or else of the token. */
  #keys = new Map<string, Key>();
  readonly #watchers = new Map<string, Set<End>>();
  #revision: number | undefined;
  /** The newest that it has heard of. An answer that was under way may be older. */
  #newest: Version = { epoch: 0, revision: 0 };
  #isEnrolled = false;
  #waiting = 0;
  /** When it last asked the leader, and the store, and was answered. */
  #fetchedAtMs = -Infinity;
  #probedAtMs = -Infinity;
  #last: Promise<unknown> = Promise.resolve();
  #next: Promise<boolean> | undefined;
  #probing: Promise<void> | undefined;

  constructor(options: KeyringOptions) {
    const { bus, name, instance, owner, timing = KEYRING_TIMING } = options;
    const hash = hashOf(owner.token);
    this.#options = options;
    this.#timing = timing;
    this.#own = keyOf({ hash, token: idOf(hash), user: owner.user, roles: [], admin: true }, 0);
    this.#keys.set(idOf(hash), this.#own);
    this.#requester = createRequester(bus, address("gateway", name, `${instance}-tokens`));
    this.#unsubscribe = bus.subscribe(TOKEN_NEWS, (from, payload) => {
      if (kindOf(from) === "master") this.#hear(payload);
    });
    this.#timer = setInterval(() => this.#tick(), timing.pollMs).unref();
    void this.#fetchSoon();
  }

  authenticate(secret: string): Caller | Promise<Caller> {
    const hash = hashOf(secret);
    const key = this.#find(hash);
    return key && this.#isGood(key) ? key.caller : this.#authenticateAnew(hash);
  }

  async findToken(user: string, role: string): Promise<string | undefined> {
    const find = (): Key[] =>
      [...this.#keys.values()].filter(
        ({ caller, endsAtMs }) =>
          caller.user === user &&
          performance.now() < endsAtMs &&
          !caller.session &&
          !caller.isOnHold &&
          !caller.isReadOnly &&
          !refuseRole(caller, role),
      );
    const good = (): Key | undefined => find().find((key) => this.#isGood(key));
    const known = good();
    if (known) return known.caller.token;
    const isAnswered = await this.#fetchSoon();
    await this.#probe();
    if (!good() && (!isAnswered || find().length > 0)) throw cutOff();
    return good()?.caller.token;
  }

  watch({ session, token }: Caller, end: End): () => void {
    const id = session ?? token;
    const ends = ensure(this.#watchers, id, () => new Set<End>()).add(end);
    if (!this.#keys.has(id)) queueMicrotask(() => this.#sweep());
    return () => void ends.delete(end);
  }

  close(): void {
    clearInterval(this.#timer);
    this.#unsubscribe();
    this.#requester.close();
  }

  /** It may have been made a moment ago, through another gateway. */
  async #authenticateAnew(hash: string): Promise<Caller> {
    if (this.#waiting >= MAX_WAITING) throw cutOff();
    this.#waiting += 1;
    const isAnswered = await this.#fetchSoon();
    this.#waiting -= 1;
    if (isAnswered && this.#find(hash)) await this.#probe();
    const key = this.#find(hash);
    if (key && this.#isGood(key)) return key.caller;
    throw key || isAnswered ? refusalOf(key) : cutOff();
  }

  #find(hash: string): Key | undefined {
    const key = this.#keys.get(idOf(hash));
    // How much of a hash matches says nothing of the secret, so the time that this takes is no clue.
    return key?.hash === hash ? key : undefined;
  }

  #isGood({ caller, hash, endsAtMs }: Key): boolean {
    // Whoever can read this master's folder has its place on the bus too.
    if (hash === this.#own.hash) return true;
    if (caller.isOnHold && !caller.isAgent) return false;
    const confirmedAtMs = Math.min(this.#fetchedAtMs, this.#probedAtMs);
    return performance.now() < Math.min(endsAtMs, confirmedAtMs + this.#timing.trustMs);
  }

  #tick(): void {
    this.#sweep();
    const isAlone = this.#keys.size === 1 && this.#find(this.#own.hash) !== undefined;
    const isDue = performance.now() > this.#fetchedAtMs + this.#timing.trustMs;
    if (!isAlone || isDue || !this.#isEnrolled) void this.#fetchSoon();
    if (!isAlone) void this.#probe();
  }

  /** Ends what is open in the name of those who would not be let in now. */
  #sweep(): void {
    for (const [id, ends] of this.#watchers) {
      const key = this.#keys.get(id);
      if (key && this.#isGood(key)) continue;
      this.#watchers.delete(id);
      for (const end of ends) end(refusalOf(key));
    }
  }

  #hear(payload: Uint8Array): void {
    const decoded = decodeFrame(payload);
    if (!("frame" in decoded) || decoded.frame.type !== "reply") return;
    const { answer } = decoded.frame;
    const { data: news } = tokenNewsSchema.safeParse("result" in answer && answer.result);
    if (news === undefined) return;
    if (!isOlder(news, this.#newest)) this.#newest = news;
    for (const hash of news.ended) this.#keys.delete(idOf(hash));
    this.#sweep();
    void this.#fetchSoon();
  }

  /** Whether a question that was asked after this call got its answer. */
  #fetchSoon(): Promise<boolean> {
    if (this.#next !== undefined) return this.#next;
    const next = this.#last.then(() => {
      this.#next = undefined;
      return this.#fetch();
    });
    this.#next = next;
    this.#last = next.then(() => sleep(PAUSE_MS, undefined, { ref: false }));
    return next;
  }

  async #fetch(): Promise<boolean> {
    const options = { timeoutMs: this.#timing.askMs };
    if (!this.#isEnrolled) {
      const { hash, caller } = this.#own;
      const owner = { hash, user: caller.user, master: this.#options.name };
      const answer = await this.#requester.request(
        LEADER,
        { type: "enrolOwner", ...owner },
        options,
      );
      this.#isEnrolled = "result" in answer;
      // A registry with no room can still be read.
      if ("refusal" in answer && answer.refusal.code !== "full") return false;
    }
    const askedAtMs = performance.now();
    const request = { type: "syncTokens", revision: this.#revision } as const;
    const answer = await this.#requester.request(LEADER, request, options);
    if ("refusal" in answer || isOlder(answer.result, this.#newest)) return false;
    const { epoch, revision, credentials, onHold = [] } = answer.result;
    this.#newest = { epoch, revision };
    this.#fetchedAtMs = askedAtMs;
    if (credentials === null) return true;
    const hadOwn = this.#find(this.#own.hash) !== undefined;
    this.#revision = this.#isEnrolled ? revision : undefined;
    this.#keys = new Map(credentials.map((each) => [idOf(each.hash), keyOf(each, askedAtMs)]));
    for (const key of onHold.map((each) => keyOf(each, askedAtMs)))
      this.#keys.set(key.caller.token, { ...key, caller: { ...key.caller, isOnHold: true } });
    if (!this.#isEnrolled && hadOwn) this.#keys.set(this.#own.caller.token, this.#own);
    if (hadOwn && !this.#find(this.#own.hash)) {
      this.#options.log.warn("the token in this master's folder is revoked");
    }
    this.#sweep();
    return true;
  }

  /**
   * A leader on the small side of a split never learns that it is deposed, and would vouch for an
   * old table for ever. Only on the large side can the lease be read.
   */
  #probe(): Promise<void> {
    const askedAtMs = performance.now();
    this.#probing ??= this.#options.lease
      .read()
      .then(
        () => {
          this.#probedAtMs = askedAtMs;
        },
        () => {},
      )
      .finally(() => {
        this.#probing = undefined;
      });
    return this.#probing;
  }
}

function keyOf(credential: Credential, nowMs: number): Key {
  const { token, user, roles, admin, lifeMs, expiresInMs } = credential;
  const hash = bareHash(credential);
  const session = lifeMs === undefined ? undefined : idOf(hash);
  const caller = {
    user: user ?? "",
    admin,
    roles,
    token,
    isAgent: user === null,
    session,
    ...(isReadOnly(credential) && { isReadOnly: true }),
  };
  // A leader of the first release says nothing of the time that is left.
  const endsAtMs = nowMs + (lifeMs ?? expiresInMs ?? expiryOf(credential) - Date.now());
  return { caller, hash, endsAtMs, expiresAt: expiryOf(credential) };
}

function isOlder(a: Version, b: Version): boolean {
  return a.epoch === b.epoch ? a.revision < b.revision : a.epoch < b.epoch;
}

function refusalOf(key: Key | undefined): HttpError {
  if (key && key.expiresAt < Infinity && performance.now() >= key.endsAtMs) {
    const remedy = "an admin can make another with `allot token create`";
    return new HttpError(
      "unauthorized",
      `this token expired at ${isoTime(key.expiresAt)}: ${remedy}`,
    );
  }
  if (key?.caller.isOnHold && !key.caller.isAgent) {
    const remedy = `an admin can run \`allot token release ${key.caller.token}\``;
    return new HttpError(
      "unauthorized",
      `this token is on hold since a restore or repair: ${remedy}`,
    );
  }
  if (key !== undefined && performance.now() < key.endsAtMs) return cutOff();
  const message = "the cluster does not know this token: it may have been revoked";
  return new HttpError("unauthorized", key ? "this session has ended: sign in again" : message);
}

function cutOff(): HttpError {
  return new HttpError("unavailable", "this gateway cannot check tokens, as no leader answers it");
}
