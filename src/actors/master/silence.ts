/** How long an agent may be silent. The larger the cluster the longer, so that beats stay few. */
import { advanceTimer } from "../timers.ts";
import type { Turn } from "../turn.ts";
import { type Agent, type Lead, tellAgent } from "./lead.ts";

const REST_STEP_MS = 2000;

export function silenceMs({ config }: Lead): number {
  return Math.min(config.agentSilenceMs, config.agentLostAfterMs / 2);
}

/** An agent is still unreachable for at least half the time until it is lost. */
export function restMs(lead: Lead): number {
  const steps = Math.floor(lead.registry.agents.size / lead.config.agentsPerRest);
  const mostMs = lead.config.agentLostAfterMs / 2 - lead.config.agentSilenceMs;
  return mostMs > 0 ? Math.min(steps * REST_STEP_MS, mostMs) : 0;
}

export function restartSilence({ nowMs }: Turn, lead: Lead, agent: Agent): void {
  const dueMs = restMs(lead);
  // It keeps to what it was told before, until this reaches it.
  agent.silentAtMs = nowMs + silenceMs(lead) + Math.max(agent.restMs, dueMs);
  agent.lostAtMs = nowMs + lead.config.agentLostAfterMs;
  if (dueMs === agent.restMs) return;
  agent.restMs = dueMs;
  tellAgent(lead, agent, { type: "rest", restMs: dueMs });
}

/** One that was sent work answers at once, so a dead one is found as soon as in a small cluster. */
export function expectAnswer({ nowMs }: Turn, lead: Lead, agent: Agent): void {
  agent.silentAtMs = Math.min(agent.silentAtMs, nowMs + silenceMs(lead));
  advanceTimer(lead.agentTimers, agent, agent.silentAtMs);
}
