/**
 * A restore or a repair puts tokens on hold, as it cannot know which were revoked. A user's then
 * opens nothing. An agent's still lets a machine join, and that gets no new work.
 */
import { type Answer, type Results, refusal } from "../../protocol/requests.ts";
import { idOf } from "../../protocol/tokens.ts";
import type { Turn } from "../turn.ts";
import { moveAgent } from "./agents.ts";
import type { Lead } from "./lead.ts";
import {
  holdOn,
  keyOfFormer,
  keyOfHold,
  put,
  type Registry,
  type StoredToken,
} from "./registry.ts";

/** Whoever has a token that is on hold can join under any number of ids. */
/** Room for each agent of the largest cluster, as a former one and as one on hold. */
const MAX_COUNTERS = 400_000;

/** For a registry that no master has open. Returns how many are on hold. */
export function holdTokens({ tokens, sessions, signInCodes }: Registry, ownerId: string): number {
  sessions.clear();
  signInCodes.clear();
  let count = 0;
  for (const [id, token] of tokens) {
    if (id === ownerId || token.isRevoked) continue;
    tokens.set(id, { ...token, isOnHold: true });
    // Its master releases or replaces an owner's as it starts.
    if (token.master === undefined) count += 1;
  }
  return count;
}

export function releaseTokens(turn: Turn, lead: Lead, tokens: readonly StoredToken[]): void {
  const { registry } = lead;
  for (const { isOnHold: _, ...token } of tokens)
    put(turn, registry, "tokens", idOf(token.hash), token);
  const released = new Set(tokens.map(({ hash }) => Number.parseInt(idOf(hash), 16)));
  for (const [key, token] of registry.counters) {
    const agentId = key.startsWith(keyOfHold("")) && key.slice(keyOfHold("").length);
    if (agentId && released.has(token)) setHold(turn, lead, agentId, null);
  }
}

/** A gateway's word, as it lets the agent in. Only this or a release ends an agent's hold. */
export function noteJoin(
  turn: Turn,
  lead: Lead,
  agentId: string,
  token: string,
): Answer<Results["noteJoin"]> {
  const { tokens, counters, agents } = lead.registry;
  const isOnHold = tokens.get(token)?.isOnHold === true;
  const wasOnHold = counters.has(keyOfHold(agentId));
  if (isOnHold && !wasOnHold && counters.size > MAX_COUNTERS)
    return refusal("full", "too many agents have joined with tokens that are on hold");
  if (isOnHold || (wasOnHold && tokens.has(token)))
    setHold(turn, lead, agentId, isOnHold ? token : null);
  const stored = agents.get(agentId);
  const needsBlobs = stored !== undefined && !stored.isConfined;
  const isKnown = stored !== undefined || counters.has(keyOfFormer(agentId));
  return { result: { needsBlobs, isKnown } };
}

function setHold(turn: Turn, lead: Lead, agentId: string, token: string | null): void {
  holdOn(turn, lead.registry, agentId, token);
  const agent = lead.agents.get(agentId);
  if (agent === undefined) return;
  agent.isOnHold = token !== null;
  moveAgent(turn, lead, agent, token === null ? "release" : "hold");
}
