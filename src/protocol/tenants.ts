/** Who has an agent's resources, whatever their framework. */
import * as z from "zod";
import { needs } from "./capabilities.ts";
import type { Quantities } from "./resources.ts";
import type { Agent } from "./views.ts";

export const MAX_TENANCIES = 100;
/** On one agent. Those with GPUs are listed first. */
export const MAX_TENANTS = 256;

/** A slot, and whom it is lent to. */
export interface Tenant {
  framework: string;
  role: string;
  job: string | null;
  resources: Quantities;
  /** Positions among the agent's GPUs. */
  gpus: number[];
  isService: boolean;
  isSuspended: boolean;
  /** Until its time limit, if it has one and runs. */
  endsInMs: number | null;
}

export interface Tenancy {
  agent: Agent;
  tenants: Tenant[];
  /** With those that the limit left out. */
  tenantCount: number;
}

/** Names that no agent has are left out of the answer. */
export const listTenants = needs(
  "tenants",
  z.object({ type: z.literal("listTenants"), agents: z.array(z.string()).max(MAX_TENANCIES) }),
);
