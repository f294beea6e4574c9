/** A framework's tasks, and their updates: in order for each task, resent until acknowledged. */
import { kill } from "../../actors/framework/actions.ts";
import { setTimer } from "../../actors/timers.ts";
import type { Turn } from "../../actors/turn.ts";
import { append } from "../../protocol/collections.ts";
import { type Ending, isEnding, type Update } from "../../protocol/slot.ts";
import { backOffMs } from "../../protocol/time.ts";
import { advance } from "../../statecharts/chart.ts";
import { type MesosTaskEvent, mesosTaskChart } from "../../statecharts/mesos-task.ts";
import { can, type Resource, type TaskStatus } from "./messages.ts";
import type { MesosScheduler, MesosTask } from "./state.ts";

const FIRST_RESEND_MS = 10_000;
const MAX_RESEND_MS = 600_000;
/** Forgotten tasks that the state endpoints still show. */
const MAX_COMPLETED = 1000;
/** Only a framework that has said that it knows these states is sent them. */
const PARTITION_STATES = ["TASK_DROPPED", "TASK_UNREACHABLE", "TASK_GONE", "TASK_UNKNOWN"];

type Verdict = Pick<TaskStatus, "state" | "reason" | "message"> & { source?: string };

export function statusOf(
  { wallMs }: Turn,
  { id, agentId }: { id: string; agentId?: string | undefined },
  verdict: Verdict,
): TaskStatus {
  const agent = agentId !== undefined && { agent_id: { value: agentId } };
  return {
    task_id: { value: id },
    source: "SOURCE_MASTER",
    timestamp: wallMs / 1000,
    ...agent,
    ...verdict,
  };
}

export function stateOf({ statuses }: MesosTask): string {
  return statuses.at(-1)?.state ?? "TASK_STAGING";
}

export function sendStatus({ info, events }: MesosScheduler, status: TaskStatus): void {
  const isLost = PARTITION_STATES.includes(status.state) && !can(info, "PARTITION_AWARE");
  events.push({
    type: "UPDATE",
    update: { status: isLost ? { ...status, state: "TASK_LOST" } : status },
  });
}

export function addTask(
  state: MesosScheduler,
  id: string,
  agentId: string,
  name = id,
  resources: Resource[] = [],
): MesosTask {
  const fresh = { state: mesosTaskChart.initial, statuses: [], acknowledged: 0, resends: 0 };
  const task = { ...fresh, id, agentId, name, resources };
  state.tasks.set(id, task);
  state.changes.push({ task });
  return task;
}

/** With no agent, the master itself has refused the task. */
export function takeUpdate(
  turn: Turn,
  state: MesosScheduler,
  agentId: string | undefined,
  update: Update,
): void {
  const task = state.tasks.get(update.task) ?? addTask(state, update.task, agentId ?? "");
  if (update.startedAt !== undefined) moveTask(turn, state, task, "started");
  if (isEnding(update))
    moveTask(turn, state, task, agentId ? "ended" : "refused", verdictOf(update));
}

/** `verdict` is for an event that ends it. */
export function moveTask(
  turn: Turn,
  state: MesosScheduler,
  task: MesosTask,
  type: MesosTaskEvent["type"],
  verdict?: Verdict,
): void {
  const tell = (told: Verdict): void => queueStatus(turn, state, task, told);
  for (const action of advance(mesosTaskChart, task, { type })) {
    switch (action) {
      case "tellStarted":
        // Mesos reports both of every task that ran, however short it was.
        tell({ state: "TASK_STARTING" });
        tell({ state: "TASK_RUNNING" });
        break;
      case "tellKilling":
        if (can(state.info, "TASK_KILLING_STATE")) tell({ state: "TASK_KILLING" });
        break;
      case "tellEnded":
        tell(verdict as Verdict);
        break;
      case "tellRefused":
        task.statuses.push(
          statusOf(turn, task, { ...(verdict as Verdict), source: "SOURCE_MASTER" }),
        );
        sendStatus(state, task.statuses[0] as TaskStatus);
        break;
      case "kill":
        kill(state.driver, task.id);
        break;
      case "releaseOutcome":
        append(state.driver.acknowledgements, task.agentId, task.id);
        break;
      case "forget":
        state.tasks.delete(task.id);
        if (state.completed.push(task) > MAX_COMPLETED) state.completed.shift();
        break;
    }
  }
}

