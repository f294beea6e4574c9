/** What the relay and the library agree on. Binary messages are frames; text ones are notices. */
import type { Identity } from "../frameworks/library/access.ts";

/** With the query `version`, `framework`, `instance` and, if it has one, `role`. */
export const ATTACH_PATH = "/v1/attach";
export const PING_MS = 1000;

export type Notice =
  | { readonly type: "attached"; readonly identity: Identity }
  /** It must not come back. */
  | { readonly type: "expelled"; readonly message: string };
