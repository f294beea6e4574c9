/** What a master knows while it leads. All of it but the registry is dropped when it stands down. */
import { type Allocator, createAllocator, type Grant, type Node } from "../../allocator/state.ts";
import type { Address } from "../../protocol/address.ts";
import type { Disk } from "../../protocol/census.ts";
import type { FrameworkMessage, Of, ToAgent, ToFramework } from "../../protocol/messages.ts";
import type { Answer } from "../../protocol/requests.ts";
import type { Resources } from "../../protocol/resources.ts";
import type { Update } from "../../protocol/slot.ts";
import type { AgentContext, AgentState } from "../../statecharts/agent.ts";
import type { FrameworkContext, FrameworkState } from "../../statecharts/framework.ts";
import type { OfferContext, OfferState } from "../../statecharts/offer.ts";
import { type Admission, createAdmission } from "../link/admission.ts";
import type { Channel } from "../link/channel.ts";
import { createListener, type Listener, tell } from "../link/listener.ts";
import type { MasterConfig } from "../settings.ts";
import { createTimers, type Timers } from "../timers.ts";
import { type Counters, createCounters } from "./counters.ts";
import { createPermits, type HeardExecutor, type Permits, type Relay } from "./permit-state.ts";
import type { Registry, StoredAgent, StoredFramework } from "./registry.ts";

export interface Agent extends AgentContext {
  state: AgentState;
  readonly id: string;
  stored: StoredAgent;
  channel: Channel | null;
  /** Null until it registers, and once it is lost. */
  node: Node | null;
  readonly slots: Map<string, Grant>;
  /** Those that may have tasks there, and so must hear what becomes of it. */
  readonly frameworks: Set<string>;
  drainByMs: number;
  /** How much longer than usual it may be silent, as it was last told. */
  restMs: number;
  executor: HeardExecutor | null;
  relay: Relay | null;
  /** As it stated them when it last registered. */
  version?: string;
  executorVersion?: string;
  /** Only while that is filling up. */
  disk?: Disk | undefined;
}

export interface Framework extends FrameworkContext {
  state: FrameworkState;
  readonly id: string;
  stored: StoredFramework;
  /** The active scheduler's. */
  channel: Channel | null;
  heardAtMs: number;
  /** Longest waiting first. */
  readonly standbys: Map<
    Address,
    { channel: Channel; name: string; failoverTimeoutMs?: number | undefined }
  >;
  readonly offers: Set<Offer>;
}

/** Where a task of a user's framework is or was, and the latest news of it. */
export interface SeenTask {
  readonly agentId: string;
  readonly agent: string;
  readonly host: string;
  readonly ports: number[];
  readonly resources: Resources;
  readonly update: Update;
}

export interface Offer extends OfferContext {
  state: OfferState;
  readonly id: string;
  readonly grant: Grant;
  readonly agent: Agent;
  readonly framework: Framework;
  /** All the offers for one gang, this one included. */
  readonly gang: { readonly id: string; readonly offers: Offer[] } | null;
}

export interface Lead {
  readonly config: MasterConfig;
  readonly epoch: number;
  readonly registry: Registry;
  readonly listener: Listener;
  /** Of agents. Frameworks are few, and never wait. */
  readonly admission: Admission;
  readonly allocator: Allocator;
  readonly agents: Map<string, Agent>;
  readonly agentsByName: Map<string, Agent>;
  /** Its keys in order, kept from one page of a listing to the next. */
  agentNames: string[] | null;
  readonly frameworks: Map<string, Framework>;
  /** By framework, then by task, both with the latest last: see framework-tasks.ts. */
  readonly seenTasks: Map<string, Map<string, SeenTask>>;
  readonly offers: Map<string, Offer>;
  /** The slots that last had tasks queued in them, and whether a demand has come in this step. */
  readonly queueing: Set<Grant>;
  hasNewDemand: boolean;
  /** Those that wait for this step's pass: see proposals.ts. */
  readonly proposals: Map<Framework, Of<FrameworkMessage, "propose">>;
  readonly agentTimers: Timers<Agent>;
  readonly frameworkTimers: Timers<Framework>;
  readonly offerTimers: Timers<Offer>;
  /** Agents that have not yet registered with this leader, nor been silent for long. */
  readonly expected: Set<Agent>;
  readonly unreachable: Set<Agent>;
  /** While many agents are silent, none is declared lost before this. */
  nextLossAtMs: number;
  /** Why the registry cannot be written, if it cannot. */
  stall: string | null;
  /** To the latest requests that changed something. */
  readonly answers: Map<string, Answer<unknown>>;
  readonly counters: Counters;
  readonly permits: Permits;
  /** The hashes of the tokens that have expired, and when to look for more. */
  expiries: { readonly past: ReadonlySet<string>; readonly nextAtMs: number };
}

export function createLead(config: MasterConfig, epoch: number, registry: Registry): Lead {
  return {
    config,
    epoch,
    registry,
    listener: createListener(epoch),
    admission: createAdmission(config.maxRegistering),
    allocator: createAllocator(config),
    agents: new Map(),
    agentsByName: new Map(),
    agentNames: null,
    frameworks: new Map(),
    seenTasks: new Map(),
    offers: new Map(),
    queueing: new Set(),
    hasNewDemand: false,
    proposals: new Map(),
    agentTimers: createTimers(),
    frameworkTimers: createTimers(),
    offerTimers: createTimers(),
    expected: new Set(),
    unreachable: new Set(),
    nextLossAtMs: -Infinity,
    stall: null,
    answers: new Map(),
    counters: createCounters(),
    permits: createPermits(),
    expiries: { past: new Set(), nextAtMs: Infinity },
  };
}

export function tellAgent(lead: Lead, agent: Agent | undefined, message: ToAgent): void {
  tell(lead.listener, agent?.channel ?? null, message);
}

/** One that is not connected misses it, and reconciles when it is back. */
export function tellFramework(
  lead: Lead,
  framework: Framework | undefined,
  message: ToFramework,
): void {
  tell(lead.listener, framework?.channel ?? null, message);
}
