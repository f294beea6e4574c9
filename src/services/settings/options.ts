/** What commands and the library give to services, already parsed, and what they get back. */

import type { Lane, Policy } from "../../actors/settings.ts";
import type { PriorityWeights } from "../../allocator/settings.ts";

export const MAX_LOCAL_AGENTS = 256;
export const MAX_LOCAL_MASTERS = 9;
export const MAX_PORT = 65_535;
/** In the state folder. */
export const SETTINGS_FILE = "allot.yaml";

/** Of masters and agents. Names become file names. */
export const NAME = {
  pattern: /^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$/,
  rule: "must start with a letter or digit, and hold at most 64 letters, digits or . _ -",
};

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

type Optional<Fields> = { readonly [Key in keyof Fields]?: Fields[Key] | undefined };

/** The settings table says what each of these means. */
type Common = Optional<{ name: string; nats: string; host: string; allowPlaintext: boolean }>;

export type MasterOptions = Common &
  Optional<{
    listen: string;
    /** 0 picks a free one. */
    port: number;
    /** Without one, there is no Mesos API. */
    mesosPort: number;
    mesosNoAuth: boolean;
    allowAnonymous: boolean;
    credentialLifetimeMs: number;
    maxRequestsPerSecond: number;
    maxRequestsAtOnce: number;
    maxStreams: number;
    maxFrameworks: number;
    policy: Policy;
    offerTimeoutMs: number;
    agentLostAfterMs: number;
    priorityWeights: PriorityWeights;
    maxLostWorkMs: number;
    interactiveShare: number;
    localityWaitMs: number;
    fileQuotaBytes: number;
    /** An empty one takes away the one that is stored. */
    notifyCommand: string;
  }>;

/** Memory is in MiB. An empty `healthCheck` takes away the one that is stored. */
type Capacity = Optional<{ cpus: number; mem: number; anyUser: boolean; healthCheck: string }>;

export type AgentOptions = Common &
  Capacity &
  Optional<{
    joinFile: string;
    gpus: number;
    gpuType: string;
    imageCacheBytes: number;
    /** In whole units. */
    resources: Readonly<Record<string, number>>;
    attributes: Readonly<Record<string, string>>;
    /** A lane's resources are in thousandths, as `fromQuantities` gives them. */
    lanes: readonly Lane[];
  }>;

export type UpOptions = MasterOptions &
  Capacity &
  Optional<{ agents: number; masters: number; embedded: boolean }>;

export type ServiceOptions = UpOptions & AgentOptions;

/** Without a `dir` for its state, nothing outlives `close`. */
export type EmbeddedOptions = UpOptions & Optional<{ dir: string }>;

export interface InitOptions {
  readonly hosts: readonly string[];
  readonly port: number;
  readonly natsPort: number;
  readonly routePort: number;
}

export interface InitResult {
  readonly machines: readonly { readonly host: string; readonly dir: string }[];
  readonly urls: readonly string[];
  /** The path of the certificate that clients must trust. */
  readonly ca: string;
  /** The oldest nats-server that takes the configuration. */
  readonly natsVersion: string;
}

export interface FrameworkOptions {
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
