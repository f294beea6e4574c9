/** The part of the HTTP API that is about tokens and the audit log. Methods throw AllotError. */

import type { TokenRights } from "../api/wire.ts";
import type { AuditLine, Token } from "../protocol/tokens.ts";
import { AllotError } from "./errors.ts";
import type { Endpoint } from "./locate.ts";
import { type Patience, Transport } from "./transport.ts";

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

  /** Newest first. */
  audit(user?: string, limit?: number): AsyncGenerator<AuditLine, void> {
    return this.#transport.list("/v1/audit", "entries", { user }, limit);
  }

  close(): void {
    this.#transport.close();
  }
}
