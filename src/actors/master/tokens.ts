/** Tokens, and the sign-in codes and sessions that browsers get from them. All are hashes here. */

import { type Answer, refusal } from "../../protocol/requests.ts";
import { isoTime } from "../../protocol/time.ts";
import {
  bareHash,
  type Credential,
  expiryOf,
  idOf,
  isReadOnly,
  markedHash,
  TOKEN_NEWS,
  type Token,
  type TokenChange,
  type TokenNews,
  type TokenRead,
  tokenChanges,
  tokenReads,
} from "../../protocol/tokens.ts";
import type { Turn } from "../turn.ts";
import { listAudit, recordAudit } from "./audit.ts";
import type { Lead } from "./lead.ts";
import { put, type Registry, type StoredToken } from "./registry.ts";
import { tellRights } from "./rights.ts";
import { noteExpiries } from "./token-expiry.ts";
import { noteJoin, releaseTokens } from "./token-holds.ts";

const MAX_TOKENS = 10_000;
/** NATS is told of two keys for each during a rotation, in a message of at most 1 MiB. */
export const MAX_AGENT_TOKENS = 5000;
/** Of codes, and of sessions. One more ends the oldest. */
export const MAX_PASSES_PER_TOKEN = 20;
export const CODE_LIFE_MS = 10 * 60_000;
export const SESSION_LIFE_MS = 24 * 3_600_000;

const PASSES = ["signInCodes", "sessions"] as const;
type Of<Type> = Extract<TokenChange, { type: Type }>;

export function isTokenChange(request: { type: string }): request is TokenChange {
  return tokenChanges.some(({ shape }) => shape.type.value === request.type);
}

export function isTokenRead(request: { type: string }): request is TokenRead {
  return tokenReads.some(({ shape }) => shape.type.value === request.type);
}

export function changeTokens(turn: Turn, lead: Lead, request: TokenChange): Answer<unknown> {
  switch (request.type) {
    case "createToken":
      return createToken(turn, lead, request);
    case "revokeToken":
      return revokeToken(turn, lead, request.id);
    case "releaseTokens":
      return release(turn, lead, request.ids);
    case "noteJoin":
      return noteJoin(turn, lead, request.agent, request.token);
    case "enrolOwner":
      return enrolOwner(turn, lead, request);
    case "createSignInCode":
      return createSignInCode(turn, lead.registry, request);
    case "openSession":
      return openSession(turn, lead, request);
    case "closeSession": {
      const ended = dropPasses(turn, lead.registry, "sessions", ({ id }) => id === request.id);
      publish(turn, lead, ended);
      return { result: { id: request.id } };
    }
    case "recordAudit":
      return recordAudit(turn, lead.registry, request);
  }
}

export function readTokens(turn: Turn, { registry, epoch }: Lead, request: TokenRead): unknown {
  if (request.type === "listAudit") return listAudit(registry, request);
  if (request.type === "listTokens")
    return liveTokens(registry).map((token) => showToken(turn, token));
  const revision = revisionOf(registry);
  if (request.revision === revision) return { epoch, revision, credentials: null };
  const onHold = liveTokens(registry).filter(({ isOnHold }) => isOnHold);
  const credentials = credentialsOf(turn, registry);
  return { epoch, revision, credentials, onHold: onHold.map((token) => credentialOf(turn, token)) };
}

function createToken(turn: Turn, lead: Lead, request: Of<"createToken">): Answer<Token> {
  const { user, roles, admin, by, expiresInMs } = request;
  const hash = markedHash(request.hash, request.readOnly, expiresInMs && turn.wallMs + expiresInMs);
  const known = lead.registry.tokens.get(idOf(hash));
  if (known && bareHash(known) === request.hash) return { result: showToken(turn, known) };
  if (known !== undefined) return refusal("conflict", "the id is taken: try again");
  if (limitMet(lead.registry, user)) {
    const expired = liveTokens(lead.registry).filter((token) => expiryOf(token) <= turn.wallMs);
    for (const token of expired) endToken(turn, lead.registry, token, null);
    if (expired.length > 0) publish(turn, lead, []);
  }
  const limit = limitMet(lead.registry, user);
  if (limit) return refusal("full", `the cluster has ${limit} already: revoke some`);
  const stored = { hash, user, roles, admin, createdAt: turn.wallMs, createdBy: by };
  put(turn, lead.registry, "tokens", idOf(hash), stored);
  publish(turn, lead, []);
  if (expiresInMs !== undefined) noteExpiries(turn, lead);
  if (user !== null) tellRights(lead, user);
  return { result: showToken(turn, stored) };
}

