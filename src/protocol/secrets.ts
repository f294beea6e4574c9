/** Secrets: values that jobs name, and that only their tasks are given. */
import * as z from "zod";
import { needs } from "./capabilities.ts";
import type { Fields } from "./fields.ts";

export const MAX_SECRET_BYTES = 64 * 1024;
export const MAX_SECRETS_OF_COMPONENT = 64;

export const SECRET_NAME = /^[A-Za-z0-9][\w.-]{0,127}$/;
export const SECRET_NAME_RULE = "up to 128 letters, digits or, after the first, _ . -";

const text = z.string();

/** By variable, the secret that it gets. */
export const secretsSchema = z.record(text, text.regex(SECRET_NAME));

/** A user's are not those of the role of the same name, which others may be given. */
const ownerSchema = z.object({ kind: z.enum(["user", "role"]), name: text });
export type SecretOwner = z.infer<typeof ownerSchema>;

/** `key` keeps a late copy of a request from undoing a later one. */
const change = { owner: ownerSchema, name: text.regex(SECRET_NAME), user: text, key: text };

export const secretRequests = [
  needs("secrets", z.object({ type: z.literal("setSecret"), ...change, value: text })),
  needs("secrets", z.object({ type: z.literal("removeSecret"), ...change })),
  needs(
    "secrets",
    z.object({
      type: z.literal("listSecrets"),
      ofUser: text.optional(),
      ofRoles: z.union([z.array(text), z.literal("all")]),
    }),
  ),
] as const;

const secretFields = {
  name: text,
  user: text.nullable().describe("Null for a role's"),
  role: text.nullable().describe("Null for a user's"),
  setAt: z.iso.datetime({ precision: 3 }),
  setBy: text,
};
export const secretSchema = z.object(secretFields);
export interface Secret extends Fields<typeof secretFields> {}

export interface SecretOptions {
  /** The role's, in place of your own. */
  role?: string | undefined;
  /** For an admin: another user's. */
  user?: string | undefined;
}

export interface SecretResults {
  setSecret: Secret;
  removeSecret: { name: string };
  listSecrets: Secret[];
}

/** No message quotes the value. */
export function secretValueProblem(value: string): string | undefined {
  if (value === "") return "a secret must not be empty";
  if (value.includes("\0") || /\p{Cs}/u.test(value))
    return "a secret must be text with no NUL, as a variable holds it: encode it, as with base64";
  if (new TextEncoder().encode(value).length > MAX_SECRET_BYTES)
    return `a secret may have at most ${MAX_SECRET_BYTES / 1024} KiB`;
  return undefined;
}
