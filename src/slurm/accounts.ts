/** Users and roles as sacctmgr's rows: an account is a role, and an association is leave to use one. */
import { connectForTokens } from "../cli/connect.ts";
import type { Api } from "../client/api.ts";
import type { Role } from "../protocol/views.ts";
import { CLUSTER_NAME } from "./cluster.ts";
import { clock, tres } from "./text/values.ts";

/** By the names of its columns. */
export type Row = Readonly<Record<string, string | number>>;

interface Member {
  readonly user: string;
  readonly roles: readonly string[];
  readonly admin: boolean;
}

/** Only an admin may know of others. */
async function listMembers(api: Api): Promise<Member[]> {
  const caller = await api.status();
  const tokens = caller.admin ? await (await connectForTokens({})).list() : [];
  const members = new Map<string, Member>();
  for (const { user, roles = [], admin } of [caller, ...tokens]) {
    if (user === null) continue;
    const known = members.get(user);
    const all = new Set([user, ...(known?.roles ?? []), ...roles]);
    members.set(user, { user, roles: [...all].sort(), admin: admin || known?.admin === true });
  }
  return [...members.values()].sort((a, b) => (a.user < b.user ? -1 : 1));
}

function accountRow(name: string, role: Role | undefined): Row {
  const { cpus = 0, mem = 0, gpus = 0 } = role?.limit ?? {};
  return {
    Cluster: CLUSTER_NAME,
    Account: name,
    Descr: name,
    Org: name,
    Share: role?.weight ?? 1,
    QOS: "normal",
    GrpTRES: tres({ cpus, mem, gpus }).join(),
    MaxWall: role?.maxTimeLimitMs ? clock(role.maxTimeLimitMs / 1000) : "",
  };
}

export interface Accounts {
  readonly users: Row[];
  readonly accounts: Row[];
  /** Of a user with an account. */
  readonly associations: Row[];
}

export async function listAccounts(api: Api): Promise<Accounts> {
  const [members, known] = await Promise.all([listMembers(api), api.listRoles()]);
  const roles = new Map(known.map((role) => [role.name, role]));
  const userRow = ({ user, admin }: Member): Row => ({
    User: user,
    "Def Acct": user,
    Admin: admin ? "Administrator" : "None",
  });
  const names = new Set([...roles.keys(), ...members.flatMap((member) => member.roles)]);
  return {
    users: members.map(userRow),
    accounts: [...names].sort().map((name) => accountRow(name, roles.get(name))),
    associations: members.flatMap((member) => {
      // An admin may use any.
      const own = member.admin ? [...names].sort() : member.roles;
      return own.map((name) => ({ ...accountRow(name, roles.get(name)), ...userRow(member) }));
    }),
  };
}