function limitMet({ tokens }: Registry, user: string | null): string | undefined {
  if (tokens.size >= MAX_TOKENS) return `${MAX_TOKENS} tokens`;
  if (user !== null || tokens.size < MAX_AGENT_TOKENS) return undefined;
  const agents = [...tokens.values()].filter((token) => token.user === null);
  return agents.length >= MAX_AGENT_TOKENS ? `${MAX_AGENT_TOKENS} agent tokens` : undefined;
}

function revokeToken(turn: Turn, lead: Lead, id: string): Answer<Token> {
  const stored = lead.registry.tokens.get(id);
  if (stored === undefined || stored.isRevoked) {
    return refusal("not-found", `no token has the id ${id}: see \`allot token list\``);
  }
  // An owner's is remembered, or its master would bring it back at its next start.
  const left = stored.master === undefined ? null : { ...stored, isRevoked: true };
  publish(turn, lead, endToken(turn, lead.registry, stored, left));
  if (stored.user !== null) tellRights(lead, stored.user);
  return { result: showToken(turn, stored) };
}

function release(turn: Turn, lead: Lead, ids: readonly string[] | undefined): Answer<Token[]> {
  const live = liveTokens(lead.registry);
  const named = new Set(ids);
  const chosen = live.filter(({ hash, isOnHold }) => (ids ? named.delete(idOf(hash)) : isOnHold));
  for (const id of named)
    return refusal("not-found", `no token has the id ${id}: see \`allot token list\``);
  releaseTokens(turn, lead, chosen);
  publish(turn, lead, []);
  tellRights(lead);
  return { result: chosen.map((token) => showToken(turn, { ...token, isOnHold: false })) };
}

function enrolOwner(turn: Turn, lead: Lead, request: Of<"enrolOwner">): Answer<unknown> {
  const { registry } = lead;
  const { hash, user, master } = request;
  const id = idOf(hash);
  const ended = liveTokens(registry)
    .filter((stored) => stored.master === master && stored.hash !== hash)
    .flatMap((stored) => endToken(turn, registry, stored, { ...stored, isRevoked: true }));
  const known = registry.tokens.get(id);
  const isNew = known === undefined;
  if (known?.isOnHold) releaseTokens(turn, lead, [known]);
  if (isNew) {
    const origin = { createdAt: turn.wallMs, createdBy: master, master };
    put(turn, registry, "tokens", id, { hash, user, roles: [], admin: true, ...origin });
  }
  if (isNew || known.isOnHold || ended.length > 0) {
    publish(turn, lead, ended);
    tellRights(lead);
  }
  return { result: { id } };
}

/** Returns the hashes of all that stops working. */
function endToken(turn: Turn, registry: Registry, { hash }: StoredToken, left: StoredToken | null) {
  const id = idOf(hash);
  put(turn, registry, "tokens", id, left);
  const passes = PASSES.flatMap((table) =>
    dropPasses(turn, registry, table, ({ parent }) => parent === id),
  );
  return [bareHash({ hash }), ...passes];
}

function createSignInCode(turn: Turn, registry: Registry, request: Of<"createSignInCode">) {
  const { parent } = request;
  const token = registry.tokens.get(parent);
  // An owner's token may be in use a moment before it is enrolled.
  if (token === undefined || token.isRevoked) {
    return refusal("unavailable", "the leader does not know this token");
  }
  const hash = markedHash(request.hash, isReadOnly(token));
  const expiresAt = Math.min(turn.wallMs + CODE_LIFE_MS, expiryOf(token));
  makeRoom(turn, registry, "signInCodes", parent);
  put(turn, registry, "signInCodes", idOf(hash), { hash, parent, expiresAt });
  return { result: { expiresAt: isoTime(expiresAt) } };
}

