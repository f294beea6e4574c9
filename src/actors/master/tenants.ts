import { toQuantities } from "../../protocol/resources.ts";
import type { Slot } from "../../protocol/slot.ts";
import { MAX_TENANTS, type Tenancy, type Tenant } from "../../protocol/tenants.ts";
import type { Agent, Lead } from "./lead.ts";

export function showTenants(lead: Lead, agent: Agent, nowMs: number): Omit<Tenancy, "agent"> {
  const tenants = [...agent.slots.values()]
    .flatMap(({ slot, sinceMs }) => (slot ? showTenant(lead, slot, nowMs - sinceMs) : []))
    .sort((a, b) => b.gpus.length - a.gpus.length);
  return {
    tenants: tenants.slice(0, MAX_TENANTS),
    tenantCount: tenants.length,
    deadlineInMs: agent.drainByMs === Infinity ? null : Math.max(0, agent.drainByMs - nowMs),
  };
}

/** The slot is as it was `ageMs` ago. */
function showTenant({ frameworks }: Lead, slot: Slot, ageMs: number): Tenant {
  const { framework, role, timeLimitMs, ranMs, suspended = false } = slot;
  return {
    framework: frameworks.get(framework)?.stored.name ?? framework,
    role,
    job: slot.job ?? null,
    resources: toQuantities(slot.resources),
    gpus: slot.gpus ?? [],
    isService: slot.service === true,
    isSuspended: suspended,
    endsInMs:
      timeLimitMs === undefined || suspended ? null : Math.max(0, timeLimitMs - ranMs - ageMs),
  };
}
