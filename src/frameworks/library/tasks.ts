/** A user's tasks, from the accept to their one outcome, in the states of `task list`. */
import { accept, decline, kill } from "../../actors/framework/actions.ts";
import { ensure, keepNewest } from "../../protocol/collections.ts";
import type { Offer } from "../../protocol/demand.ts";
import type { Launch } from "../../protocol/messages.ts";
import type { Resources } from "../../protocol/resources.ts";
import {
  isEnding,
  type Program,
  PUBLIC_STATES,
  type TaskSpec,
  type Update,
} from "../../protocol/slot.ts";
import type { TaskState } from "../../protocol/views.ts";
import { addToCount } from "./demands.ts";
import { identityOf, type TaskIdentity, wireIdOf } from "./ids.ts";
import { createPipe, write } from "./pipe.ts";
import type { LiveTask, Scheduler, Worker } from "./state.ts";
import type { TaskUpdate } from "./types.ts";

/** Ids of ended tasks that are kept, to tell a repeated outcome and an id that is used again. */
const MAX_ENDED = 200_000;
export const DEFAULT_REFUSAL_MS = 1000;

/** A launch that has been checked. */
export interface Planned extends TaskIdentity {
  readonly offer: string;
  readonly resources: Resources;
  readonly ports: number[] | undefined;
  /** The same object for tasks that can share it. */
  readonly program: Program;
  readonly spec: Omit<TaskSpec, "id">;
  readonly data: Uint8Array | null;
}

type Details = Partial<Omit<TaskUpdate, "taskId" | "state" | "agent" | "host" | "ports" | "data">>;

export function updateOf(state: Scheduler, task: LiveTask, details: Details = {}): TaskUpdate {
  return {
    taskId: task.id,
    state: task.state,
    reason: details.reason ?? null,
    message: details.message ?? null,
    exitCode: details.exitCode ?? null,
    agent: state.agentNames.get(task.agentId) ?? null,
    host: task.host,
    ports: task.ports,
    requeued: details.requeued ?? false,
  };
}

/** What is wrong with the launches whatever the cluster does, if anything. */
export function findMistake(state: Scheduler, planned: readonly Planned[]): string | undefined {
  const ids = new Set<string>();
  for (const { id, on, offer } of planned) {
    if (ids.has(id) || state.tasks.has(id) || state.ended.has(id)) {
      return `the task id ${JSON.stringify(id)} was used before: give every launch a new one`;
    }
    ids.add(id);
    if (on === null || state.ended.has(on)) continue;
    const agentOf = (offerId: string) => state.driver.offers.get(offerId)?.agentId;
    const sibling = planned.find((other) => other.isExecutor && other.id === on);
    const executor = state.tasks.get(on);
    if (!sibling && !executor?.isExecutor) return `no executor has the id ${JSON.stringify(on)}`;
    const agents = [agentOf(offer), sibling ? agentOf(sibling.offer) : executor?.agentId];
    if (agents[0] && agents[1] && agents[0] !== agents[1]) {
      return `the executor ${JSON.stringify(on)} is not on the agent of offer ${offer}`;
    }
  }
  return undefined;
}

/** All or nothing. Either way the offers are spent. */
export function launch(
  state: Scheduler,
  offerIds: readonly string[],
  planned: readonly Planned[],
): void {
  const { driver } = state;
  const isStale = !offerIds.every((id) => driver.offers.has(id));
  if (isStale || planned.some(({ on }) => on !== null && state.ended.has(on))) {
    const reason = isStale ? "offer-rescinded" : "executor-lost";
    for (const each of planned) {
      const agentId = driver.offers.get(each.offer)?.agentId ?? "";
      finish(state, taskOf(each, agentId, null), "lost", { reason, requeued: true });
    }
    for (const id of offerIds) decline(driver, id, 0);
    return;
  }
  const launches = new Map<Program, Launch>();
  for (const each of planned) {
    const { offer, resources, ports, program } = each;
    const { agentId, demand, host } = driver.offers.get(offer) as Offer;
    add(state, { ...taskOf(each, agentId, demand), data: each.data, host, ports: ports ?? [] });
    addToCount(state, demand, -1);
    const id = wireIdOf(each);
    const { slots } = ensure(launches, program, () => ({ program, slots: [] }));
    slots.push({ id, offer, resources, ports, task: { ...each.spec, id } });
  }
  if (planned.length > 0) accept(driver, [...launches.values()]);
  for (const id of offerIds) decline(driver, id, DEFAULT_REFUSAL_MS);
}

