/** The machine under an agent: starts and watches its executor, and cleans up after one that dies. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Input } from "../../actors/actor.ts";
import type { TaskRef } from "../../protocol/process.ts";
import type { Logger } from "../../runtime/log.ts";
import type { Host } from "../../runtime/ports.ts";
import { type Layout, makeLayout } from "../folder/layout.ts";
import {
  forgetGeneration,
  listGenerations,
  noteStarting,
  readRecord,
  readRoster,
} from "../folder/roster.ts";
import { orUndefined } from "../system/errors.ts";
import { isRunning, statusOf } from "../system/processes.ts";
import { createOrphanKiller } from "./orphans.ts";

const WATCH_POLL_MS = 100;
const KILL_POLL_MS = 10;
const SLOW_KILL_MS = 5000;
/** An executor that cannot start is not started again any faster than this. */
const RESTART_PAUSE_MS = 1000;

/** For a process, give its `pid`. For an executor in this process, give `ended`, or nothing. */
export interface StartedExecutor {
  readonly pid?: number | undefined;
  /** Settles once it has stopped and its host is closed. */
  readonly ended?: Promise<unknown> | undefined;
}

interface AgentHostOptions {
  /** The agent's folder. */
  readonly dir: string;
  readonly log: Logger;
  /** The executor must call `createExecutorHost` with the same folder and this generation. */
  startExecutor(generation: number): StartedExecutor | Promise<StartedExecutor>;
}

interface Watch {
  readonly layout: Layout;
  readonly generation: number;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

export function createAgentHost(options: AgentHostOptions): Host {
  const { log } = options;
  const layout = makeLayout(options.dir);
  let deliver: (input: Input) => void = () => {};
  let watching = new AbortController();
  return {
    attach(to) {
      deliver = to;
    },
    perform(effect) {
      if (effect.type !== "watchExecutor" && effect.type !== "startExecutor") {
        throw new Error(`an agent's host cannot perform ${effect.type}`);
      }
      const { generation } = effect;
      // Throws here, to the actor's shell, if a newer allot wrote it.
      readRecord(layout, generation);
      watching.abort();
      watching = new AbortController();
      const watch: Watch = { layout, generation, log, signal: watching.signal };
      const ended = effect.type === "startExecutor" ? run(watch, options) : untilStopped(watch);
      void ended
        .then(() => cleanUp(watch))
        .then((started) => watch.signal.aborted || deliver({ type: "executorGone", started }))
        .catch((error: unknown) => {
          // An agent that cannot tell whether its tasks run must not carry on.
          if (!watch.signal.aborted) throw error;
        });
    },
    async close() {
      watching.abort();
    },
  };
}

/** Watches an executor through the record that it keeps. */
async function untilStopped({ layout, generation, signal }: Watch): Promise<void> {
  for (;;) {
    const record = readRecord(layout, generation);
    if (record === undefined || record.closed || !isRunning(record)) return;
    await sleep(WATCH_POLL_MS, undefined, { signal });
  }
}

async function run(watch: Watch, options: AgentHostOptions): Promise<void> {
  const { layout, generation, log, signal } = watch;
  // The agent has stored how their tasks ended by now.
  for (const earlier of listGenerations(layout)) {
    if (earlier <= generation) forgetGeneration(layout, earlier);
  }
  try {
    const { pid, ended } = await options.startExecutor(generation);
    if (pid !== undefined && pid !== process.pid) {
      ended?.catch(() => {});
      const executor = statusOf(pid);
      if (executor) orUndefined(() => noteStarting(layout, generation, executor));
      while (executor && isRunning(executor)) await sleep(WATCH_POLL_MS, undefined, { signal });
    } else {
      await (ended ?? untilStopped(watch));
    }
  } catch (error) {
    signal.throwIfAborted();
    log.error({ err: error, generation }, "the executor failed");
  }
  if (!readRoster(layout, generation)?.length) await sleep(RESTART_PAUSE_MS, undefined, { signal });
}

/** Returns the tasks that may have started, once no process of theirs is left. */
async function cleanUp({ layout, generation, log, signal }: Watch): Promise<TaskRef[] | null> {
  signal.throwIfAborted();
  const record = readRecord(layout, generation);
  if (record === undefined) return null;
  const tasks = readRoster(layout, generation);
  const killOrphans = createOrphanKiller(layout, record, tasks ?? []);
  for (let waitedMs = 0; !killOrphans(); ) {
    const waitMs = waitedMs < SLOW_KILL_MS ? KILL_POLL_MS : SLOW_KILL_MS;
    if (waitedMs === SLOW_KILL_MS) log.warn("still waiting for a dead executor's tasks to end");
    await sleep(waitMs, undefined, { signal });
    waitedMs += waitMs;
  }
  return tasks?.map(({ framework, task }) => ({ framework, task })) ?? null;
}
