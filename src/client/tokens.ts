/** The part of the HTTP API that is about tokens, keys and the audit log. Methods throw AllotError. */

import type { KeyRotation } from "../api/rotation.ts";
import type { TokenRights } from "../api/wire.ts";
import type { AuditLine, Token } from "../protocol/tokens.ts";
import { AllotError } from "./errors.ts";
import type { Endpoint } from "./locate.ts";
import { type Patience, Transport } from "./transport.ts";

/** A rotation answers as it ends, which takes minutes in the largest clusters. */
const ROTATION_MS = 3_600_000;
/** For masters that do not answer. */
const SURVEY_MS = 30_000;

const keyPath = (key: string): string => `/v1/keys/${encodeURIComponent(key)}`;

/** A secret that is given by mistake stays out of the request, and so out of every log. */
function checkedId(id: string): string {
  if (/^[\w-]{1,24}$/.test(id)) return id;
  throw new AllotError("invalid", "that is no token's id: see `allot token list`");
}

export class TokenApi {
  readonly #transport: Transport;

  constructor(endpoint: Endpoint, patience?: Partial<Patience>) {
    this.#transport = new Transport(endpoint, patience);
  }

  create(rights: TokenRights): Promise<Token & { token: string }> {
    return this.#transport.json({ method: "POST", path: "/v1/tokens", body: rights });
  }

  list(): Promise<Token[]> {
    return this.#transport.json({ method: "GET", path: "/v1/tokens" });
  }

  async revoke(id: string): Promise<Token> {
    return this.#transport.json({ method: "DELETE", path: `/v1/tokens/${checkedId(id)}` });
  }

  async release(ids: readonly string[] | "all"): Promise<Token[]> {
    const body = ids === "all" ? { all: true } : { ids: ids.map(checkedId) };
    return this.#transport.json({ method: "POST", path: "/v1/tokens/release", body });
  }

  createSignInCode(): Promise<{ code: string; expiresAt: string }> {
    return this.#transport.json({ method: "POST", path: "/v1/sign-in-codes" });
  }

  showRotation(key: KeyRotation["key"]): Promise<KeyRotation> {
    return this.#transport.json({ method: "GET", path: keyPath(key), waitMs: SURVEY_MS });
  }

  /** It names the rotation that it wants, so a request that is sent again begins no other. */
  async rotate(
    key: KeyRotation["key"],
    { force }: { force?: boolean | undefined } = {},
  ): Promise<KeyRotation> {
    const { generation, state } = await this.showRotation(key);
    const body = { generation: generation + (state === "steady" ? 1 : 0), force };
    const path = `${keyPath(key)}/rotate`;
    return this.#transport.json({ method: "POST", path, body, waitMs: ROTATION_MS });
  }

  /** Newest first. */
  audit(user?: string, limit?: number, since?: string): AsyncGenerator<AuditLine, void> {
    return this.#transport.list("/v1/audit", "entries", { user, since }, limit);
  }

  close(): void {
    this.#transport.close();
  }
}
