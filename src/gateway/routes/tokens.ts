/** Tokens, browsers' sessions, and the audit log. */
import * as z from "zod";
import { nameSchema } from "../../protocol/demand.ts";
import { MAX_AUDIT_PAGE } from "../../protocol/tokens.ts";
import { type Caller, hashOf, newSecret } from "../access/auth.ts";
import { type Cluster, clusterFor } from "../cluster/cluster.ts";
import { HttpError } from "../http/errors.ts";
import { json, type RouteContext } from "../http/route.ts";
import { day, duration, integer } from "../http/words.ts";
import { notJoinable } from "./join.ts";

const MAX_ROLES = 100;
const MAX_LIFE_MS = 100 * 365 * 86_400_000;
const MAX_ID_CHARS = 24;
const MAX_RELEASED = 10_000;
const DEFAULT_PAGE = 100;

/** Digits alone would be taken for a user id, and a slash would blur whose a framework is. */
const userName = z
  .string()
  .regex(
    /^(?!\d+$)\w[\w.@-]{0,62}\$?$/,
    "must be a Unix user's name: up to 63 letters, digits and _.@-, and not a number",
  );

const tokenRequest = z.strictObject({
  user: userName.optional(),
  roles: z.array(nameSchema).max(MAX_ROLES).optional(),
  admin: z.boolean().optional(),
  agent: z.boolean().optional(),
  readOnly: z.boolean().optional(),
  expires: duration
    .refine((ms) => ms > 0 && ms <= MAX_LIFE_MS, "must be above 0, and at most 100 years")
    .optional(),
});

function rightsOf({
  user,
  roles = [],
  admin = false,
  agent,
  readOnly,
}: z.infer<typeof tokenRequest>) {
  if (agent ? user !== undefined || roles.length > 0 || admin || readOnly : user === undefined) {
    throw new HttpError(
      "invalid",
      "a token is either a user's, or an agent's with no other rights",
    );
  }
  if (user === "root" && !admin) {
    throw new HttpError("invalid", "a token for root must be an admin's, as its tasks run as root");
  }
  return { user: user ?? null, roles: [...new Set(roles)], admin, readOnly: readOnly || undefined };
}

/** A session would otherwise outlive its time. */
function refuseSession({ session }: Caller): void {
  if (session !== undefined) throw new HttpError("forbidden", "this needs a token, not a session");
}

/** For a request that may end the very token that it came with, and still wants its answer. */
function outliving({ services, caller }: RouteContext<unknown, unknown>): Cluster {
  return clusterFor(services, caller, new AbortController().signal);
}

export const TOKEN_ROUTES = [
  json({
    id: "createToken",
    method: "POST",
    path: "/v1/tokens",
    summary: "Make a token for a user, or for machines to join with. It is shown only this once.",
    access: "admin",
    body: tokenRequest,
    result: "NewToken",
    async answer({ cluster, services: { joining }, caller, body }) {
      refuseSession(caller);
      const rights = rightsOf(body);
      const secret = newSecret();
      const token = body.agent ? joining?.invitation(secret) : secret;
      if (token === undefined) throw notJoinable();
      const request = {
        hash: hashOf(secret),
        ...rights,
        expiresInMs: body.expires,
        by: caller.user,
      };
      return { ...(await cluster.master({ type: "createToken", ...request })), token };
    },
  }),
  json({
    id: "listTokens",
    method: "GET",
    path: "/v1/tokens",
    summary: "Tokens, oldest first, without their secrets.",
    access: "admin",
    result: "Tokens",
    answer: ({ cluster }) => cluster.master({ type: "listTokens" }),
  }),
  json({
    id: "revokeToken",
    method: "DELETE",
    path: "/v1/tokens/{id}",
    summary: "End a token, with its sessions and its open streams. Its user's jobs run on.",
    access: "admin",
    result: "Token",
    async answer(context) {
      const { caller, target: id } = context;
      // Not repeated in the message, as it may be the secret itself.
      if (id.length > MAX_ID_CHARS) {
        throw new HttpError("invalid", "that is no token's id: see `allot token list`");
      }
      const own = id === caller.token ? await context.cluster.master({ type: "listTokens" }) : [];
      if (own.some((token) => token.id === id && token.kind === "owner")) {
        const message = "an owner's token cannot revoke itself, lest no admin be left";
        throw new HttpError("conflict", `${message}: use another admin's`);
      }
      return outliving(context).master({ type: "revokeToken", id });
    },
  }),
  json({
    id: "releaseTokens",
    method: "POST",
    path: "/v1/tokens/release",
    summary: "Admit tokens that a restore or a repair has put on hold: those with `ids`, or `all`.",
    access: "admin",
    body: z.strictObject({
      ids: z.array(z.string().max(MAX_ID_CHARS)).min(1).max(MAX_RELEASED).optional(),
      all: z.literal(true).optional(),
    }),
    result: "Tokens",
    answer({ cluster, body: { ids, all } }) {
      if (!ids === !all) throw new HttpError("invalid", "give either ids or all");
      return cluster.master({ type: "releaseTokens", ids });
    },
  }),
  json({
    id: "createSignInCode",
    method: "POST",
    path: "/v1/sign-in-codes",
    summary: "Make a code that a browser can trade, once and within 10 minutes, for a session.",
    access: "user",
    forReaders: true,
    result: "SignInCode",
    async answer({ cluster, caller }) {
      refuseSession(caller);
      const code = newSecret();
      const request = { hash: hashOf(code), parent: caller.token };
      return { code, ...(await cluster.master({ type: "createSignInCode", ...request })) };
    },
  }),
  json({
    id: "openSession",
    method: "POST",
    path: "/v1/sessions",
    summary:
      "Trade a sign-in code for a token that lasts 24 hours, or until its maker's is revoked.",
    access: "public",
    body: z.strictObject({ code: z.string() }),
    result: "Session",
    async answer({ cluster, body }) {
      const token = newSecret();
      const request = { code: hashOf(body.code), hash: hashOf(token) };
      try {
        return { token, ...(await cluster.master({ type: "openSession", ...request })) };
      } catch (error) {
        const isUnknown = error instanceof HttpError && error.code === "not-found";
        throw isUnknown ? new HttpError("unauthorized", error.message) : error;
      }
    },
  }),
  json({
    id: "closeSession",
    method: "DELETE",
    path: "/v1/sessions/current",
    summary: "End the session that calls.",
    access: "user",
    forReaders: true,
    result: "SessionId",
    async answer(context) {
      const { session: id } = context.caller;
      if (id === undefined) throw new HttpError("conflict", "this is a token, not a session");
      return outliving(context).master({ type: "closeSession", id });
    },
  }),
  json({
    id: "listAudit",
    method: "GET",
    path: "/v1/audit",
    summary: "The audit log, newest first: what admins did, and what anyone was refused.",
    access: "admin",
    query: z.strictObject({
      user: z.string().optional(),
      since: day.optional(),
      cursor: integer(0).optional(),
      limit: integer(1, MAX_AUDIT_PAGE).prefault(String(DEFAULT_PAGE)),
    }),
    result: "AuditPage",
    async answer({ cluster, query: { user, since = 0, cursor, limit } }) {
      const request = { ofUser: user, before: cursor, limit };
      const page = await cluster.master({ type: "listAudit", ...request });
      // A clock may have been set back, so an older entry does not end the search.
      const entries = page.filter(({ at }) => Date.parse(at) >= since);
      return { entries, cursor: page[limit - 1]?.id ?? null };
    },
  }),
];
