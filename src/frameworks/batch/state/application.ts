/**
 * What a job with a `type` has besides what every job has. Its tasks are called instances: each
 * keeps a slot between its attempts, so that its address lasts.
 */

import type { AppType, Inference, Rule } from "../../../protocol/applications.ts";
import type { ComponentSpec, JobSpec } from "../../../protocol/job-spec.ts";
import { hostAndPort } from "../../../protocol/slot.ts";
import { type InstanceState, instanceChart } from "../../../statecharts/instance.ts";
import type { RolloutState } from "../../../statecharts/rollout.ts";

export interface Application {
  type: AppType;
  /** Its user and the name that it was given, under which its verdict is remembered. */
  readonly verdictKey: string | null;
  /** Counts the changes of its components, rollbacks too. */
  version: number;
  /** The number by which users know the version in force. A rollback brings an old one back. */
  label: number;
  /** Versions to go back to, oldest first. */
  earlier: EarlierVersion[];
  /** The version in force has not been rolled out whole, and so is none to go back to. */
  isTentative: boolean;
  /** The latest. */
  rollout: Rollout | null;
  /** What `auto` has found, in this run or in an earlier one under the same name. */
  inferred: Inference | null;
  /** That all its tasks have ended is not enough, as an update may be about to run one again. */
  hasEnded: boolean;
}

export interface EarlierVersion {
  readonly label: number;
  readonly type: AppType;
  readonly bytes: number;
  readonly components: { spec: ComponentSpec; count: number }[];
}

export interface Rollout {
  state: RolloutState;
  readonly number: number;
  readonly kind: "update" | "rollback" | "restart";
  /** Everyone may read it, so it has the codes of reasons, and not their messages. */
  failure: string | null;
  /** The submitter's variables that alone differed, and so keep their old values. */
  readonly kept: string[];
  readonly startedAt: number;
  endedAt: number | null;
}

/** What a component of an application has besides its tasks. */
export interface Replicas {
  /** Instances beyond this many are being stopped. */
  wanted: number;
  /** An update has removed the component. It keeps its place, to which ended attempts refer. */
  isRemoved: boolean;
  /** The application's, when the component's spec was last given. */
  version: number;
  /** Earlier specs, kept while an instance or a slot is of that version. */
  former: { readonly version: number; readonly spec: ComponentSpec }[];
  /** One for each task. */
  readonly instances: Instance[];
  /** One that gets its place, and with `surge` starts, before the instance that it replaces stops. */
  successor: Instance | null;
}

export interface AgentRef {
  readonly id: string;
  readonly name: string;
  readonly host: string;
}

export interface KeptSlot {
  readonly id: string;
  readonly agent: AgentRef;
  readonly ports: Readonly<Record<string, number>>;
  /** Shared by the slots of one accept. It is taken from the numbers of the job's attempts. */
  readonly placement: number;
  /** The version of the component that it was made for. */
  readonly version: number;
  /** A task was heard to run in it. */
  readonly isProven: boolean;
}

export interface Instance {
  /** A position in `Job.components`. */
  readonly component: number;
  readonly ordinal: number;
  state: InstanceState;
  version: number;
  slot: KeptSlot | null;
  /** The attempt that has no outcome yet, and when that was heard to start. */
  attempt: number | null;
  startedAt: number | null;
  /** Attempts in a row that ended early, each making the back-off longer. */
  crashes: number;
  /** Why it was cancelled, if it is to run again once that no longer holds. */
  reason: string | null;
  /** Its callers do not start until it has been ready once. */
  isAwaited: boolean;
  /** A rollout has reached it, and goes no further until it has been stable. */
  isOnTrial: boolean;
  /** How it has failed that trial, until the rollout has heard. */
  fault: string | null;
  /** `job restart` has yet to reach it. */
  isStale: boolean;
  isSuccessor: boolean;
  /** Why there is a successor. After a drain, the instance keeps this until it is ready. */
  cause: "rollout" | "drain" | "crashes" | null;
  /** Not stored, as it is on this scheduler's clock. */
  deadlineMs: number;
}

export function createApplication(user: string, { type, name }: JobSpec): Application | undefined {
  if (type === undefined) return undefined;
  const verdictKey = name === undefined ? null : JSON.stringify([user, name]);
  return { type, verdictKey, ...firstVersion(), inferred: null, hasEnded: false };
}

export function firstVersion() {
  return { version: 0, label: 1, earlier: [], isTentative: false, rollout: null };
}

export function createInstance(component: number, ordinal: number, version: number): Instance {
  return {
    component,
    ordinal,
    state: instanceChart.initial,
    version,
    slot: null,
    attempt: null,
    startedAt: null,
    crashes: 0,
    reason: null,
    isAwaited: false,
    isOnTrial: false,
    fault: null,
    isStale: false,
    isSuccessor: false,
    cause: null,
    deadlineMs: Infinity,
  };
}

/** Those that its callers may count on. A removed component serves until none calls it. */
export function servingInstances({ instances, wanted, isRemoved }: Replicas): Instance[] {
  return isRemoved ? instances : instances.slice(0, wanted);
}

export function withSuccessor(instances: Instance[], { successor }: Replicas): Instance[] {
  return successor === null ? instances : [...instances, successor];
}

/** The instance, or the successor, whose attempt that is. */
export function instanceWith(replicas: Replicas, ordinal: number, attempt: number): Instance {
  const { successor, instances } = replicas;
  return successor?.attempt === attempt ? successor : (instances[ordinal] as Instance);
}

/** The scheduler is stopping its attempt, which then spends no retry. */
export function isLeaving({ state }: Instance): boolean {
  return state === "withdrawing" || state === "stopping";
}

export function isUnderWay(rollout: Rollout | null): rollout is Rollout {
  return rollout?.endedAt === null;
}

/** Only on its way forward does an update run a component that has ended again. */
export function isUpdating({ rollout }: Application): boolean {
  return rollout?.kind === "update" && rollout.state === "rolling";
}

export function endpointsOf({ agent, ports }: KeptSlot): Record<string, string> {
  return Object.fromEntries(
    Object.entries(ports).map(([name, port]) => [name, hostAndPort(agent.host, port)]),
  );
}

/** Until `auto` has a verdict, it spreads. */
export function ruleOf({ type, inferred }: Application): Rule {
  return type === "auto" ? (inferred?.type ?? "big-data") : type;
}
