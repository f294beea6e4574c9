/** The state of a user's scheduler: the common skeleton, and what the library keeps. */
import { createSkeleton, type Skeleton } from "../../actors/framework/skeleton.ts";
import type { Channel } from "../../actors/link/channel.ts";
import type { Listener } from "../../actors/link/listener.ts";
import type { Demand, Offer } from "../../protocol/demand.ts";
import type { Way } from "../../protocol/slot.ts";
import type { TaskState } from "../../protocol/views.ts";
import { type CallbacksState, callbacksChart } from "../../statecharts/callbacks.ts";
import type { TaskIdentity } from "./ids.ts";
import type { Pipe } from "./pipe.ts";
import type { TaskUpdate } from "./types.ts";

export interface LiveTask extends TaskIdentity {
  readonly agentId: string;
  host: string | null;
  ports: readonly number[];
  state: TaskState;
  /** Null for a task of an earlier scheduler. */
  readonly demand: string | null;
  /** For its executor, once the agent holds its resources. */
  data: Uint8Array | null;
  isKilled: boolean;
}

/** The scheduler's end of the link to a custom executor. */
export interface Worker {
  readonly pipe: Pipe;
  channel: Channel | null;
  readonly tasks: Set<LiveTask>;
  /** Its last words. */
  failure: string | null;
}

/** Values stay packed until a callback gets them. */
export type SchedulerEvent =
  | { readonly type: "registered"; readonly tasks: TaskUpdate[] }
  | { readonly type: "standby" | "reconnected" }
  | { readonly type: "disconnected"; readonly replaced: boolean }
  | { readonly type: "offers"; readonly offers: Offer[] }
  | { readonly type: "offerRescinded" | "wanted"; readonly id: string }
  | { readonly type: "taskUpdate"; readonly update: TaskUpdate; readonly data?: Uint8Array }
  | { readonly type: "executorLost"; readonly update: TaskUpdate }
  | {
      readonly type: "revoked";
      readonly taskId: string;
      readonly way: Way;
      readonly graceMs: number;
    }
  | { readonly type: "executorMessage"; readonly executorId: string; readonly value: Uint8Array }
  | { readonly type: "agentLost"; readonly agent: string | null }
  | { readonly type: "problem" | "refused"; readonly message: string };

export interface Scheduler extends Skeleton {
  readonly callbacks: {
    state: CallbacksState;
    /** While it is `listing`: until when, and the probes that mark the end of each agent's list. */
    untilMs: number;
    readonly probes: Set<string>;
  };
  /** With the counts that are left. Those in `changed` are stated at the end of the step. */
  readonly demands: Map<string, Demand>;
  readonly changed: Map<string, "demand" | "count">;
  isSuppressed: boolean;
  /** By the user's ids. */
  readonly tasks: Map<string, LiveTask>;
  readonly ended: Set<string>;
  readonly agentNames: Map<string, string>;
  /** By executor. The listener is of one term of one birth of the framework. */
  readonly workers: Map<string, Worker>;
  link: { readonly listener: Listener; readonly birth: string | null } | null;
  announceAtMs: number;
  /** The tasks yet to be asked about in this round, and the last one that was wanted. */
  readonly poll: { atMs: number; round: string[]; wanted: string | null };
  events: SchedulerEvent[];
}

export function createSchedulerState(name: string, failoverTimeoutMs: number): Scheduler {
  return {
    ...createSkeleton({ name, failoverTimeoutMs }),
    callbacks: { state: callbacksChart.initial, untilMs: Infinity, probes: new Set() },
    demands: new Map(),
    changed: new Map(),
    isSuppressed: false,
    tasks: new Map(),
    ended: new Set(),
    agentNames: new Map(),
    workers: new Map(),
    link: null,
    announceAtMs: Infinity,
    poll: { atMs: 0, round: [], wanted: null },
    events: [],
  };
}
