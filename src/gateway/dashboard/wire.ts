/** What the dashboard's routes and its page agree on, beyond the protocol's views. Loads nothing. */
import type { LiveUse, RunningTask } from "../../protocol/live-use.ts";
import type { Overview } from "../../protocol/overview.ts";
import type { Tenancy, Tenant } from "../../protocol/tenants.ts";
import type { Agent, Usage } from "../../protocol/views.ts";

export interface Glance extends Overview {
  /** By the gateway's clock. */
  now: string;
  /** Whom the token names. */
  user: string;
  admin: boolean;
  isReadOnly: boolean;
  /** Those that the user may use, besides the one of their own name. */
  ownRoles: readonly string[];
  isSchedulerSilent: boolean;
}

export const RANGES = ["15m", "1h", "6h", "24h"] as const;
export type Range = (typeof RANGES)[number];

/** Columns of equal length. Null stands where no master answered. */
export interface UseColumns {
  /** Seconds since 1970, oldest first. */
  times: number[];
  total: (number | null)[];
  /** Tasks that could have run if there had been room. */
  waiting: (number | null)[];
  /** The roles that used the most. One with no name is all the others together. */
  roles: { name: string | null; used: (number | null)[] }[];
}

export interface UseHistory extends UseColumns {
  /** False while what earlier masters stored cannot be read. */
  isWhole: boolean;
}

/** Compact, as there are thousands. */
export type MappedAgent = [name: string, state: string, used: number, total: number];

export interface AgentMap {
  /** Those with few enough values to group by. */
  attributes: string[];
  /** The agents that lack the attribute, or all if none was given, are in a group with no name. */
  groups: { name: string | null; agents: MappedAgent[] }[];
}

export interface AgentDetail extends Tenancy {
  /** `user` is missing if it is no job's, or the scheduler is slow to say. */
  tenants: (Tenant & { user?: string | undefined })[];
}

export interface GpuPage {
  agents: AgentDetail[];
  /** How many agents match, on all pages. */
  total: number;
  cursor: string | null;
  /** In the whole cluster. `lent` adds up the shares of devices. */
  models: { model: string | null; devices: number; lent: number; withdrawn: number }[];
}

/** The agents that are not simply active, the gravest first. */
export interface Troubles {
  agents: Pick<Agent, "name" | "state" | "reason">[];
  /** With those that the limit left out. */
  total: number;
}

export interface TaskUse {
  /** Missing if no such task runs. */
  task?: Omit<RunningTask, "place">;
  /** Missing if its agent does not answer. */
  use?: LiveUse | undefined;
}

export interface MonthlyUsage {
  /** The first day of which there is a record, in any year. */
  firstDay: string | null;
  /** Newest first. A month is like 2025-03, in UTC. */
  rows: (Usage["rows"][number] & { month: string })[];
}
