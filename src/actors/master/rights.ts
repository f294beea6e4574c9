/** Tells the batch framework who may submit, as its schedules do so with no token at hand. */
import { BATCH_ID } from "../../protocol/address.ts";
import { ensure } from "../../protocol/collections.ts";
import { isReadOnly } from "../../protocol/tokens.ts";
import { type Lead, tellFramework } from "./lead.ts";

/** What the working tokens of `user` allow between them or, without one, those of each user. */
export function tellRights(lead: Lead, user?: string): void {
  const users = new Map<string, { admin: boolean; roles: string[] }>();
  for (const token of lead.registry.tokens.values()) {
    if (token.user === null || token.isRevoked || token.isOnHold || isReadOnly(token)) continue;
    if (token.user !== (user ?? token.user) || lead.expiries.past.has(token.hash)) continue;
    const rights = ensure(users, token.user, () => ({ admin: false, roles: [] }));
    rights.admin ||= token.admin;
    rights.roles = [...new Set([...rights.roles, ...token.roles])];
  }
  const message = { type: "rights" as const, only: user, users: [...users] };
  tellFramework(lead, lead.frameworks.get(BATCH_ID), message);
}
