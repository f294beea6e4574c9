/** The state of a Mesos framework's scheduler. Each subscription has its own. */
import type { Skeleton } from "../../actors/framework/skeleton.ts";
import type { Timers } from "../../actors/timers.ts";
import type { Resources } from "../../protocol/resources.ts";
import type { MesosSubscriptionState } from "../../statecharts/mesos-subscription.ts";
import type { MesosTaskState } from "../../statecharts/mesos-task.ts";
import type { Identity } from "../library/access.ts";
import type { FrameworkInfo, MesosCall, MesosEvent, Resource, TaskStatus } from "./messages.ts";

export type Owner = Omit<Identity, "framework">;

export interface MesosTask {
  state: MesosTaskState;
  readonly id: string;
  readonly agentId: string;
  /** Not known of a task that was launched under another master. */
  readonly name: string;
  readonly resources: Resource[];
  /** All so far. Those from `acknowledged` on are still to be delivered. */
  readonly statuses: TaskStatus[];
  acknowledged: number;
  resends: number;
}

/** With no status, the task is new. */
export type TaskChange = { readonly task: MesosTask; readonly status?: TaskStatus };

export interface MesosScheduler extends Skeleton {
  readonly id: string;
  readonly owner: Owner;
  info: FrameworkInfo;
  readonly subscription: { state: MesosSubscriptionState; expiresAtMs: number };
  /** The first 12 bytes of each update's UUID, in base64. A count makes up the rest. */
  readonly uuidPrefix: string;
  uuids: number;

  /** What its owner has put in for the next step, with the agents that are not lost. */
  readonly calls: { readonly call: MesosCall; readonly agents: ReadonlySet<string> }[];
  /** What its owner takes out after each step: for the framework, and for operators who watch. */
  readonly events: MesosEvent[];
  readonly changes: TaskChange[];

  readonly tasks: Map<string, MesosTask>;
  readonly completed: MesosTask[];
  readonly resendTimers: Timers<string>;
  /** Tasks that it was asked about and does not know yet, by id. */
  readonly questions: Map<string, { readonly agentId?: string | undefined; kills: boolean }>;
  /** Agents that were asked to list their tasks, and those of them that have yet to. */
  readonly surveyed: Set<string>;
  readonly awaited: Set<string>;

  suppressed: Set<string>;
  /** By role and agent. */
  readonly filters: Map<string, { role: string; resources: Resources; untilMs: number }>;
}

export function isConnected({ subscription: { state } }: MesosScheduler): boolean {
  return state === "subscribing" || state === "subscribed";
}

/** Stock frameworks use `*`, Mesos's default role. For a user, that stands for their own. */
export function shareOf(role: string, { user, admin, roles }: Owner): string {
  return role === "*" && !admin && !roles.includes(role) ? user : role;
}
