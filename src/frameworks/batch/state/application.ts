/**
 * What a job with a `type` has besides what every job has. Its tasks are called instances: each
 * keeps a slot between its attempts, so that its address lasts.
 */
import type { AppType, Inference, Rule } from "../../../protocol/applications.ts";
import type { ComponentSpec, JobSpec } from "../../../protocol/job-spec.ts";
import { hostAndPort } from "../../../protocol/slot.ts";
import { type InstanceState, instanceChart } from "../../../statecharts/instance.ts";

export interface Application {
  type: AppType;
  /** Its user and the name that it was given, under which its verdict is remembered. */
  readonly verdictKey: string | null;
  /** Counts its updates. */
  version: number;
  /** What `auto` has found, in this run or in an earlier one under the same name. */
  inferred: Inference | null;
  /** That all its tasks have ended is not enough, as an update may be about to run one again. */
  hasEnded: boolean;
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
  /** It was ready here once, so its callers have this address. */
  readonly isPublished: boolean;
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
  /** An update has reached it, and goes no further until it has proved itself. */
  isOnTrial: boolean;
  /** Not stored, as it is on this scheduler's clock. */
  deadlineMs: number;
}

export function createApplication(user: string, { type, name }: JobSpec): Application | undefined {
  if (type === undefined) return undefined;
  const verdictKey = name === undefined ? null : JSON.stringify([user, name]);
  return { type, verdictKey, version: 0, inferred: null, hasEnded: false };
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
    deadlineMs: Infinity,
  };
}

/** Those that its callers may count on. A removed component serves until none calls it. */
export function servingInstances({ instances, wanted, isRemoved }: Replicas): Instance[] {
  return isRemoved ? instances : instances.slice(0, wanted);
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
