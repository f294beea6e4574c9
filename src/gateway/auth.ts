import { createHash, timingSafeEqual } from "node:crypto";

export interface Caller {
  readonly user: string;
  readonly admin: boolean;
  /** Those that it may use besides the one of its own name. */
  readonly roles?: readonly string[];
}

/** Undefined for a token that names nobody. */
export type Authenticate = (token: string) => Caller | undefined | Promise<Caller | undefined>;

/** Accepts the cluster's own token, whose holder is its admin. */
export function ownerAuthenticator(token: string, user: string): Authenticate {
  // Digests have one length, so the comparison does not give away the token's.
  const digest = (text: string): Buffer => createHash("sha256").update(text).digest();
  const expected = digest(token);
  return (given) => (timingSafeEqual(digest(given), expected) ? { user, admin: true } : undefined);
}
