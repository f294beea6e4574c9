/** Secrets. A value goes in, and no route gives one out. */
import * as z from "zod";
import { refuseRole } from "../../frameworks/library/access.ts";
import { nameSchema } from "../../protocol/demand.ts";
import {
  SECRET_NAME,
  SECRET_NAME_RULE,
  type SecretOwner,
  secretValueProblem,
} from "../../protocol/secrets.ts";
import { HttpError } from "../http/errors.ts";
import { json, type RouteContext } from "../http/route.ts";

const query = z.strictObject({
  role: nameSchema.optional().describe("The role's, in place of the caller's"),
  user: nameSchema.optional().describe("For an admin: another user's"),
});
type Context = RouteContext<z.infer<typeof query>, unknown>;

export const SECRET_ROUTES = [
  json({
    id: "setSecret",
    method: "PUT",
    path: "/v1/secrets/{name}",
    summary: "Store a secret, or replace its value. Tasks that run keep the old one.",
    access: "user",
    audited: "always",
    isBodySecret: true,
    takesKey: true,
    query,
    body: z.strictObject({ value: z.string() }),
    result: "Secret",
    answer(context) {
      const { value } = context.body;
      const change = changeOf(context);
      const problem = secretValueProblem(value);
      if (problem !== undefined) throw new HttpError("invalid", problem);
      return context.cluster.batch({ type: "setSecret", ...change, value });
    },
  }),
  json({
    id: "listSecrets",
    method: "GET",
    path: "/v1/secrets",
    summary: "The secrets of the caller and of their roles, without their values.",
    access: "user",
    forJobs: false,
    query,
    result: "Secrets",
    answer(context) {
      const { cluster, caller, query } = context;
      const { kind, name } = ownerOf(context);
      if (kind === "role") return cluster.batch({ type: "listSecrets", ofRoles: [name] });
      const all = caller.admin ? "all" : [caller.user, ...caller.roles];
      return cluster.batch({ type: "listSecrets", ofUser: name, ofRoles: query.user ? [] : all });
    },
  }),
  json({
    id: "removeSecret",
    method: "DELETE",
    path: "/v1/secrets/{name}",
    summary: "Delete a secret that no unended job and no schedule uses.",
    access: "user",
    audited: "always",
    takesKey: true,
    query,
    result: "Name",
    answer: (context) => context.cluster.batch({ type: "removeSecret", ...changeOf(context) }),
  }),
];

function changeOf(context: Context) {
  const { caller, key, target: name } = context;
  const owner = ownerOf(context);
  if (SECRET_NAME.test(name)) return { owner, name, user: caller.user, key };
  throw new HttpError("invalid", `a secret's name is ${SECRET_NAME_RULE}`);
}

function ownerOf({ caller, query: { role, user } }: Context): SecretOwner {
  if (role !== undefined && user !== undefined)
    throw new HttpError("invalid", "a secret is a role's or a user's, not both");
  if (role !== undefined) {
    const problem = refuseRole(caller, role);
    if (problem === undefined) return { kind: "role", name: role };
    throw new HttpError("forbidden", problem);
  }
  const name = user ?? caller.user;
  if (name === caller.user || caller.admin) return { kind: "user", name };
  throw new HttpError("forbidden", "only an admin may act on another user's secrets");
}
