import { parseDate } from "../../job-file/date.ts";
import { InputError, quote } from "../../job-file/errors.ts";
import { parsePositiveDuration } from "../../job-file/units.ts";
import type { AuditLine, Token } from "../../protocol/tokens.ts";
import { connectForTokens } from "../connect.ts";
import { printJson, printLines } from "../display/streams.ts";
import { type Column, printList, printNewest } from "../display/table.ts";
import { localTime } from "../display/words.ts";
import { type CommonFlags, readFlag } from "../flags.ts";

function stateOf({ expired, onHold }: Token): string | null {
  if (expired) return "expired";
  return onHold ? "on-hold" : null;
}

const TOKEN_COLUMNS: readonly Column<Token>[] = [
  { title: "ID", cell: (token) => token.id },
  { title: "KIND", cell: (token) => token.kind },
  { title: "STATE", cell: stateOf, optional: true },
  { title: "USER", cell: (token) => token.user, shrinks: true },
  { title: "ADMIN", cell: (token) => (token.admin ? "yes" : "no") },
  { title: "ROLES", cell: (token) => token.roles.join(","), shrinks: true },
  { title: "ACCESS", cell: (token) => (token.readOnly ? "read-only" : null), optional: true },
  { title: "CREATED", cell: (token) => localTime(token.createdAt) },
  {
    title: "EXPIRES",
    cell: ({ expiresAt }) => (expiresAt ? localTime(expiresAt) : null),
    optional: true,
  },
  { title: "BY", cell: (token) => token.createdBy, shrinks: true },
];

const AUDIT_COLUMNS: readonly Column<AuditLine>[] = [
  { title: "TIME", cell: (entry) => localTime(entry.at) },
  { title: "USER", cell: (entry) => entry.user, shrinks: true },
  { title: "ACTION", cell: (entry) => entry.action },
  { title: "TARGET", cell: (entry) => entry.target, shrinks: true },
  { title: "OUTCOME", cell: (entry) => entry.outcome },
  { title: "DETAILS", cell: (entry) => entry.message ?? entry.details, shrinks: true },
];

interface CreateFlags extends CommonFlags {
  readonly user?: string;
  readonly role?: string[];
  readonly admin?: boolean;
  readonly agent?: boolean;
  readonly readOnly?: boolean;
  readonly expires?: string;
}

export async function createToken(_: string[], flags: CreateFlags): Promise<void> {
  const { user, admin, agent, readOnly, expires } = flags;
  readFlag("--expires", expires, parsePositiveDuration);
  // As `token list` prints them.
  const roles = flags.role?.flatMap((list) => list.split(","));
  if (agent && (user !== undefined || roles || admin || readOnly)) {
    throw new InputError("--agent: goes with none of --user, --role, --admin and --read-only");
  }
  if (!agent && user === undefined) throw new InputError("give --user NAME, or --agent");
  const made = await (await connectForTokens(flags)).create({
    user,
    roles,
    admin,
    agent,
    readOnly,
    expires,
  });
  await (flags.json ? printJson(made) : printLines(made.token));
}

export async function listTokens(_: string[], flags: CommonFlags): Promise<void> {
  const tokens = await (await connectForTokens(flags)).list();
  await printList(tokens, TOKEN_COLUMNS, { json: flags.json, none: "no tokens" });
}

export async function revokeToken([id = ""]: string[], flags: CommonFlags): Promise<void> {
  const token = await (await connectForTokens(flags)).revoke(id);
  await (flags.json ? printJson(token) : printLines(`token ${token.id} is revoked`));
}

export async function releaseTokens(
  ids: string[],
  flags: CommonFlags & { all?: true },
): Promise<void> {
  if (ids.length > 0 === (flags.all === true)) throw new InputError("name tokens, or give --all");
  const tokens = await (await connectForTokens(flags)).release(flags.all ? "all" : ids);
  if (flags.json) return printJson(tokens);
  const lines = tokens.map(({ id }) => `token ${id} is released`);
  return printLines(...(lines.length > 0 ? lines : ["no token is on hold"]));
}

export async function listAudit(
  _: string[],
  flags: CommonFlags & { readonly user?: string; readonly all?: boolean; readonly since?: string },
): Promise<void> {
  const { user, json, since } = flags;
  const all = readFlag("--since", since, parseDate) !== undefined || flags.all;
  const api = await connectForTokens(flags);
  const filters = [user !== undefined && `of ${quote(user)}`, since && `from ${since} or later`];
  const wanted = filters.filter(Boolean).join(" and ");
  const none = wanted === "" ? "the audit log is empty" : `no entry is ${wanted}`;
  const older = "there are older entries";
  await printNewest((limit) => api.audit(user, limit, since), AUDIT_COLUMNS, {
    json,
    all,
    none,
    older,
  });
}
