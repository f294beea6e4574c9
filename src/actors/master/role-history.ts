/** The roles' recent shares, which the next leader takes over. The time with no leader counts for nothing. */
import { updateHistory } from "../../allocator/history.ts";
import type { Turn } from "../turn.ts";
import type { Lead } from "./lead.ts";
import { put } from "./registry.ts";

const STORE_EVERY_MS = 60_000;
/** A figure is stored again once it has changed by this part, so an idle cluster writes little. */
const NOTABLE_CHANGE = 0.01;
/** Counters, as the first release's standbys could not read a new table. */
const SPAN_KEY = "history span";
export const keyOfRecentShare = (role: string): string => `recent ${role}`;

export function restoreHistory(turn: Turn, { allocator, registry }: Lead): void {
  const spanMs = registry.counters.get(SPAN_KEY) ?? 0;
  Object.assign(allocator.history, { spanMs, atMs: turn.nowMs, storedAtMs: turn.nowMs });
  for (const role of allocator.roles.values()) {
    role.recentShare = registry.counters.get(keyOfRecentShare(role.name)) ?? 0;
  }
}

export function storeHistory(turn: Turn, { allocator, registry, stall }: Lead): void {
  const { history, roles } = allocator;
  if (turn.nowMs - history.storedAtMs < STORE_EVERY_MS || stall !== null) return;
  history.storedAtMs = turn.nowMs;
  updateHistory(allocator, turn.nowMs);
  const keep = (key: string, value: number): void => {
    const stored = registry.counters.get(key) ?? 0;
    if (Math.abs(value - stored) > NOTABLE_CHANGE * stored)
      put(turn, registry, "counters", key, value);
  };
  keep(SPAN_KEY, history.spanMs);
  for (const { name, recentShare } of roles.values()) keep(keyOfRecentShare(name), recentShare);
}
