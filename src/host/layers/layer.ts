/** A host is built of layers. Each prepares the tasks that concern it, and lets the rest pass. */
import type { HostEffect, Input } from "../../actors/actor.ts";
import type { ProcessExit, ProcessSpec, TaskRef } from "../../protocol/process.ts";
import { keyOf } from "../../protocol/slot.ts";
import type { Host } from "../../runtime/ports.ts";
import { exitOfError } from "../launch/start.ts";

const SIGNAL_NUMBERS = { SIGKILL: 9, SIGUSR1: 10, SIGTERM: 15 } as const;

/** An effect about one task. */
type TaskEffect = Extract<HostEffect, TaskRef>;

export interface TaskHandle {
  /** Aborts when the task is gone, or is ended while it is being prepared. */
  readonly signal: AbortSignal;
  deliver(input: Input): void;
}

interface Layer {
  concerns(process: ProcessSpec): boolean;
  /** Returns what the next layer starts. To end the task with a reason, throw CannotStart. */
  prepare(process: ProcessSpec, task: TaskHandle): ProcessSpec | Promise<ProcessSpec>;
  /** Sees effects for its tasks, even once they are gone. True keeps one from the next layer. */
  perform?(effect: TaskEffect, deliver: (input: Input) => void): boolean;
  /** Once for each `prepare`, when the task has gone and any `prepare` has settled. */
  release?(process: ProcessSpec, exit: ProcessExit): void;
  close?(): void | Promise<void>;
}

interface HostedTask {
  readonly process: ProcessSpec;
  readonly ending: AbortController;
  /** What came for it while it was being prepared; null once it is passed on. */
  held: TaskEffect[] | null;
  exit: ProcessExit;
}

export function withLayer(inner: Host, layer: Layer): Host {
  const tasks = new Map<string, HostedTask>();
  let report: (input: Input) => void = () => {};
  const deliver = (input: Input): void => report(input);

  function endUnstarted(task: HostedTask, exit: ProcessExit): void {
    const ref = { framework: task.process.framework, task: task.process.task };
    tasks.delete(keyOf(ref.framework, ref.task));
    task.exit = exit;
    task.ending.abort();
    deliver({ type: "exited", ...ref, exit, lingering: false });
    deliver({ type: "gone", ...ref, stdoutBytes: 0, stderrBytes: 0 });
  }

  async function spawn(process: ProcessSpec): Promise<void> {
    const task: HostedTask = {
      process,
      ending: new AbortController(),
      held: [],
      exit: { reason: "unknown" },
    };
    const { signal } = task.ending;
    tasks.set(keyOf(process.framework, process.task), task);
    let prepared: ProcessSpec | undefined;
    try {
      prepared = await layer.prepare(process, { signal, deliver });
    } catch (error) {
      if (!signal.aborted) endUnstarted(task, exitOfError(error));
    }
    if (prepared === undefined || signal.aborted) return layer.release?.(process, task.exit);
    const held = task.held ?? [];
    task.held = null;
    inner.perform({ type: "spawn", process: prepared });
    held.forEach(perform);
  }

  function perform(effect: HostEffect): void {
    if (effect.type === "spawn" && layer.concerns(effect.process))
      return void spawn(effect.process);
    if (!("task" in effect)) return inner.perform(effect);
    const task = tasks.get(keyOf(effect.framework, effect.task));
    if (!task?.held) {
      if (!layer.perform?.(effect, deliver)) inner.perform(effect);
    } else if (effect.type === "signal") {
      endUnstarted(task, { reason: "signal", exitCode: 128 + SIGNAL_NUMBERS[effect.signal] });
    } else {
      task.held.push(effect);
    }
  }

  function observe(input: Input): void {
    const isEnd = tasks.size > 0 && (input.type === "exited" || input.type === "gone");
    const task = isEnd ? tasks.get(keyOf(input.framework, input.task)) : undefined;
    if (task !== undefined && input.type === "exited") task.exit = input.exit;
    if (task !== undefined && input.type === "gone") {
      tasks.delete(keyOf(input.framework, input.task));
      task.ending.abort();
      layer.release?.(task.process, task.exit);
    }
    deliver(input);
  }

  return {
    attach(to) {
      report = to;
      inner.attach(observe);
    },
    perform,
    async close() {
      report = () => {};
      for (const task of tasks.values()) task.ending.abort();
      await Promise.all([layer.close?.(), inner.close()]);
    },
  };
}
