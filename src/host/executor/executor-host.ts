/** The machine under an executor: starts tasks, signals them, and tells when nothing is left. */
import { closeSync, openSync } from "node:fs";
import { constants } from "node:os";
import type { HostEffect, Input } from "../../actors/actor.ts";
import type { ProcessExit, ProcessSpec, ProcessUsage, TaskRef } from "../../protocol/process.ts";
import { backOffMs } from "../../protocol/time.ts";
import type { Logger } from "../../runtime/log.ts";
import type { Host } from "../../runtime/ports.ts";
import { removeBundles } from "../container/bundle.ts";
import { Container } from "../container/container.ts";
import { imageOf, noContainers } from "../container/start.ts";
import { findTools, type Tools } from "../container/tools.ts";
import { type Layout, makeLayout, nameOfTask } from "../folder/layout.ts";
import { Roster } from "../folder/roster.ts";
import { type GpuAccess, gpuAccessFor } from "../gpus/access.ts";
import { readInventory } from "../gpus/inventory.ts";
import { chooseIsolator } from "../isolation/choose.ts";
import type { Isolator, Measured } from "../isolation/enclosure.ts";
import { LoanWatch } from "../isolation/loan-watch.ts";
import { MemoryWatch, outOfMemory } from "../isolation/memory-watch.ts";
import { childProcessLauncher } from "../launch/child-process.ts";
import { chooseLauncher } from "../launch/choose.ts";
import type { Launcher } from "../launch/launcher.ts";
import { exitOf, exitOfError, type Start, startProcess } from "../launch/start.ts";
import { createUserFinder, type User } from "../launch/users.ts";
import { DiskWatch } from "../output/disk-watch.ts";
import { CannotStart } from "../system/errors.ts";
import { type Libc, loadLibc } from "../system/libc.ts";
import { statusOf } from "../system/processes.ts";
import type { Channel } from "../terminal/channel.ts";
import { type ClientLimits, type InputAddress, serveInput, TaskInput } from "../terminal/input.ts";
import { makePipe, openPipe } from "../terminal/pipe.ts";
import type { Sink } from "../terminal/tap.ts";
import { openTerminal } from "../terminal/terminal.ts";
import { type HostedTask, TaskProcesses } from "./hosted-task.ts";
import type { Interior } from "./interior.ts";
import { Spares } from "./spares.ts";
import { isStuck } from "./stuck.ts";

/** How often kills are repeated, and ended tasks noted in the roster. */
const TICK_MS = 250;
/** Waiting for a task's last process starts at 1 ms, and slows down to this. */
const MAX_DRAIN_POLL_MS = 50;

interface ExecutorHostOptions {
  /** The agent's folder. */
  readonly dir: string;
  readonly generation: number;
  readonly log: Logger;
  /** Where it serves `writeInput`. */
  readonly input?: InputAddress | undefined;
  readonly clientLimits?: ClientLimits | undefined;
  /** If the agent is not root: run every user's tasks, as the agent's own user. */
  readonly anyUser?: boolean | undefined;
  /** False keeps to sessions, even where cgroups can be had. */
  readonly cgroups?: boolean | undefined;
  /** False keeps to Node's own calls, as where koffi is missing. */
  readonly koffi?: boolean | undefined;
  /** In place of those that the machine has. */
  readonly tools?: Tools | undefined;
  readonly onDumpFailed?: ((problem: string) => void) | undefined;
  /** Frees a little of a full disk. */
  readonly makeRoom?: (() => void) | undefined;
}

export interface ExecutorHost extends Host {
  /** The task's live processes. None if it is not running. */
  pidsOf(task: TaskRef): number[];
  /** What the task has used so far, and holds now. None if it is not running. */
  useOf(task: TaskRef): (Measured & { memBytes: number }) | undefined;
  /** A command that, run as root, runs `argv` in the task's container. None unless that is up. */
  commandWithin(task: TaskRef, argv: readonly string[]): string[] | undefined;
  /** None unless the task is up, and neither frozen nor ending. */
  interiorOf(task: TaskRef): Interior | undefined;
}

export function createExecutorHost(options: ExecutorHostOptions): ExecutorHost {
  return new LinuxHost(options);
}