function queueStatus(turn: Turn, state: MesosScheduler, task: MesosTask, verdict: Verdict): void {
  const count = ++state.uuids;
  const bytes = [24, 16, 8, 0].map((shift) => (count >>> shift) & 255);
  const status = {
    ...statusOf(turn, task, { source: "SOURCE_EXECUTOR", ...verdict }),
    executor_id: { value: task.id },
    uuid: state.uuidPrefix + btoa(String.fromCharCode(...bytes)),
  };
  task.statuses.push(status);
  state.changes.push({ task, status });
  if (task.statuses.length === task.acknowledged + 1) deliver(turn, state, task);
}

/** A stray acknowledgement does nothing. */
export function acknowledge(turn: Turn, state: MesosScheduler, id: string, uuid: string): void {
  const task = state.tasks.get(id);
  if (task === undefined || task.statuses[task.acknowledged]?.uuid !== uuid) return;
  task.acknowledged += 1;
  deliver(turn, state, task);
  if (task.acknowledged === task.statuses.length) moveTask(turn, state, task, "allAcknowledged");
}

/** Sends the first update that is not acknowledged, if there is one. */
export function deliver(turn: Turn, state: MesosScheduler, task: MesosTask, resends = 0): void {
  const status = task.statuses[task.acknowledged];
  const againAtMs = turn.nowMs + backOffMs(resends, FIRST_RESEND_MS, MAX_RESEND_MS);
  task.resends = resends;
  setTimer(state.resendTimers, task.id, status === undefined ? Infinity : againAtMs);
  if (status !== undefined) sendStatus(state, status);
}

const REASONS: Readonly<Record<string, string>> = {
  "out-of-memory": "REASON_CONTAINER_LIMITATION_MEMORY",
  "out-of-disk": "REASON_CONTAINER_LIMITATION_DISK",
  "time-limit": "REASON_MAX_COMPLETION_TIME_REACHED",
  "no-user": "REASON_CONTAINER_LAUNCH_FAILED",
  "spawn-failed": "REASON_CONTAINER_LAUNCH_FAILED",
  "agent-overloaded": "REASON_CONTAINER_LAUNCH_FAILED",
  "port-in-use": "REASON_CONTAINER_LAUNCH_FAILED",
  "agent-lost": "REASON_AGENT_REMOVED",
  "executor-lost": "REASON_EXECUTOR_TERMINATED",
  "framework-removed": "REASON_FRAMEWORK_REMOVED",
};

const VERDICTS: Readonly<Record<Ending["state"], Verdict>> = {
  succeeded: { state: "TASK_FINISHED" },
  failed: { state: "TASK_FAILED" },
  cancelled: { state: "TASK_KILLED" },
  preempted: { state: "TASK_GONE", source: "SOURCE_AGENT", reason: "REASON_CONTAINER_PREEMPTED" },
  dropped: { state: "TASK_DROPPED", source: "SOURCE_AGENT", reason: "REASON_INVALID_OFFERS" },
  lost: { state: "TASK_GONE", source: "SOURCE_AGENT" },
};

/** A status has no field for the exit code, so frameworks read it from these words. */
function describeEnding({ reason = "", exitCode, message }: Ending): string {
  if (exitCode === undefined) return message ?? reason;
  return `Command exited with status ${exitCode}${message === undefined ? "" : ` (${message})`}`;
}

function verdictOf(ending: Ending): Verdict {
  const { state, reason = "", startedAt } = ending;
  const isEarlyKill = state === "cancelled" && !startedAt;
  const known = isEarlyKill ? "REASON_TASK_KILLED_DURING_LAUNCH" : REASONS[reason];
  return { message: describeEnding(ending), ...(known && { reason: known }), ...VERDICTS[state] };
}
