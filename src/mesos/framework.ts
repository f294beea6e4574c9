/** A Mesos framework, as long as this master knows of it: across its subscriptions. */
import type { Caller } from "../gateway/access/auth.ts";
import { can, type FrameworkInfo, type TaskStatus } from "./messages.ts";
import type { Stream } from "./stream.ts";
import { type Task, Tasks } from "./tasks.ts";

/** Only a framework that has said that it knows these states is sent them. */
const PARTITION_STATES = ["TASK_DROPPED", "TASK_UNREACHABLE", "TASK_GONE", "TASK_UNKNOWN"];

export type TaskObserver = (framework: Framework, task: Task, status?: TaskStatus) => void;

/** Stock frameworks use `*`, Mesos's default role. For a user, that stands for their own. */
export function shareOf(role: string, { user, admin, roles }: Caller): string {
  return role === "*" && !admin && !roles.includes(role) ? user : role;
}

export class Framework {
  readonly id: string;
  /** Of its latest subscription. The user never changes. */
  caller: Caller;
  readonly tasks: Tasks;
  info: FrameworkInfo;
  /** Null while it is disconnected. */
  stream: Stream | null = null;
  /** On the clock of `performance.now`. */
  expiresAtMs = Infinity;

  constructor(id: string, info: FrameworkInfo, caller: Caller, observe: TaskObserver) {
    this.id = id;
    this.info = info;
    this.caller = caller;
    this.tasks = new Tasks({
      send: (status) => this.sendStatus(status),
      changed: (task, status) => observe(this, task, status),
    });
  }

  get failoverTimeoutMs(): number {
    return Math.min(1000 * (this.info.failover_timeout ?? 0), Number.MAX_SAFE_INTEGER);
  }

  sendStatus(status: TaskStatus): void {
    const isLost = PARTITION_STATES.includes(status.state) && !can(this.info, "PARTITION_AWARE");
    this.stream?.send({
      type: "UPDATE",
      update: { status: isLost ? { ...status, state: "TASK_LOST" } : status },
    });
  }
}