function taskOf(
  { id, isExecutor, on }: TaskIdentity,
  agentId: string,
  demand: string | null,
): LiveTask {
  const where = { agentId, host: null, ports: [] };
  return { id, isExecutor, on, ...where, demand, state: "pending", data: null, isKilled: false };
}

function add(state: Scheduler, task: LiveTask): LiveTask {
  state.tasks.set(task.id, task);
  if (task.isExecutor) workerOf(state, task.id);
  if (task.on !== null) workerOf(state, task.on).tasks.add(task);
  return task;
}

function workerOf({ workers }: Scheduler, id: string): Worker {
  return ensure(workers, id, () => ({
    pipe: createPipe(),
    channel: null,
    tasks: new Set(),
    failure: null,
  }));
}

export function killTask(state: Scheduler, id: string): void {
  const task = state.tasks.get(id);
  if (task === undefined) return;
  task.isKilled = true;
  kill(state.driver, wireIdOf(task));
}

/** With no agent, the master itself has refused the task. */
export function takeUpdate(state: Scheduler, agentId: string | undefined, update: Update): void {
  const identity = identityOf(update.task);
  if (state.ended.has(identity.id) || state.ended.has(identity.on ?? "")) {
    // The framework has heard its outcome, and may be running it elsewhere by now.
    return kill(state.driver, update.task);
  }
  const task = state.tasks.get(identity.id) ?? add(state, taskOf(identity, agentId ?? "", null));
  if (task.host === null && update.place) {
    state.agentNames.set(task.agentId, update.place.agent);
    Object.assign(task, { host: update.place.host, ports: update.place.ports });
  }
  const shown = PUBLIC_STATES[update.state];
  const worker = state.workers.get(task.on ?? task.id);
  if (!isEnding(update)) {
    if (task.data !== null && worker) write(worker.pipe, ["launch", task.id, task.data]);
    task.data = null;
    if (task.state === shown) return;
    task.state = shown;
    state.events.push({ type: "taskUpdate", update: updateOf(state, task) });
    return;
  }
  const demand = state.demands.get(task.demand ?? "");
  const wasTakenBack = update.state === "dropped" || update.state === "preempted";
  // A part of a gang is no use to ask for again; only the master refuses all of it at once.
  const isWhole = !demand?.gang || agentId === undefined;
  const requeued = demand !== undefined && wasTakenBack && isWhole && !task.isKilled;
  if (requeued) addToCount(state, demand.id, 1);
  finish(state, task, wasTakenBack && task.isKilled ? "cancelled" : shown, {
    reason: update.reason,
    message: (task.isExecutor ? worker?.failure : null) ?? update.message,
    exitCode: task.on === null ? update.exitCode : null,
    requeued,
  });
}

export function finish(
  state: Scheduler,
  task: LiveTask,
  outcome: TaskState,
  details: Details,
  data?: Uint8Array,
): void {
  const worker = state.workers.get(task.on ?? task.id);
  state.tasks.delete(task.id);
  state.ended.add(task.id);
  keepNewest(state.ended, MAX_ENDED);
  if (task.isExecutor) {
    loseTasks(state, worker?.tasks ?? []);
    state.workers.delete(task.id);
  } else if (worker?.tasks.delete(task)) {
    write(worker.pipe, ["forget", task.id]);
    // Its executor has ended it, but its agent still holds its resources.
    kill(state.driver, wireIdOf(task));
  }
  task.state = outcome;
  const update = updateOf(state, task, details);
  state.events.push({ type: "taskUpdate", update, ...(data && { data }) });
  if (task.isExecutor && !task.isKilled) state.events.push({ type: "executorLost", update });
}

export function loseTasks(state: Scheduler, tasks: Iterable<LiveTask>): void {
  for (const task of [...tasks]) finish(state, task, "lost", { reason: "executor-lost" });
}

export function reconcileTasks(state: Scheduler): void {
  for (const task of state.tasks.values()) {
    state.driver.unreconciled.add(task.agentId);
    state.events.push({ type: "taskUpdate", update: updateOf(state, task) });
  }
}
