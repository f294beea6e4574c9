import { endMs } from "../../allocator/grants.ts";
import { toQuantities } from "../../protocol/resources.ts";
import type { Slot } from "../../protocol/slot.ts";
import { MAX_TENANTS, type Tenancy, type Tenant } from "../../protocol/tenants.ts";
import type { Agent, Lead } from "./lead.ts";

export function showTenants(lead: Lead, agent: Agent, nowMs: number): Omit<Tenancy, "agent"> {
  const tenants = [...agent.slots.values()]
    .flatMap((one) => (one.slot ? showTenant(lead, one.slot, endMs(one, nowMs) - nowMs) : []))
    .sort((a, b) => b.gpus.length - a.gpus.length);
  return {
    tenants: tenants.slice(0, MAX_TENANTS),
    tenantCount: tenants.length,
  };
}

function showTenant({ frameworks }: Lead, slot: Slot, leftMs: number): Tenant {
  const { framework, role, suspended = false } = slot;
  return {
    framework: frameworks.get(framework)?.stored.name ?? framework,
    role,
    job: slot.job ?? null,
    resources: toQuantities(slot.resources),
    gpus: slot.gpus ?? [],
    isService: slot.service === true,
    isSuspended: suspended,
    endsInMs: leftMs === Infinity || suspended ? null : leftMs,
  };
}
