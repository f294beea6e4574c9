/** What the dashboard's routes and its page agree on, beyond the protocol's views. Loads nothing. */
import type { Overview } from "../../protocol/overview.ts";

export interface Glance extends Overview {
  /** By the gateway's clock. */
  now: string;
  /** Whom the token names. */
  user: string;
  admin: boolean;
}

export const RANGES = ["15m", "1h", "6h", "24h"] as const;
export type Range = (typeof RANGES)[number];

/** Columns of equal length. Null stands where no master answered. */
export interface UseHistory {
  /** Seconds since 1970, oldest first. */
  times: number[];
  total: (number | null)[];
  /** Tasks that could have run if there had been room. */
  waiting: (number | null)[];
  /** The roles that used the most. One with no name is all the others together. */
  roles: { name: string | null; used: (number | null)[] }[];
}

/** Compact, as there are thousands. */
export type MappedAgent = [name: string, state: string, used: number, total: number];

export interface AgentMap {
  /** Those with few enough values to group by. */
  attributes: string[];
  /** The agents that lack the attribute, or all if none was given, are in a group with no name. */
  groups: { name: string | null; agents: MappedAgent[] }[];
}
