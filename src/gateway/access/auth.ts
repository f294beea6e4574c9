import { createHash, randomBytes } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { HttpError } from "../http/errors.ts";

export interface Caller {
  /** Empty for an agent, and on a public route. */
  readonly user: string;
  readonly admin: boolean;
  /** Those that it may use besides the one of its own name. */
  readonly roles: readonly string[];
  /** The id of its token. */
  readonly token: string;
  readonly isAgent?: boolean;
  /** Only an agent is let in with a token that is on hold. */
  readonly isOnHold?: boolean;
  /** The id of the browser's session that stands in for the token. */
  readonly session?: string | undefined;
}

export interface Keyring {
  /** Rejects with `unauthorized`, or with `unavailable` if it cannot tell. */
  authenticate(secret: string): Caller | Promise<Caller>;
  /** Calls `end` once, never within this call, if the caller is let in no more. Returns its undoing. */
  watch(caller: Caller, end: (why: HttpError) => void): () => void;
  close(): void;
}

export const ONLY_JOINS = "an agent's token only lets a machine join";

/** The prefix lets a scanner find one that has leaked, and keeps it from looking like a flag. */
export function newSecret(): string {
  return `allot_${randomBytes(32).toString("hex")}`;
}

/** Secrets are random and long, so a slow hash or a salt would add nothing. */
export function hashOf(secret: string): string {
  return createHash("sha256").update(secret).digest("hex");
}

export function bearerOf({ headers }: IncomingMessage): string {
  const secret = /^Bearer +(\S+)$/i.exec(headers.authorization ?? "")?.[1];
  if (secret !== undefined) return secret;
  throw new HttpError("unauthorized", "send a token, as Authorization: Bearer TOKEN");
}
