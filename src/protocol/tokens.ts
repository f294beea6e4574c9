/** What gateways and the leader say of tokens and the audit log. No secret is among it. */
import * as z from "zod";
import type { Address } from "./address.ts";
import { needs } from "./capabilities.ts";

/** Where the leader tells every gateway of a change, as a reply that nobody asked for. */
export const TOKEN_NEWS: Address = "gateway._.tokens";

/** Starts the token of a running task, which the batch scheduler checks. */
export const JOB_TOKEN_PREFIX = "allot_job_";

export const MAX_AUDIT_PAGE = 1000;
/** Starts the key of an action by someone who is no admin. */
export const USERS_AUDIT_KEY = "user ";

const count = z.int().nonnegative();
/** SHA-256, in hex. */
const hash = z.string().regex(/^[0-9a-f]{64}$/);

/** A token's id is the start of its hash, and so needs no counter and gives nothing away. */
export function idOf(tokenHash: string): string {
  return tokenHash.slice(0, 12);
}

const READ_ONLY_MARK = " read-only";
const EXPIRY_MARK = / until (\d+)/;

/**
 * A read-only token, what a browser gets from it, and a token that expires are stored and told to
 * gateways with a mark after the hash. The first release would ignore a field, and give it all its
 * user's rights for ever. This way it finds no secret that matches.
 */
export function markedHash(
  bare: string,
  isReadOnly: boolean | undefined,
  expiresAt?: number,
): string {
  const expiry = expiresAt === undefined ? "" : ` until ${Math.round(expiresAt)}`;
  return bare + expiry + (isReadOnly ? READ_ONLY_MARK : "");
}

export function isReadOnly(stored: { readonly hash: string }): boolean {
  return stored.hash.endsWith(READ_ONLY_MARK);
}

/** By the leader's wall clock. */
export function expiryOf(stored: { readonly hash: string }): number {
  return Number(EXPIRY_MARK.exec(stored.hash)?.[1] ?? Infinity);
}

export function bareHash(stored: { readonly hash: string }): string {
  return stored.hash.replace(/ .*/, "");
}

const rights = { user: z.string().nullable(), roles: z.array(z.string()), admin: z.boolean() };

const auditRecordSchema = z.object({
  user: z.string().nullable(),
  token: z.string().nullable().describe("Its id"),
  from: z.string().describe("The caller's address"),
  action: z.string(),
  target: z.string().nullable(),
  details: z.string().nullable(),
  /** `unknown`: it was begun, and no word of its end has come. */
  outcome: z.enum(["done", "failed", "refused", "unknown"]),
  message: z.string().nullable(),
});
export type AuditRecord = z.infer<typeof auditRecordSchema>;

export const tokenChanges = [
  /** With no user, an agent's. */
  z.object({
    type: z.literal("createToken"),
    hash,
    ...rights,
    readOnly: needs("read-only", z.boolean().optional()),
    expiresInMs: needs("token-expiry", z.number().positive().optional()),
    by: z.string(),
  }),
  z.object({ type: z.literal("revokeToken"), id: z.string() }),
  /** Without `ids`, all that are on hold. */
  needs(
    "token-holds",
    z.object({ type: z.literal("releaseTokens"), ids: z.array(z.string()).optional() }),
  ),
  /** The agent has got credentials with the token of this id. */
  needs(
    "token-holds",
    z.object({ type: z.literal("noteJoin"), agent: z.string(), token: z.string() }),
  ),
  /** The token in a master's own folder. It replaces the one that this master had before. */
  z.object({ type: z.literal("enrolOwner"), hash, user: z.string(), master: z.string() }),
  z.object({ type: z.literal("createSignInCode"), hash, parent: z.string() }),
  z.object({ type: z.literal("openSession"), code: hash, hash }),
  z.object({ type: z.literal("closeSession"), id: z.string() }),
  /** A second record with the same key replaces the first, unless that has its outcome. */
  z.object({ type: z.literal("recordAudit"), key: z.string(), record: auditRecordSchema }),
] as const;

export const tokenReads = [
  z.object({ type: z.literal("listTokens") }),
  /** `revision` is the one that the gateway has. */
  z.object({ type: z.literal("syncTokens"), revision: count.optional() }),
  /** Newest first; `before` is the last id of the previous page. */
  z.object({
    type: z.literal("listAudit"),
    ofUser: z.string().optional(),
    before: count.optional(),
    limit: z.int().positive().max(MAX_AUDIT_PAGE),
  }),
] as const;

export type TokenChange = z.infer<(typeof tokenChanges)[number]>;
export type TokenRead = z.infer<(typeof tokenReads)[number]>;

const time = z.iso.datetime({ precision: 3 });

export const tokenSchema = z.object({
  id: z.string(),
  kind: z.enum(["user", "agent", "owner"]).describe("owner: the one in a master's state folder"),
  /** Null for an agent's. */
  user: z.string().nullable(),
  roles: z.array(z.string()).describe("Besides the one of the user's own name"),
  admin: z.boolean(),
  readOnly: z.boolean().optional().describe("True if it can change nothing"),
  onHold: z.boolean().optional().describe("True from a restore or a repair, until it is released"),
  expiresAt: time.optional(),
  expired: z.boolean().optional().describe("True once it has"),
  createdAt: time,
  createdBy: z.string(),
});
export type Token = z.infer<typeof tokenSchema>;

export const auditLineSchema = z.object({ id: z.int(), at: time, ...auditRecordSchema.shape });
export type AuditLine = z.infer<typeof auditLineSchema>;

export const tokenNewsSchema = z.object({
  epoch: count,
  revision: count,
  /** The hashes of those that no longer work. */
  ended: z.array(hash),
});
export type TokenNews = z.infer<typeof tokenNewsSchema>;

/** What a gateway needs to know of a token, or of a browser's session. */
export interface Credential {
  readonly hash: string;
  /** Of a session, that of the token behind it. */
  readonly token: string;
  readonly user: string | null;
  readonly roles: readonly string[];
  readonly admin: boolean;
  /** Only sessions have one: the time that is left. */
  readonly lifeMs?: number | undefined;
  /** Of a token that expires. It is negative once it has. */
  readonly expiresInMs?: number | undefined;
}

export interface TokenTable {
  readonly epoch: number;
  readonly revision: number;
  /** Null if the asker has this revision. */
  readonly credentials: readonly Credential[] | null;
  /** Apart from the others, so that a gateway that knows of no holds lets none of them in. */
  readonly onHold?: readonly Credential[];
}

export interface TokenResults {
  createToken: Token;
  revokeToken: Token;
  releaseTokens: Token[];
  /** `needsBlobs`: its executor is of the first release, which goes to the store by itself. */
  noteJoin: { needsBlobs: boolean; isKnown?: boolean };
  enrolOwner: { id: string };
  createSignInCode: { expiresAt: string };
  openSession: { user: string; expiresAt: string };
  closeSession: { id: string };
  recordAudit: { id: number };
  listTokens: Token[];
  syncTokens: TokenTable;
  listAudit: AuditLine[];
}
