/** What an executor's host knows of a task, and how it reaches that task's processes. */
import type { HostEffect } from "../../actors/actor.ts";
import type { ProcessSpec, TaskRef } from "../../protocol/process.ts";
import type { Logger } from "../../runtime/log.ts";
import type { Container } from "../container/container.ts";
import type { Enclosure, StopSignal } from "../isolation/enclosure.ts";
import type { WatchedTask } from "../isolation/memory-watch.ts";
import type { Launcher } from "../launch/launcher.ts";
import type { Start } from "../launch/start.ts";
import { sendSignal, statusOf } from "../system/processes.ts";
import type { TaskInput } from "../terminal/input.ts";
import type { Workspace } from "./workspace.ts";

export interface HostedTask {
  readonly name: string;
  readonly ref: TaskRef;
  readonly spec: ProcessSpec;
  workspace?: Workspace;
  enclosure?: Enclosure;
  /** Its enclosure too, if it has an image. */
  container?: Container;
  start?: Start;
  isFrozen?: boolean;
  input?: TaskInput;
  watched?: WatchedTask;
  /** Of its first process, while that runs. */
  pid?: number | undefined;
  exited: boolean;
  /** When it was first told to end, and first killed. */
  stoppedAtMs?: number;
  killedAtMs?: number;
  drainTimer?: NodeJS.Timeout;
}

export class TaskProcesses {
  readonly #launcher: Launcher;
  readonly #log: Logger;

  constructor(launcher: Launcher, log: Logger) {
    this.#launcher = launcher;
    this.#log = log;
  }

  control(task: HostedTask, action: StopSignal | "SIGUSR1" | "freeze" | "thaw"): void {
    this.#launcher.settle?.();
    this.ask(task, (enclosure) => {
      if (action === "freeze" || action === "thaw") enclosure[action]();
      else if (action !== "SIGUSR1") enclosure.signal(action);
      else task.container?.signal(action);
      // A shell at its prompt ignores SIGTERM.
      if (action === "SIGTERM" && task.spec.stdin?.terminal) enclosure.signal("SIGHUP");
    });
    if (action === "SIGTERM" || action === "SIGKILL") task.stoppedAtMs ??= performance.now();
    if (action === "SIGKILL") task.killedAtMs ??= performance.now();
    if (action === "freeze" || action === "thaw") task.isFrozen = action === "freeze";
    const direct = action === "SIGUSR1" || action === "SIGKILL";
    if (direct && task.pid !== undefined) sendSignal(task.pid, action);
  }

  send(task: HostedTask, { signal, to }: Extract<HostEffect, { type: "sendSignal" }>): void {
    this.#launcher.settle?.();
    const { container, pid } = task;
    if (container) return void this.ask(task, () => container.send(signal, to));
    if (pid === undefined) return;
    // The slow launcher's shell waits for it, and is no process of the task's own.
    const shell = statusOf(pid)?.parent;
    for (const one of to === "all" ? this.pids(task) : [pid])
      if (one !== shell) sendSignal(one, signal);
  }

  /** Trouble with one task's cgroup must not end the executor, and every other task with it. */
  ask<Answer>(task: HostedTask, question: (enclosure: Enclosure) => Answer): Answer | undefined {
    try {
      return task.enclosure && question(task.enclosure);
    } catch (error) {
      this.#log.warn({ err: error, ...task.ref }, "cannot reach a task's processes");
      return undefined;
    }
  }

  pids(task: HostedTask): number[] {
    this.#launcher.settle?.();
    return this.ask(task, (enclosure) => enclosure.pids()) ?? [];
  }

  isEmpty(task: HostedTask): boolean {
    return this.ask(task, (enclosure) => enclosure.isEmpty()) ?? true;
  }
}
