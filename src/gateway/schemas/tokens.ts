/** The answers about tokens, sessions and the audit log, as openapi.json describes them. */
import * as z from "zod";
import { type AuditEntry, OUTCOMES, TOKEN_KINDS, type Token } from "../../protocol/tokens.ts";

const text = z.string();
const time = z.iso.datetime({ precision: 3 });

const token = z.object({
  id: text,
  kind: z.enum(TOKEN_KINDS).describe("owner: the one in a master's state folder"),
  user: text.nullable(),
  roles: z.array(text).describe("Besides the one of the user's own name"),
  admin: z.boolean(),
  createdAt: time,
  createdBy: text,
}) satisfies z.ZodType<Token>;

const entry: z.ZodType<AuditEntry> = z.object({
  id: z.int(),
  at: time,
  user: text.nullable(),
  token: text.nullable().describe("Its id"),
  from: text.describe("The caller's address"),
  action: text,
  target: text.nullable(),
  details: text.nullable(),
  outcome: z.enum(OUTCOMES),
  message: text.nullable(),
});

export const TOKEN_RESULTS = {
  Token: token,
  Tokens: z.array(token),
  NewToken: token.extend({ token: text }),
  SignInCode: z.object({ code: text, expiresAt: time }),
  Session: z.object({ token: text, user: text, expiresAt: time }),
  SessionId: z.object({ id: text }),
  AuditPage: z.object({ entries: z.array(entry), cursor: z.int().nullable() }),
};
