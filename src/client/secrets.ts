/** The part of the HTTP API for secrets. */

import type { Secret, SecretOptions } from "../protocol/secrets.ts";
import { AllotError } from "./errors.ts";
import { newKey } from "./keys.ts";
import { segment } from "./paths.ts";
import type { Transport } from "./transport.ts";

/** A value that is given as NAME=VALUE stays out of the request, and so out of the audit log. */
function pathOf(name: string): string {
  if (!String(name).includes("=")) return `/v1/secrets/${segment(name)}`;
  throw new AllotError("invalid", "a secret's name holds no =: give its value apart, on stdin");
}

export class SecretsApi {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  async set(name: string, value: string, { role, user }: SecretOptions): Promise<Secret> {
    const request = { path: pathOf(name), query: { role, user }, key: newKey() };
    return this.#transport.json({ method: "PUT", ...request, body: { value } });
  }

  list({ role, user }: SecretOptions): Promise<Secret[]> {
    return this.#transport.json({ method: "GET", path: "/v1/secrets", query: { role, user } });
  }

  async remove(name: string, { role, user }: SecretOptions): Promise<{ name: string }> {
    const request = { path: pathOf(name), query: { role, user }, key: newKey() };
    return this.#transport.json({ method: "DELETE", ...request });
  }
}
