import { requireCluster } from "../../client/locate.ts";
import { TokenApi } from "../../client/tokens.ts";
import { InputError } from "../../job-file/errors.ts";
import type { AuditEntry, Token } from "../../protocol/tokens.ts";
import { printJson, printLines } from "../display/streams.ts";
import { type Column, printList } from "../display/table.ts";
import { localTime } from "../display/words.ts";
import type { CommonFlags } from "../flags.ts";

const NEWEST = 100;

const TOKEN_COLUMNS: readonly Column<Token>[] = [
  { title: "ID", cell: (token) => token.id },
  { title: "KIND", cell: (token) => token.kind },
  { title: "USER", cell: (token) => token.user },
  { title: "ADMIN", cell: (token) => (token.admin ? "yes" : "no") },
  { title: "ROLES", cell: (token) => token.roles.join(","), shrinks: true },
  { title: "CREATED", cell: (token) => localTime(token.createdAt) },
  { title: "BY", cell: (token) => token.createdBy },
];

const AUDIT_COLUMNS: readonly Column<AuditEntry>[] = [
  { title: "TIME", cell: (entry) => localTime(entry.at) },
  { title: "USER", cell: (entry) => entry.user },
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
}

async function connect({ url }: CommonFlags): Promise<TokenApi> {
  return new TokenApi(await requireCluster({ url }));
}

export async function createToken(_: string[], flags: CreateFlags): Promise<void> {
  const { user, role: roles, admin, agent } = flags;
  if (agent && (user !== undefined || roles || admin)) {
    throw new InputError("--agent: goes with none of --user, --role and --admin");
  }
  if (!agent && user === undefined) throw new InputError("give --user NAME, or --agent");
  const made = await (await connect(flags)).create({ user, roles, admin, agent });
  await (flags.json ? printJson(made) : printLines(made.token));
}

export async function listTokens(_: string[], flags: CommonFlags): Promise<void> {
  const tokens = await (await connect(flags)).list();
  await printList(tokens, TOKEN_COLUMNS, { json: flags.json, none: "no tokens" });
}

export async function revokeToken([id = ""]: string[], flags: CommonFlags): Promise<void> {
  const token = await (await connect(flags)).revoke(id);
  await (flags.json ? printJson(token) : printLines(`token ${token.id} is revoked`));
}

export async function listAudit(
  _: string[],
  flags: CommonFlags & { readonly user?: string; readonly all?: boolean },
): Promise<void> {
  const entries = (await connect(flags)).audit(flags.user, flags.all ? Infinity : NEWEST);
  await printList(entries, AUDIT_COLUMNS, { json: flags.json, none: "the audit log is empty" });
}
