/** The scheduler's links to its custom executors. They do not pass through the master. */
import { createListener, flushListener, listen } from "../../actors/link/listener.ts";
import type { Turn } from "../../actors/turn.ts";
import { type Address, nameOf, taskOf, workersOf } from "../../protocol/address.ts";
import type { Frame } from "../../protocol/frame.ts";
import { identityOf } from "./ids.ts";
import { type FromWorker, feed, read, WORKER_LINK, write } from "./pipe.ts";
import type { LiveTask, Scheduler, Worker } from "./state.ts";
import { finish, killTask, loseTasks, updateOf } from "./tasks.ts";

const ANNOUNCE_MS = 500;

/**
 * Each term has a listener of its own, whose epoch tells executors to leave the last one. The end of
 * a term drops it. A framework that was removed and has come back counts its terms afresh.
 */
export function openLinks(state: Scheduler): void {
  const { term, birth } = state.driver;
  if (term === null || state.link?.birth === birth) return;
  state.link = { listener: createListener(term), birth };
}

export function fromWorker(turn: Turn, state: Scheduler, from: Address, frame: Frame): void {
  const executor = state.tasks.get(identityOf(taskOf(from)).id);
  const worker = executor && state.workers.get(executor.id);
  if (!executor?.isExecutor || !worker || state.link === null) return;
  if (nameOf(from) !== executor.agentId) return;
  const heard = listen({ ...turn, timing: WORKER_LINK }, state.link.listener, from, frame);
  if (heard === undefined) return;
  try {
    if (heard.channel !== (worker.channel ?? heard.channel)) throw new Error("it called again");
    worker.channel = heard.channel;
    for (const part of heard.messages) {
      const message = read(worker.pipe, part);
      if (message !== undefined) obey(state, executor, worker, message as FromWorker);
    }
  } catch (error) {
    const message = `executor ${executor.id} broke its link, and is killed: ${error}`;
    if (worker.failure === null) state.events.push({ type: "problem", message });
    worker.failure = message;
    killTask(state, executor.id);
  }
}

function obey(state: Scheduler, executor: LiveTask, worker: Worker, message: FromWorker): void {
  switch (message[0]) {
    case "hello": {
      const known = new Set(message[2]);
      state.agentNames.set(executor.agentId, message[1]);
      // An earlier scheduler got resources for these, and ended before it could pass them on.
      const isOrphan = ({ id, demand }: LiveTask): boolean => demand === null && !known.has(id);
      loseTasks(state, [...worker.tasks].filter(isOrphan));
      for (const task of worker.tasks) known.delete(task.id);
      for (const id of known) write(worker.pipe, ["forget", id]);
      return;
    }
    case "status": {
      const [, id, status, text, data] = message;
      const task = state.tasks.get(id);
      if (task?.on !== executor.id) return;
      const details = { message: text, reason: status === "failed" ? "executor" : null };
      if (status !== "running") return finish(state, task, status, details, data);
      state.events.push({ type: "taskUpdate", update: updateOf(state, task, details), data });
      return;
    }
    case "message":
      state.events.push({ type: "executorMessage", executorId: executor.id, value: message[1] });
      return;
    case "failed":
      worker.failure = message[1];
  }
}

export function flushWorkers(turn: Turn, state: Scheduler, framework: string): void {
  if (state.link === null) return;
  const { listener } = state.link;
  let isAnyAway = false;
  for (const { pipe, channel } of state.workers.values()) {
    isAnyAway ||= channel === null;
    if (channel === null || pipe.queue.length === 0) continue;
    feed(pipe, channel);
    listener.touched.add(channel);
  }
  flushListener({ ...turn, timing: WORKER_LINK }, listener);
  if (!isAnyAway) {
    state.announceAtMs = Infinity;
  } else if (state.announceAtMs === Infinity || turn.nowMs >= state.announceAtMs) {
    const frame = { type: "announce", epoch: listener.epoch } as const;
    turn.effects.push({ type: "send", to: workersOf(framework), frame });
    state.announceAtMs = turn.nowMs + ANNOUNCE_MS;
  }
}
