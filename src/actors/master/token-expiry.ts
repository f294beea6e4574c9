/** Gateways end a token at its time by themselves. The scheduler must be told, for its schedules. */
import { expiryOf } from "../../protocol/tokens.ts";
import type { Turn } from "../turn.ts";
import type { Lead } from "./lead.ts";
import { tellRights } from "./rights.ts";

/** The wall clock may be set meanwhile. */
const MAX_WAIT_MS = 60_000;

export function noteExpiries({ nowMs, wallMs }: Turn, lead: Lead): void {
  const past = new Set<string>();
  let waitMs = Infinity;
  for (const token of lead.registry.tokens.values()) {
    const leftMs = expiryOf(token) - wallMs;
    if (leftMs <= 0) past.add(token.hash);
    else if (leftMs < Infinity) waitMs = Math.min(waitMs, leftMs, MAX_WAIT_MS);
  }
  const isNews = [...past].some((hash) => !lead.expiries.past.has(hash));
  lead.expiries = { past, nextAtMs: nowMs + waitMs };
  if (isNews) tellRights(lead);
}