function openSession(turn: Turn, lead: Lead, request: Of<"openSession">): Answer<unknown> {
  const { registry } = lead;
  const { hash } = request;
  let session = registry.sessions.get(idOf(hash));
  if (session === undefined) {
    const code = registry.signInCodes.get(idOf(request.code));
    if (!code || bareHash(code) !== request.code || code.expiresAt <= turn.wallMs) {
      return refusal("not-found", "this link is used or too old: `allot status` prints a new one");
    }
    put(turn, registry, "signInCodes", idOf(code.hash), null);
    const ended = makeRoom(turn, registry, "sessions", code.parent);
    const parent = registry.tokens.get(code.parent);
    const expiresAt = Math.min(turn.wallMs + SESSION_LIFE_MS, expiryOf(parent ?? code));
    session = { hash: markedHash(hash, isReadOnly(code)), parent: code.parent, expiresAt };
    put(turn, registry, "sessions", idOf(hash), session);
    publish(turn, lead, ended);
  }
  const user = registry.tokens.get(session.parent)?.user;
  return { result: { user, expiresAt: isoTime(session.expiresAt) } };
}

/** Drops what has expired, and the oldest of this token's if it has too many. */
function makeRoom(turn: Turn, registry: Registry, table: (typeof PASSES)[number], of: string) {
  const own = [...registry[table]].filter(([, { parent }]) => parent === of).map(([id]) => id);
  const surplus = own.slice(0, -(MAX_PASSES_PER_TOKEN - 1));
  const isOver = ({ id, expiresAt }: { id: string; expiresAt: number }): boolean =>
    expiresAt <= turn.wallMs || surplus.includes(id);
  return dropPasses(turn, registry, table, isOver);
}

/** Returns their hashes. */
function dropPasses(
  turn: Turn,
  registry: Registry,
  table: (typeof PASSES)[number],
  goes: (pass: { id: string; parent: string; expiresAt: number }) => boolean,
): string[] {
  const going = [...registry[table]].filter(([id, pass]) => goes({ id, ...pass }));
  for (const [id] of going) put(turn, registry, table, id, null);
  return going.map(([, pass]) => bareHash(pass));
}

/** The news leaves after the change is stored, and before the answer to whoever made it. */
function publish(turn: Turn, { registry, epoch }: Lead, ended: string[]): void {
  const revision = revisionOf(registry) + 1;
  put(turn, registry, "counters", "tokens", revision);
  const result: TokenNews = { epoch, revision, ended };
  const frame = { type: "reply", id: "", answer: { result } } as const;
  turn.effects.push({ type: "send", to: TOKEN_NEWS, frame });
}

function revisionOf({ counters }: Registry): number {
  return counters.get("tokens") ?? 0;
}

function liveTokens({ tokens }: Registry): StoredToken[] {
  return [...tokens.values()].filter(({ isRevoked }) => !isRevoked);
}

function credentialOf({ wallMs }: Turn, { hash, user, roles, admin }: StoredToken): Credential {
  const expiresInMs = expiryOf({ hash }) - wallMs;
  const expiry = expiresInMs < Infinity && { expiresInMs };
  return { hash, token: idOf(hash), user, roles, admin, ...expiry };
}

function credentialsOf(turn: Turn, registry: Registry): Credential[] {
  const sessions = [...registry.sessions.values()].flatMap(({ hash, parent, expiresAt }) => {
    const token = registry.tokens.get(parent);
    const lifeMs = expiresAt - turn.wallMs;
    return token !== undefined && lifeMs > 0 ? { ...credentialOf(turn, token), hash, lifeMs } : [];
  });
  const usable = liveTokens(registry).filter(({ isOnHold }) => !isOnHold);
  return [...usable.map((token) => credentialOf(turn, token)), ...sessions];
}

function showToken({ wallMs }: Turn, stored: StoredToken): Token {
  const { hash, user, roles, admin, createdAt, createdBy, master, isOnHold } = stored;
  const kind = master !== undefined ? "owner" : user === null ? "agent" : "user";
  const expiresAt = expiryOf(stored);
  const created = { createdAt: isoTime(createdAt), createdBy };
  return {
    id: idOf(hash),
    kind,
    user,
    roles: [...roles],
    admin,
    ...(isReadOnly(stored) && { readOnly: true }),
    ...(isOnHold && { onHold: true }),
    ...(expiresAt < Infinity && { expiresAt: isoTime(expiresAt) }),
    ...(expiresAt <= wallMs && { expired: true }),
    ...created,
  };
}