class LinuxHost implements ExecutorHost {
  readonly #log: Logger;
  readonly #layout: Layout;
  readonly #libc: Libc | undefined;
  readonly #launcher: Launcher;
  readonly #processes: TaskProcesses;
  readonly #isolator: Isolator;
  readonly #memory: MemoryWatch;
  readonly #loans = new LoanWatch();
  readonly #disk: DiskWatch;
  readonly #roster: Roster;
  readonly #findUser: (name: string) => User;
  readonly #gpusFor: (spec: ProcessSpec) => GpuAccess;
  readonly #stdin: number;
  readonly #options: ExecutorHostOptions;
  readonly #stopServing: (() => void) | undefined;
  readonly #tasks = new Map<string, HostedTask>();
  /** Tasks that have ended, but for processes that the kernel will not let die. */
  readonly #stuck = new Set<HostedTask>();
  readonly #spares: Spares;
  /** Also keeps the process alive while a task runs. */
  readonly #ticker: NodeJS.Timeout;
  #deliver: (input: Input) => void = () => {};
  #closed = false;

  constructor(options: ExecutorHostOptions) {
    this.#log = options.log;
    this.#layout = makeLayout(options.dir);
    this.#spares = new Spares(this.#layout);
    this.#libc = options.koffi === false ? undefined : loadLibc();
    this.#launcher = chooseLauncher(this.#libc, options.log);
    this.#processes = new TaskProcesses(this.#launcher, options.log);
    this.#findUser = createUserFinder(options.anyUser ?? false);
    const hasGpus = readInventory(options.dir) !== undefined;
    this.#isolator = chooseIsolator(options, hasGpus);
    this.#gpusFor = gpuAccessFor(
      options.dir,
      hasGpus && this.#isolator.canCloseDevices?.() === true,
    );
    this.#memory = new MemoryWatch(this.#isolator.cgroups.length > 0);
    this.#disk = new DiskWatch(this.#layout, options);
    try {
      this.#roster = new Roster(this.#layout, options.generation, this.#isolator.cgroups);
    } catch (error) {
      this.#isolator.close();
      throw error;
    }
    // Those of an executor that a reboot ended.
    removeBundles(this.#layout);
    this.#options = options;
    this.#stdin = openSync("/dev/null", "r");
    this.#ticker = setInterval(() => this.#tick(), TICK_MS).unref();
    const inputOf = (name: string): TaskInput | undefined => this.#tasks.get(name)?.input;
    this.#stopServing = options.input && serveInput(options.input, inputOf, this.#log);
  }

  attach(deliver: (input: Input) => void): void {
    this.#deliver = deliver;
  }

