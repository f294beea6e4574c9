/** What an executor knows of the leader and the voters. See protocol/permits.ts. */
import type { Address } from "../../protocol/address.ts";
import type { Panel, Stamp } from "../../protocol/permits.ts";
import { type PermitState, permitChart } from "../../statecharts/permit.ts";
import type { Effect } from "../actor.ts";

export interface Poll {
  readonly stamp: Stamp;
  /** Those of the panel whose answers count so far. */
  readonly voters: Set<Address>;
}

export interface Permit {
  state: PermitState;
  pollAtMs: number;
  expiresAtMs: number;
  /** Its agent's life. It checks in only once it has been told one. */
  life: number;
  checkIns: number;
  checkInAtMs: number;
  /** The leader's latest permit. `atMs` is when it asked for that. */
  latest: (Stamp & { readonly receipt: string; readonly tickMs: number }) | null;
  /** The leader cannot reach its agent, and wants to hear of the work directly. */
  isRelaying: boolean;
  /** Since its latest permit, a leader has answered that its tasks were given up. */
  isGivenUp: boolean;
  /** The voters that it goes by, and the newest. It changes to those once it has reached them. */
  panel: Panel | null;
  offered: Panel | null;
  polls: number;
  /** The latest poll of each. */
  poll: Poll | null;
  trial: Poll | null;
  /** How often it has voted that there is no leader. */
  votes: number;
  /** Until then it votes so in any case. Infinity while the voters keep it going. */
  recoveredAtMs: number;
  /** The attempts that are frozen for want of a permit, each with the effects that would wake it. */
  readonly frozen: Map<string, Effect[]>;
}

export function createPermit(): Permit {
  return {
    state: permitChart.initial,
    pollAtMs: Infinity,
    expiresAtMs: Infinity,
    life: 0,
    checkIns: 0,
    checkInAtMs: Infinity,
    latest: null,
    isRelaying: false,
    isGivenUp: false,
    panel: null,
    offered: null,
    polls: 0,
    poll: null,
    trial: null,
    votes: 0,
    recoveredAtMs: -Infinity,
    frozen: new Map(),
  };
}
