/** A framework's tasks, and their updates: in order for each task, resent until acknowledged. */
import { randomBytes } from "node:crypto";
import { createTimers, nextAtMs, setTimer, takeDue } from "../actors/timers.ts";
import { isEnding, type Update } from "../protocol/slot.ts";
import type { Resource, TaskStatus } from "./messages.ts";

const FIRST_RESEND_MS = 10_000;
const MAX_RESEND_MS = 600_000;
/** Forgotten tasks that the state endpoints still show. */
const MAX_COMPLETED = 1000;

export interface Task {
  readonly id: string;
  readonly agentId: string;
  /** Not known of a task that was launched under another master. */
  readonly name: string;
  readonly resources: Resource[];
  /** All so far. Those from `acknowledged` on are still to be delivered. */
  readonly statuses: TaskStatus[];
  acknowledged: number;
  resendMs: number;
  hasEnded: boolean;
}

type Verdict = Pick<TaskStatus, "state" | "reason" | "message"> & { source?: string };

export function statusOf(task: string, agentId: string | undefined, verdict: Verdict): TaskStatus {
  return {
    task_id: { value: task },
    source: "SOURCE_MASTER",
    timestamp: Date.now() / 1000,
    ...(agentId !== undefined && { agent_id: { value: agentId } }),
    ...verdict,
  };
}

export function stateOf({ statuses }: Task): string {
  return statuses.at(-1)?.state ?? "TASK_STAGING";
}

interface TaskListener {
  /** To the framework. */
  send(status: TaskStatus): void;
  /** With no status, the task is new. */
  changed(task: Task, status?: TaskStatus): void;
}

export class Tasks {
  readonly known = new Map<string, Task>();
  readonly completed: Task[] = [];
  readonly #timers = createTimers<Task>();
  readonly #listener: TaskListener;

  constructor(listener: TaskListener) {
    this.#listener = listener;
  }

  get wakeAtMs(): number {
    return nextAtMs(this.#timers);
  }

  add(id: string, agentId: string, name = id, resources: Resource[] = []): Task {
    const task = {
      id,
      agentId,
      name,
      resources,
      statuses: [],
      acknowledged: 0,
      resendMs: 0,
      hasEnded: false,
    };
    this.known.set(id, task);
    this.#listener.changed(task);
    return task;
  }

  /** Mesos reports STARTING and RUNNING of every task that ran, however short it was. */
  record(task: Task, update: Update, nowMs: number): void {
    if (task.hasEnded) return;
    const hasStarted = task.statuses.length > 0;
    const starts =
      hasStarted || update.startedAt === undefined ? [] : ["TASK_STARTING", "TASK_RUNNING"];
    for (const state of starts) this.append(task, { state }, nowMs);
    if (!isEnding(update)) return;
    task.hasEnded = true;
    this.append(task, verdictOf(update), nowMs);
  }

  append(task: Task, verdict: Verdict, nowMs: number): void {
    const status = {
      ...statusOf(task.id, task.agentId, { source: "SOURCE_EXECUTOR", ...verdict }),
      executor_id: { value: task.id },
      uuid: randomBytes(16).toString("base64"),
    };
    task.statuses.push(status);
    this.#listener.changed(task, status);
    if (task.statuses.length === task.acknowledged + 1) this.#deliver(task, nowMs, FIRST_RESEND_MS);
  }

  /** Returns the task if that was its last update. A stray acknowledgement does nothing. */
  acknowledge(id: string, uuid: Buffer, nowMs: number): Task | undefined {
    const task = this.known.get(id);
    if (task?.statuses[task.acknowledged]?.uuid !== uuid.toString("base64") || !task)
      return undefined;
    task.acknowledged += 1;
    this.#deliver(task, nowMs, FIRST_RESEND_MS);
    if (!task.hasEnded || task.acknowledged < task.statuses.length) return undefined;
    this.forget(task);
    return task;
  }

  forget(task: Task): void {
    this.known.delete(task.id);
    setTimer(this.#timers, task, Infinity);
    if (this.completed.push(task) > MAX_COMPLETED) this.completed.shift();
  }

  resendDue(nowMs: number): void {
    for (const task of takeDue(this.#timers, nowMs)) {
      this.#deliver(task, nowMs, Math.min(2 * task.resendMs, MAX_RESEND_MS));
    }
  }

  resendAll(nowMs: number): void {
    for (const task of this.known.values()) this.#deliver(task, nowMs, FIRST_RESEND_MS);
  }

  #deliver(task: Task, nowMs: number, resendMs: number): void {
    const status = task.statuses[task.acknowledged];
    task.resendMs = resendMs;
    setTimer(this.#timers, task, status === undefined ? Infinity : nowMs + resendMs);
    if (status !== undefined) this.#listener.send(status);
  }
}

const FAILURES: Readonly<Record<string, string>> = {
  "out-of-memory": "REASON_CONTAINER_LIMITATION_MEMORY",
  "time-limit": "REASON_MAX_COMPLETION_TIME_REACHED",
  "no-user": "REASON_CONTAINER_LAUNCH_FAILED",
  "spawn-failed": "REASON_CONTAINER_LAUNCH_FAILED",
  "agent-lost": "REASON_AGENT_REMOVED",
  "executor-lost": "REASON_EXECUTOR_TERMINATED",
  "framework-removed": "REASON_FRAMEWORK_REMOVED",
};

export function verdictOf({ state, reason = "", exitCode, message, startedAt }: Update): Verdict {
  const said = {
    message:
      message ?? (exitCode === undefined ? reason : `Command exited with status ${exitCode}`),
  };
  const known = FAILURES[reason];
  const because = { ...said, ...(known && { reason: known }) };
  switch (state) {
    case "succeeded":
      return { state: "TASK_FINISHED", ...said };
    case "cancelled":
      return {
        state: "TASK_KILLED",
        ...because,
        ...(!startedAt && { reason: "REASON_TASK_KILLED_DURING_LAUNCH" }),
      };
    case "preempted":
      return {
        state: "TASK_GONE",
        ...said,
        source: "SOURCE_AGENT",
        reason: "REASON_CONTAINER_PREEMPTED",
      };
    case "dropped":
      return {
        state: "TASK_DROPPED",
        ...said,
        source: "SOURCE_AGENT",
        reason: "REASON_INVALID_OFFERS",
      };
    case "lost":
      return { state: "TASK_GONE", ...because, source: "SOURCE_AGENT" };
    default:
      return { state: "TASK_FAILED", ...because };
  }
}
