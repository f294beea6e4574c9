/** All that a master stores. The rest it learns again from agents and frameworks. */
import type { Stored } from "../../protocol/stored-format.ts";
import type { Turn } from "../turn.ts";
import { registryRecordFormat, registrySnapshotFormat } from "./registry-format.ts";

type Change = Stored<typeof registryRecordFormat>;
type Tables = { [One in Change as One["table"]]: Readonly<NonNullable<One["value"]>> };

export type StoredAgent = Tables["agents"];
export type StoredFramework = Tables["frameworks"];
export type StoredImage = Tables["images"];
export type StoredRole = Tables["roles"];
export type StoredToken = Tables["tokens"];

export type Registry = { readonly [Table in keyof Tables]: Map<string, Tables[Table]> };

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
  const change = { table, key, value } as Change;
  applyChange(registry, change);
  turn.effects.push({ type: "store", record: registryRecordFormat.write(change) });
}

/** It drops only keys that start with `prefix`. */
export function dropOldest(
  turn: Turn,
  registry: Registry,
  table: keyof Tables,
  max: number,
  prefix = "",
): void {
  for (const oldest of registry[table].keys()) {
    if (registry[table].size <= max) break;
    if (oldest.startsWith(prefix)) put(turn, registry, table, oldest, null);
  }
}

/**
 * An agent on hold is a counter, whose value is its token's id. It may have no row yet, and a new
 * table would need a new version, which the first release's standbys could not read.
 */
export function keyOfHold(agentId: string): string {
  return `hold ${agentId}`;
}

/** A counter too, for each agent that a restore or a repair has taken off the list. */
export function keyOfFormer(agentId: string): string {
  return `former ${agentId}`;
}

export function holdOn(
  turn: Turn,
  registry: Registry,
  agentId: string,
  token: string | null,
): void {
  const value = token === null ? null : Number.parseInt(token, 16);
  const key = keyOfHold(agentId);
  if (value !== (registry.counters.get(key) ?? null)) put(turn, registry, "counters", key, value);
}

export function snapshotRegistry(registry: Registry): unknown {
  const changes = Object.entries(registry).flatMap(([table, rows]) =>
    [...rows].map(([key, value]) => ({ table, key, value }) as Change),
  );
  return registrySnapshotFormat.write({ changes });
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
  registrySnapshotFormat.expect((snapshot as { changes?: unknown[] } | null)?.changes?.length ?? 0);
  const changes = snapshot === null ? [] : registrySnapshotFormat.read(snapshot).changes;
  for (const change of changes) applyChange(registry, change);
  for (const record of records) applyChange(registry, registryRecordFormat.read(record));
  return registry;
}
