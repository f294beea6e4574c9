/** The master's whole state at a glance, in a bounded size: for the dashboard and for metrics. */
import type { Quantities } from "./resources.ts";
import type { MasterStatus, Role } from "./views.ts";

/** Of the outstanding offers, the oldest this many are listed. */
export const MAX_LISTED_OFFERS = 200;

export interface RoleStanding extends Role {
  /** The dominant share that DRF would give it now, if tasks were tiny. From 0 to 1. */
  entitlement: number;
}

export interface OutstandingOffer {
  id: string;
  framework: string;
  role: string;
  job: string | null;
  agent: string;
  resources: Quantities;
  expiresInMs: number;
}

export interface HoldInForce {
  framework: string;
  role: string;
  job: string | null;
  /** `idling`: it keeps free resources from other work, and no time limit says for how long. */
  state: string;
  /** How many tasks it gathers for, and what each needs. */
  tasks: number;
  resources: Quantities;
  waitedMs: number;
}

export interface Overview extends MasterStatus {
  agentsByState: Record<string, number>;
  frameworksByState: Record<string, number>;
  roles: RoleStanding[];
  offerCount: number;
  offers: OutstandingOffer[];
  /** In order of rank. */
  holds: HoldInForce[];
  /** In the whole life of the cluster. */
  elections: number;
  /** Since this leader took over. */
  counters: {
    offersMade: number;
    offersEnded: Record<string, number>;
    preemptions: Record<string, number>;
    agentsLost: number;
    /** Missing from a leader of the first release. */
    messagesRefused?: number;
  };
}
