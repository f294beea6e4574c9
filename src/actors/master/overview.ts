import { borrowedBy } from "../../allocator/loans/borrowers.ts";
import { fairShares } from "../../allocator/roles.ts";
import { type Node, type QueuedDemand, widthOf } from "../../allocator/state.ts";
import {
  type HoldInForce,
  MAX_LISTED_OFFERS,
  type OutstandingOffer,
  type Overview,
} from "../../protocol/overview.ts";
import { add, toQuantities } from "../../protocol/resources.ts";
import type { MasterStatus } from "../../protocol/views.ts";
import type { Lead, Offer } from "./lead.ts";
import { roleNames, showResources, showRole } from "./roles.ts";

export function showStatus({ config, epoch, agents, allocator }: Lead): MasterStatus {
  let readyAgents = 0;
  let used = borrowedBy(allocator.borrowers);
  for (const node of allocator.nodes.values()) if (node.isUsable) readyAgents += 1;
  for (const role of allocator.roles.values()) used = add(used, role.used);
  return {
    leader: config.name,
    epoch,
    agents: agents.size,
    readyAgents,
    total: showResources(allocator.total),
    used: showResources(used, allocator.total),
  };
}

export function showOverview(lead: Lead, nowMs: number): Overview {
  const { allocator, counters } = lead;
  const entitled = new Map([...fairShares(allocator)].map(([{ name }, share]) => [name, share]));
  const offers: OutstandingOffer[] = [];
  for (const offer of lead.offers.values()) {
    if (offers.push(showOffer(offer, nowMs)) === MAX_LISTED_OFFERS) break;
  }
  return {
    ...showStatus(lead),
    agentsByState: countStates(lead.agents.values()),
    frameworksByState: countStates(lead.frameworks.values()),
    roles: roleNames(lead).map((name) => ({
      ...showRole(lead, name),
      entitlement: entitled.get(name) ?? 0,
    })),
    offerCount: lead.offers.size,
    offers,
    holds: allocator.holders.map((queued) => showHold(queued, nowMs)),
    elections: lead.registry.counters.get("elections") ?? 0,
    counters: {
      ...counters,
      offersEnded: { ...counters.offersEnded },
      preemptions: { ...counters.preemptions },
    },
  };
}

/** Users know an agent that a new leader still expects as an unreachable one. */
export function shownState({ state, node }: { state: string; node?: Node | null }): string {
  if (state === "active" && node?.problem) return "unhealthy";
  return state === "expected" ? "unreachable" : state === "onHold" ? "on-hold" : state;
}

function countStates(things: Iterable<{ state: string }>): Record<string, number> {
  const counts: Record<string, number> = {};
  for (const thing of things) {
    const shown = shownState(thing);
    counts[shown] = (counts[shown] ?? 0) + 1;
  }
  return counts;
}

function showOffer(offer: Offer, nowMs: number): OutstandingOffer {
  const { share, queued, node, held } = offer.grant;
  return {
    id: offer.id,
    framework: share.framework,
    role: share.role.name,
    job: queued?.demand.job ?? null,
    agent: node.name,
    resources: toQuantities(held),
    expiresInMs: Math.max(0, Math.round(offer.expiresAtMs - nowMs)),
  };
}

function showHold(queued: QueuedDemand, nowMs: number): HoldInForce {
  const { share, demand, hold, submittedMs } = queued;
  return {
    framework: share.framework,
    role: share.role.name,
    job: demand.job ?? null,
    state: hold?.state ?? "gathering",
    tasks: widthOf(queued),
    resources: toQuantities(demand.resources),
    waitedMs: Math.round(nowMs - submittedMs),
  };
}
