/**
 * What part of the cluster each role has had lately. It is a plain mean until the cluster is a week
 * old, so that it says something from the start. After that, the older a use, the less it counts.
 */
import { dominantShare } from "../protocol/resources.ts";
import type { Allocator, Role } from "./state.ts";

const MEMORY_MS = 7 * 86_400_000;
/** A pass ranks every waiting role, so it goes by figures that may be this old. */
const STALE_MS = 1000;
/** The priority of UBIS has a shorter memory. */
const USAGE_HALF_LIFE_MS = 3_600_000;

/** Call it before what a role uses changes. */
export function countUse(state: Allocator, role: Role, nowMs: number): void {
  if (role.usageAtMs === nowMs) return;
  const share = dominantShare(role.used, state.total);
  role.busyMs = busyMsOf(role, share, nowMs);
  role.usage = usageOf(role, share, nowMs);
  role.usageAtMs = nowMs;
}

function busyMsOf(role: Role, share: number, nowMs: number): number {
  return share === 0 ? role.busyMs : role.busyMs + share * (nowMs - role.usageAtMs);
}

function usageOf(role: Role, share: number, nowMs: number): number {
  const kept = 0.5 ** ((nowMs - role.usageAtMs) / USAGE_HALF_LIFE_MS);
  return kept * role.usage + (1 - kept) * share;
}

/** For the priority of UBIS. */
export function recentUsage(state: Allocator, role: Role, nowMs: number): number {
  return usageOf(role, dominantShare(role.used, state.total), nowMs);
}

/** What `role.recentShare` would be if it were brought up to date. */
export function recentShareOf(state: Allocator, role: Role, nowMs: number): number {
  const { atMs, spanMs } = state.history;
  const passedMs = nowMs - (atMs ?? nowMs);
  if (passedMs <= 0) return role.recentShare;
  const lately = busyMsOf(role, dominantShare(role.used, state.total), nowMs) / passedMs;
  const kept = spanMs < MEMORY_MS ? spanMs / (spanMs + passedMs) : Math.exp(-passedMs / MEMORY_MS);
  return Math.min(1, kept * role.recentShare + (1 - kept) * lately);
}

export function updateHistory(state: Allocator, nowMs: number): void {
  const { history } = state;
  history.atMs ??= nowMs;
  if (nowMs - history.atMs < STALE_MS) return;
  for (const role of state.roles.values()) {
    role.recentShare = recentShareOf(state, role, nowMs);
    countUse(state, role, nowMs);
    role.busyMs = 0;
  }
  history.spanMs = Math.min(MEMORY_MS, history.spanMs + nowMs - history.atMs);
  history.atMs = nowMs;
}
