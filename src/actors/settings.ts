/** What the actors are created with. */
import { ALLOCATOR_DEFAULTS, type AllocatorSettings } from "../allocator/settings.ts";
import type { Address } from "../protocol/address.ts";
import type { AgentInfo, Lane } from "../protocol/messages.ts";
import type { Resources } from "../protocol/resources.ts";
import type { Isolation } from "../protocol/views.ts";

/** How links keep time. Infinity switches a timer off. */
export interface LinkTiming {
  /** An idle link says something this often. */
  readonly heartbeatMs: number;
  /** How long an acknowledgement waits for a message to travel with. */
  readonly ackDelayMs: number;
  /** The first resend; each further one waits twice as long, up to eight times this. */
  readonly resendMs: number;
}

/** Frameworks beat quickly, as a standby must replace a dead one within two seconds. */
export const FRAMEWORK_LINK: LinkTiming = { heartbeatMs: 250, ackDelayMs: 50, resendMs: 250 };
/** Agents beat slowly, and in a large cluster more slowly still: see master/silence.ts. */
export const AGENT_LINK: LinkTiming = { heartbeatMs: 3000, ackDelayMs: 100, resendMs: 500 };

export { POLICIES, type Policy } from "../allocator/settings.ts";

export interface MasterSettings extends AllocatorSettings {
  readonly offerTimeoutMs: number;
  /** An agent that has been silent this long, beyond any rest that it was given, is unreachable. */
  readonly agentSilenceMs: number;
  /** And after this long, lost. The silence before it is unreachable is at most half of this. */
  readonly agentLostAfterMs: number;
  /** For every so many agents each rests 2 s more between beats: 4,000 keep them to 2,000 a second. */
  readonly agentsPerRest: number;
  /** How many agents may be registering before others wait their turn. */
  readonly maxRegistering: number;
  /** A framework's scheduler that has been silent this long is replaced by a standby. */
  readonly frameworkSilenceMs: number;
  /** The leader tells the other masters this often that it lives. */
  readonly announceMs: number;
  /** A standby that has heard no leader for this long runs for election. */
  readonly leaderSilenceMs: number;
  /** A slot that was accepted with no task is taken back after this long. */
  readonly unusedSlotMs: number;
  readonly link: LinkTiming;
}

export const MASTER_DEFAULTS: MasterSettings = {
  ...ALLOCATOR_DEFAULTS,
  offerTimeoutMs: 10_000,
  agentSilenceMs: 10_000,
  agentLostAfterMs: 120_000,
  agentsPerRest: 4000,
  maxRegistering: 1024,
  frameworkSilenceMs: 1250,
  announceMs: 200,
  leaderSilenceMs: 1200,
  unusedSlotMs: 30_000,
  link: FRAMEWORK_LINK,
};

export interface MasterConfig extends MasterSettings {
  readonly name: string;
  /** Differs for every process ever started. */
  readonly instance: string;
}

export type { Lane };

export interface AgentConfig {
  /** Made once, and kept with the agent's journal: an agent that lost its disk is another agent. */
  readonly id: string;
  readonly name: string;
  readonly instance: string;
  /** Where other machines reach this one. */
  readonly host: string;
  readonly isolation: Isolation;
  /** All of it, lanes included. */
  readonly resources: Resources;
  readonly attributes: Readonly<Record<string, string>>;
  readonly lanes: readonly Lane[];
  readonly features?: AgentInfo["features"];
  readonly gpus?: AgentInfo["gpus"];
  /** The id of the token in its join file, if it has one. */
  readonly token?: string | undefined;
  /** What an executor that started now would state. One that states anything else is replaced. */
  readonly version?: string;
  readonly executorSettings?: string;
  readonly link: LinkTiming;
}

export interface ExecutorConfig {
  readonly agentId: string;
  readonly instance: string;
  /** From the agent's `startExecutor`. */
  readonly generation: number;
  readonly version?: string;
  readonly settings?: string;
  /** With the leader: see protocol/permits.ts. One that shares the leader's process need not. */
  readonly checksIn?: boolean;
  /** Where other executors can poll it. Without one, it never freezes its tasks. */
  readonly peer?: Address | undefined;
  readonly link: LinkTiming;
}

export interface BatchConfig {
  /** Random and secret. Without one, tasks get no tokens. */
  readonly seed?: string;
  readonly instance: string;
  readonly link: LinkTiming;
}