  perform(effect: HostEffect): void {
    if (this.#closed) return;
    switch (effect.type) {
      case "spawn":
        this.#spawn(effect.process);
        return;
      case "signal":
      case "freeze":
      case "thaw": {
        const task = this.#tasks.get(nameOfTask(effect));
        if (task)
          this.#processes.control(task, effect.type === "signal" ? effect.signal : effect.type);
        return;
      }
      case "sendSignal": {
        const task = this.#tasks.get(nameOfTask(effect));
        // Without cgroups, SIGCONT would thaw a task that must stay frozen.
        if (task && !(task.isFrozen && effect.signal === "SIGCONT"))
          this.#processes.send(task, effect);
        return;
      }
      case "dump": {
        const task = this.#tasks.get(nameOfTask(effect));
        if (task && !task.exited) this.#dump(task);
        return;
      }
      case "allowMemory": {
        const task = this.#tasks.get(nameOfTask(effect));
        if (task) this.#allowMemory(task, effect.allowance);
        return;
      }
      case "releaseSlot":
        // Nothing here belongs to a slot.
        return;
      default:
        throw new Error(`an executor's host cannot perform ${effect.type}`);
    }
  }

  pidsOf(ref: TaskRef): number[] {
    const task = this.#tasks.get(nameOfTask(ref));
    return task ? this.#processes.pids(task) : [];
  }

  useOf(ref: TaskRef): ReturnType<ExecutorHost["useOf"]> {
    const task = this.#tasks.get(nameOfTask(ref));
    return (
      task &&
      this.#processes.ask(task, (its) => ({ memBytes: its.sample().bytes, ...its.measure() }))
    );
  }

  commandWithin(ref: TaskRef, argv: readonly string[]): string[] | undefined {
    return this.#tasks.get(nameOfTask(ref))?.container?.commandWithin(argv);
  }

  interiorOf(ref: TaskRef): Interior | undefined {
    const task = this.#tasks.get(nameOfTask(ref));
    if (!task?.start || task.exited || task.isFrozen || task.stoppedAtMs) return undefined;
    const { spec, start, container } = task;
    if (container?.isUp() === false) return undefined;
    return {
      ...{ spec, start, container },
      // Once it has gone, its cgroup may be another task's.
      pids: () => (this.#tasks.get(task.name) === task ? this.#processes.pids(task) : []),
      openChannel: (stdin, sink) => this.#openChannel(stdin, start.user, sink),
      openOutput: () => makePipe("reader", start.user, this.#libc, this.#layout.executors),
    };
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    this.#deliver = () => {};
    clearInterval(this.#ticker);
    this.#memory.close();
    this.#loans.close();
    this.#disk.close();
    this.#stopServing?.();
    for (const task of this.#tasks.values()) {
      clearTimeout(task.drainTimer);
      task.input?.channel.close();
      task.workspace?.abandon();
    }
    this.#spares.expire(Infinity);
    closeSync(this.#stdin);
    this.#launcher.settle?.();
    this.#isolator.close();
    this.#roster.close();
  }

  #spawn(spec: ProcessSpec): void {
    const ref = { framework: spec.framework, task: spec.task };
    const task: HostedTask = { name: nameOfTask(ref), ref, spec, exited: false };
    if (this.#tasks.has(task.name)) throw new Error(`task ${task.name} is already running`);
    this.#tasks.set(task.name, task);
    this.#ticker.ref();
    try {
      const user = this.#findUser(spec.user);
      this.#roster.starting(ref);
      task.workspace = this.#spares.take(user);
      task.workspace.begin(task.name, spec);
      if (spec.image !== undefined) task.container = this.#makeContainer(spec);
      const gpus = this.#gpusFor(spec);
      task.enclosure =
        task.container ??
        this.#isolator.enclose(spec.resources, user.name, task.workspace.sandbox, gpus.closed);
      if (spec.stdin) {
        // Until runc has taken over the terminal, it would echo what is typed a second time.
        const isListening = (): boolean =>
          !spec.stdin?.terminal || (task.container?.isUp() ?? true);
        task.input = new TaskInput(
          this.#openChannel(spec.stdin, user),
          isListening,
          this.#options.clientLimits,
        );
      }
      const start: Start = {
        user,
        workspace: task.workspace,
        enclosure: task.enclosure,
        stdin: this.#stdin,
        channel: task.input?.channel,
        gpus,
        launcher: this.#launcher,
        libc: this.#libc,
        started: (pid) => this.#started(task, pid),
        exited: (exit) => this.#exited(task, exit),
      };
      if (task.container) task.container.start(spec, start);
      else startProcess(spec, start);
      task.start = start;
      this.#watch(task, user);
    } catch (error) {
      // It may have started, but without its limits.
      if (task.pid !== undefined) this.#processes.control(task, "SIGKILL");
      queueMicrotask(() => this.#exited(task, exitOfError(error)));
    }
  }

  #makeContainer(spec: ProcessSpec): Container {
    imageOf(spec);
    if (process.geteuid?.() !== 0) throw noContainers("it is not root");
    const cgroups = this.#isolator.encloseContainer?.();
    if (!cgroups) throw noContainers("it has no cgroups");
    return new Container(this.#layout, cgroups, this.#options.tools ?? findTools());
  }

  #dump(task: HostedTask): void {
    const failed = (problem: string): void => {
      this.#log.warn({ ...task.ref, problem }, "cannot dump a task, so it runs on");
      this.#options.onDumpFailed?.(problem);
      this.#deliver({ type: "dumpFailed", ...task.ref });
    };
    if (task.container) {
      task.container.dump(failed);
      return;
    }
    this.#processes.control(task, "thaw");
    failed("it is not a container");
  }

  #openChannel({ terminal }: NonNullable<ProcessSpec["stdin"]>, user: User, sink?: Sink): Channel {
    if (!terminal) return openPipe(user, this.#libc, this.#layout.executors);
    if (this.#libc && this.#launcher !== childProcessLauncher) {
      return openTerminal(terminal, user, this.#libc, sink);
    }
    const problem = "this agent cannot give a task a terminal, as it lacks the fast launcher";
    throw new CannotStart("spawn-failed", `${problem}: see allot doctor on its machine`);
  }

  #started(task: HostedTask, pid: number): void {
    task.pid = pid;
    const leader = this.#isolator.cgroups.length === 0 && statusOf(pid);
    if (leader) this.#roster.leads(task.ref, leader);
  }

  #watch(task: HostedTask, user: User): void {
    const kill = (): void => this.#processes.control(task, "SIGKILL");
    const pids = (): number[] => this.#processes.pids(task);
    this.#disk.add({
      name: task.name,
      sandbox: task.spec.prepared?.sandbox,
      isOthers: user.other !== undefined,
      pids,
      kill,
    });
    task.watched = {
      hasLimit: Boolean(task.spec.resources.mem),
      isBorrower: () => this.#loans.has(task.name),
      leader: () => task.pid,
      sample: () => this.#processes.ask(task, (enclosure) => enclosure.sample()),
      outOfMemory: () => this.#processes.ask(task, (enclosure) => enclosure.outOfMemory()),
      kill,
    };
    this.#memory.add(task.watched);
  }

  #allowMemory(task: HostedTask, allowance: number | null): void {
    if (allowance === null) return this.#loans.remove(task.name);
    this.#loans.watch(task.name, {
      allowance,
      bytes: () => (task.isFrozen ? undefined : task.watched?.sample()?.bytes),
      outgrown: (outgrowth) => this.#deliver({ type: "outgrown", ...task.ref, ...outgrowth }),
    });
  }

  #exited(task: HostedTask, exit: ProcessExit): void {
    if (this.#closed || task.exited) return;
    task.exited = true;
    task.pid = undefined;
    const lingering = !this.#processes.isEmpty(task);
    const cause = task.watched && this.#memory.causeOf(task.watched, exit);
    const own = cause ? outOfMemory(task.spec, cause) : (task.input?.explain(exit) ?? exit);
    const outcome = this.#disk.explain(task.name, own);
    this.#deliver({ type: "exited", ...task.ref, exit: outcome, lingering });
    if (this.#closed) return;
    if (lingering) this.#drain(task, 0);
    else this.#gone(task);
  }

  #drain(task: HostedTask, polls: number): void {
    task.drainTimer = setTimeout(
      () => {
        if (this.#processes.isEmpty(task)) return this.#gone(task);
        if (task.killedAtMs !== undefined) this.#processes.control(task, "SIGKILL");
        this.#drain(task, polls + 1);
      },
      backOffMs(polls, 1, MAX_DRAIN_POLL_MS),
    );
  }

  #gone(task: HostedTask): void {
    const { workspace } = task;
    const isWhole = !this.#stuck.has(task);
    task.input?.channel.close();
    const usage: ProcessUsage = {
      ...(workspace?.end() ?? { stdoutBytes: 0, stderrBytes: 0 }),
      ...(isWhole && this.#processes.ask(task, (enclosure) => enclosure.release())),
    };
    // Without cgroups, a process that got away could write into the next task's files.
    if (workspace && isWhole && this.#isolator.cgroups.length > 0) this.#spares.keep(workspace);
    else workspace?.discard();
    if (task.watched) this.#memory.remove(task.watched);
    this.#loans.remove(task.name);
    this.#disk.remove(task.name, usage.stdoutBytes + usage.stderrBytes);
    this.#roster.ended(task.ref);
    this.#tasks.delete(task.name);
    if (this.#tasks.size === 0) this.#ticker.unref();
    this.#deliver({ type: "gone", ...task.ref, ...usage });
  }

  #tick(): void {
    this.#roster.flush();
    this.#spares.expire();
    for (const task of this.#tasks.values()) {
      if (isStuck(task, () => this.#processes.pids(task))) this.#endWithout(task);
      else if (task.killedAtMs !== undefined) this.#processes.control(task, "SIGKILL");
      else task.input?.tick((signal) => this.#processes.control(task, signal));
    }
    for (const task of this.#stuck) {
      if (!this.#processes.isEmpty(task)) continue;
      this.#stuck.delete(task);
      this.#processes.ask(task, (enclosure) => enclosure.release());
    }
  }

  /** Ends a task whose processes cannot die. Its enclosure goes when they have. */
  #endWithout(task: HostedTask): void {
    this.#log.warn(
      { ...task.ref },
      "a task's processes are blocked in the kernel, so it ends without them",
    );
    this.#processes.control(task, "SIGKILL");
    this.#stuck.add(task);
    this.#exited(task, exitOf({ type: "signal", signal: constants.signals.SIGKILL }));
    // Unless they died just then.
    if (!this.#tasks.has(task.name)) return;
    clearTimeout(task.drainTimer);
    this.#gone(task);
  }
}
