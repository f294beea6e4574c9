import { createHash, randomBytes } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { refuseRole } from "../../frameworks/library/access.ts";
import type { CallingTask, Job } from "../../protocol/views.ts";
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
  readonly isReadOnly?: boolean;
  /** Only an agent is let in with a token that is on hold. */
  readonly isOnHold?: boolean;
  /** The id of the browser's session that stands in for the token. */
  readonly session?: string | undefined;
  /** Set if it is a running task. `token` is then one of its user's. */
  readonly job?: Omit<CallingTask, "user">;
}

export interface Keyring {
  /** Rejects with `unauthorized`, or with `unavailable` if it cannot tell. */
  authenticate(secret: string): Caller | Promise<Caller>;
  /** The id of a token that lets the user use the role. Rejects with `unavailable` if it cannot tell. */
  findToken(user: string, role: string): Promise<string | undefined>;
  /** Calls `end` once, never within this call, if the caller is let in no more. Returns its undoing. */
  watch(caller: Caller, end: (why: HttpError) => void): () => void;
  close(): void;
}

export const ONLY_JOINS = "an agent's token only lets a machine join";
export const ONLY_READS = "this token is read-only";
export const NOT_FOR_JOBS =
  "a job may only read the queue, submit jobs, and act on itself and those; for more, set ALLOT_TOKEN";

/** What never changes of a job, so that a gateway may remember it. */
export type Ownership = Pick<Job, "id" | "user" | "ancestors">;

/** Whether the caller may see all of the job, and act on it. */
export function owns({ user, admin, job: own }: Caller, job: Ownership): boolean {
  if (admin || job.user !== user) return admin;
  return own === undefined || own.id === job.id || job.ancestors?.includes(own.id) === true;
}

/** Whether the caller may operate another's job. A running task is nobody's teammate. */
export function isTeammate(caller: Caller, { shared, role }: Job): boolean {
  return shared === true && caller.job === undefined && refuseRole(caller, role) === undefined;
}

/** The prefix lets a scanner find one that has leaked, and keeps it from looking like a flag. */
export function newSecret(): string {
  return `allot_${randomBytes(32).toString("hex")}`;
}

/** Secrets are random and long, so a slow hash or a salt would add nothing. */
export function hashOf(secret: string): string {
  return createHash("sha256").update(secret).digest("hex");
}

export function bearerOf({ headers }: Pick<IncomingMessage, "headers">): string {
  const secret = /^Bearer +(\S+)$/i.exec(headers.authorization ?? "")?.[1];
  if (secret !== undefined) return secret;
  throw new HttpError("unauthorized", "send a token, as Authorization: Bearer TOKEN");
}
