/** All that a master stores. The rest it learns again from agents and frameworks. */
import type { Address } from "../../protocol/address.ts";
import type { AgentInfo } from "../../protocol/messages.ts";
import type { RoleSettings } from "../../protocol/requests.ts";
import type { AuditRecord } from "../../protocol/tokens.ts";
import type { Turn } from "../turn.ts";

export const REGISTRY_VERSION = 1;

export interface StoredAgent {
  readonly info: AgentInfo;
  /** Rises when it is declared lost. An agent that comes back with an older one ends its tasks. */
  readonly life: number;
  readonly isLost: boolean;
  /** The deadline starts again under each new leader. */
  readonly drain: { readonly deadlineMs?: number | undefined } | null;
}

export interface StoredFramework {
  readonly name: string;
  readonly birth: string;
  readonly term: number;
  /** The scheduler of that term, or null once it has resigned. */
  readonly active: Address | null;
  readonly failoverTimeoutMs?: number | undefined;
}

export interface StoredImage {
  readonly digest: string;
  readonly bytes: number;
  readonly addedAt: number;
  /** Who may replace or remove it, besides admins. */
  readonly user?: string | undefined;
}

export interface StoredToken {
  readonly hash: string;
  /** Null for an agent's. */
  readonly user: string | null;
  readonly roles: readonly string[];
  readonly admin: boolean;
  readonly createdAt: number;
  readonly createdBy: string;
  /** Of an owner's: the master in whose folder it is. */
  readonly master?: string | undefined;
  readonly isRevoked?: boolean | undefined;
}

/** What stands in for a token for a while. */
interface StoredPass {
  readonly hash: string;
  /** That token's id. */
  readonly parent: string;
  /** By the wall clock, as it must mean the same to the next leader. */
  readonly expiresAt: number;
}

type StoredAudit = AuditRecord & { readonly id: number; readonly at: number };

interface Tables {
  tokens: StoredToken;
  signInCodes: StoredPass;
  sessions: StoredPass;
  /** The audit log's two parts, oldest first. */
  actions: StoredAudit;
  refusals: StoredAudit;
  counters: number;
  images: StoredImage;
  roles: RoleSettings;
  agents: StoredAgent;
  frameworks: StoredFramework;
  /** Agent processes that an operator has removed, by address. */
  dismissed: true;
}

export type Registry = { readonly [Table in keyof Tables]: Map<string, Tables[Table]> };

/** A null value removes the key. */
interface Change {
  readonly table: keyof Tables;
  readonly key: string;
  readonly value: unknown;
}

function applyChange(registry: Registry, { table, key, value }: Change): void {
  const rows: Map<string, unknown> = registry[table];
  if (value === null) rows.delete(key);
  else rows.set(key, value);
}

export function put<Table extends keyof Tables>(
  turn: Turn,
  registry: Registry,
  table: Table,
  key: string,
  value: Tables[Table] | null,
): void {
  applyChange(registry, { table, key, value });
  turn.effects.push({ type: "store", record: { version: REGISTRY_VERSION, table, key, value } });
}

export function snapshotRegistry(registry: Registry): unknown {
  const changes = Object.entries(registry).flatMap(([table, rows]) =>
    [...rows].map(([key, value]) => ({ table, key, value })),
  );
  return { version: REGISTRY_VERSION, changes };
}

export function restoreRegistry(snapshot: unknown, records: readonly unknown[]): Registry {
  const registry = {
    tokens: new Map(),
    signInCodes: new Map(),
    sessions: new Map(),
    actions: new Map(),
    refusals: new Map(),
    counters: new Map(),
    roles: new Map(),
    images: new Map(),
    agents: new Map(),
    frameworks: new Map(),
    dismissed: new Map(),
  };
  for (const change of (snapshot as { changes: Change[] } | null)?.changes ?? []) {
    applyChange(registry, change);
  }
  for (const change of records) applyChange(registry, change as Change);
  return registry;
}
