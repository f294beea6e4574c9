/** What commands and the library give to services, already parsed, and what they get back. */

import type { Lane, Policy } from "../actors/settings.ts";
import type { PriorityWeights } from "../allocator/settings.ts";

export const MAX_LOCAL_AGENTS = 256;
export const MAX_LOCAL_MASTERS = 9;

/** `usage`: bad options. `no-cluster`: nothing to join. `failed`: a service could not do its job. */
export type ServiceErrorCode = "usage" | "no-cluster" | "failed";

export class ServiceError extends Error {
  override readonly name = "ServiceError";
  readonly code: ServiceErrorCode;

  constructor(code: ServiceErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}

export function asServiceError(error: unknown): ServiceError {
  if (error instanceof ServiceError) return error;
  return new ServiceError("failed", error instanceof Error ? error.message : String(error));
}

export interface Scheduling {
  readonly policy?: Policy | undefined;
  readonly offerTimeoutMs?: number | undefined;
  readonly agentLostAfterMs?: number | undefined;
  readonly priorityWeights?: PriorityWeights | undefined;
  readonly maxLostWorkMs?: number | undefined;
  readonly interactiveShare?: number | undefined;
  readonly localityWaitMs?: number | undefined;
  /** Without one, there is no Mesos API. 0 picks a free one. */
  readonly mesosPort?: number | undefined;
  readonly mesosNoAuth?: boolean | undefined;
}

export interface ClusterOptions extends Scheduling {
  /** 1 by default. */
  readonly agents?: number | undefined;
  /** Of each agent. Detected by default. */
  readonly cpus?: number | undefined;
  /** Of each agent, in MiB. Detected by default. */
  readonly mem?: number | undefined;
  /** Of the gateway. The default, 0, picks a free one. */
  readonly port?: number | undefined;
}

export interface EmbeddedOptions extends ClusterOptions {
  /** Where state is kept. Without one, nothing outlives `close`. */
  readonly dir?: string | undefined;
}

export interface UpOptions extends ClusterOptions {
  readonly masters?: number | undefined;
  readonly embedded?: boolean | undefined;
  /** Comma-separated URLs of a NATS server or cluster that someone else runs. */
  readonly nats?: string | undefined;
}

export interface MasterOptions extends Scheduling {
  /** By default the first of `master-1`, `master-2`, … that is not running. */
  readonly name?: string | undefined;
  readonly port?: number | undefined;
  readonly nats?: string | undefined;
}

export interface AgentOptions {
  /** The host's name by default. */
  readonly name?: string | undefined;
  /** The name or address by which other machines reach it. The host's name by default. */
  readonly host?: string | undefined;
  readonly cpus?: number | undefined;
  /** MiB. */
  readonly mem?: number | undefined;
  readonly gpus?: number | undefined;
  /** By default, a quarter of the file system. */
  readonly imageCacheBytes?: number | undefined;
  /** Named resources, in whole units. */
  readonly resources?: Readonly<Record<string, number>> | undefined;
  readonly attributes?: Readonly<Record<string, string>> | undefined;
  /** A lane's resources are in thousandths, as `fromQuantities` gives them. */
  readonly lanes?: readonly Lane[] | undefined;
  readonly nats?: string | undefined;
}

export const BUILT_INS = ["batch", "apps"] as const;
export type BuiltIn = (typeof BUILT_INS)[number];

export interface FrameworkOptions {
  readonly framework: BuiltIn;
  readonly nats?: string | undefined;
}

export const PROCESS_KINDS = [
  "nats",
  "master",
  "framework",
  "agent",
  "executor",
  "embedded",
] as const;

export interface LocalProcess {
  readonly kind: (typeof PROCESS_KINDS)[number];
  readonly name: string;
  readonly pid: number;
}

export interface UpResult {
  readonly bus: "nats" | "embedded";
  /** Of the first master's gateway. */
  readonly url: string;
  /** What this call started; empty if all was running. */
  readonly started: readonly LocalProcess[];
  /** Every process of the cluster. */
  readonly processes: readonly LocalProcess[];
  /** For the user to read, such as why the cluster is embedded. */
  readonly notices: readonly string[];
}

export interface DownResult {
  /** Empty if nothing was running. */
  readonly stopped: readonly LocalProcess[];
  /** For the user to read, such as which process had to be killed. */
  readonly notices: readonly string[];
}
