/** The audit log. Gateways write it, and the registry keeps it. */
import type { Answer } from "../../protocol/requests.ts";
import { isoTime } from "../../protocol/time.ts";
import {
  type AuditLine,
  type TokenChange,
  type TokenRead,
  USERS_AUDIT_KEY,
} from "../../protocol/tokens.ts";
import type { Turn } from "../turn.ts";
import { dropOldest, put, type Registry } from "./registry.ts";

/** Refusals are kept apart, so that nobody can push an action out of the log by being refused. */
export const MAX_AUDITED = { actions: 10_000, refusals: 2000 } as const;

export function recordAudit(
  turn: Turn,
  registry: Registry,
  { key, record }: Extract<TokenChange, { type: "recordAudit" }>,
): Answer<{ id: number }> {
  const known = registry.actions.get(key) ?? registry.refusals.get(key);
  if (known !== undefined && known.outcome !== "unknown") return { result: { id: known.id } };
  const id = known?.id ?? (registry.counters.get("audit") ?? 0) + 1;
  if (known === undefined) put(turn, registry, "counters", "audit", id);
  const table = record.outcome === "refused" ? "refusals" : "actions";
  if (known !== undefined && table === "refusals") put(turn, registry, "actions", key, null);
  put(turn, registry, table, key, { ...record, id, at: known?.at ?? turn.wallMs });
  const among = hasUsersSurplus(registry) ? USERS_AUDIT_KEY : "";
  dropOldest(turn, registry, table, MAX_AUDITED[table], among);
  return { result: { id } };
}

/** However busy users are, they push admins out of only half of the log. */
function hasUsersSurplus({ actions }: Registry): boolean {
  if (actions.size <= MAX_AUDITED.actions) return false;
  const users = [...actions.keys()].filter((key) => key.startsWith(USERS_AUDIT_KEY));
  return users.length > MAX_AUDITED.actions / 2;
}

export function listAudit(
  { actions, refusals }: Registry,
  { ofUser, before = Infinity, limit }: Extract<TokenRead, { type: "listAudit" }>,
): AuditLine[] {
  return [...actions.values(), ...refusals.values()]
    .filter(({ id, user }) => id < before && (ofUser === undefined || user === ofUser))
    .sort((a, b) => b.id - a.id)
    .slice(0, limit)
    .map(({ id, at, ...record }) => ({ id, at: isoTime(at), ...record }));
}
