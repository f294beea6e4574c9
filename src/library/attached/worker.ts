/** Runs a custom executor's callbacks, as the whole of a process. */
import { identityOf } from "../../frameworks/library/ids.ts";
import type { FromWorker, ToWorker } from "../../frameworks/library/pipe.ts";
import type { Executor, ExecutorCallbacks } from "../../frameworks/library/types.ts";
import { packValue, unpackValue } from "../../frameworks/library/values.ts";
import { readSettings } from "./task.ts";
import { WorkerLink } from "./worker-link.ts";

const MAX_MESSAGE_CHARS = 4000;
const STATES = ["running", "succeeded", "failed"];

/** Kept until the scheduler says so, as its successor must hear the outcome if it has not. */
interface HeldTask {
  readonly killed: AbortController;
  outcome?: FromWorker;
}

function inWords(error: unknown): string {
  return String((error instanceof Error && error.stack) || error).slice(0, MAX_MESSAGE_CHARS);
}

export function runWorker(load: () => Promise<ExecutorCallbacks>): void {
  const settings = readSettings<{ framework: string; task: string; version: number }>();
  const agent = process.env.ALLOT_AGENT ?? "";
  const tasks = new Map<string, HeldTask>();
  let callbacks: ExecutorCallbacks | undefined;
  const early: (() => void)[] = [];
  let isFailing = false;

  const link = new WorkerLink({
    ...settings,
    greet: () => [
      ["hello", agent, [...tasks.keys()]],
      ...[...tasks.values()].flatMap(({ outcome }) => (outcome ? [outcome] : [])),
    ],
    receive(message) {
      if (message[0] === "launch") tasks.set(message[1], { killed: new AbortController() });
      const act = (): void => void obey(callbacks ?? {}, executor, tasks, message).catch(fail);
      if (callbacks === undefined) early.push(act);
      else if (!isFailing) act();
    },
  });
  const executor = createActions(identityOf(settings.task).id, agent, tasks, link);

  function fail(error: unknown): void {
    console.error(error);
    if (isFailing) return;
    isFailing = true;
    link.send(["failed", inWords(error)]);
    void link.drain().then(() => process.exit(1));
  }

  async function start(): Promise<void> {
    const loaded = await load();
    await loaded.started?.(executor);
    callbacks = loaded;
    for (const act of early.splice(0)) act();
  }

  async function stop(): Promise<void> {
    await callbacks?.stopping?.(executor);
    await link.drain();
    process.exit(143);
  }

  process.on("uncaughtException", fail).once("SIGTERM", () => stop().catch(fail));
  start().catch(fail);
}

async function obey(
  callbacks: ExecutorCallbacks,
  executor: Executor,
  tasks: Map<string, HeldTask>,
  message: ToWorker,
): Promise<unknown> {
  if (message[0] === "message") return callbacks.message?.(unpackValue(message[1]), executor);
  const id = message[1];
  const task = tasks.get(id);
  if (task === undefined) return undefined;
  if (message[0] === "forget") {
    tasks.delete(id);
    if (task.outcome !== undefined) return undefined;
    task.killed.abort();
    return callbacks.kill?.(id, executor);
  }
  try {
    if (!callbacks.launch) throw new Error("this executor has no launch callback");
    const { signal } = task.killed;
    return await callbacks.launch({ id, data: unpackValue(message[2]), signal }, executor);
  } catch (error) {
    return executor.status(id, "failed", { message: inWords(error) });
  }
}

function createActions(
  id: string,
  agent: string,
  tasks: ReadonlyMap<string, HeldTask>,
  link: WorkerLink,
): Executor {
  return {
    id,
    agent,
    status(taskId, state, { data, message } = {}) {
      if (!STATES.includes(state)) throw new TypeError(`a status is one of ${STATES.join(", ")}`);
      const task = tasks.get(taskId);
      if (task === undefined || task.outcome !== undefined) return;
      const text = message === undefined ? null : `${message}`.slice(0, MAX_MESSAGE_CHARS);
      const status = ["status", taskId, state, text, packValue(data)] as const;
      link.send(status);
      if (state !== "running") task.outcome = status;
    },
    send: (message) => link.send(["message", packValue(message)]),
  };
}
