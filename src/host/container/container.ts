/**
 * A running container, as its task's enclosure. runc is in a cgroup apart, so that it is neither
 * frozen, signalled nor measured with the task, and still ends in a sweep.
 */
import { constants } from "node:os";
import { CHECKPOINTED, type ProcessExit, type ProcessSpec } from "../../protocol/process.ts";
import type { Resources } from "../../protocol/resources.ts";
import type { Signal as UserSignal } from "../../protocol/signals.ts";
import { messageOf } from "../../runtime/log.ts";
import type { Layout } from "../folder/layout.ts";
import { causeIn, sampleOf } from "../isolation/cgroup.ts";
import { killUnder, pidsUnder } from "../isolation/cgroup-files.ts";
import type {
  Begin,
  ContainerCgroups,
  Enclosure,
  Measured,
  MemoryCause,
  Sample,
  StopSignal,
} from "../isolation/enclosure.ts";
import { outputFailure } from "../launch/outputs.ts";
import { closeAll } from "../launch/prepare.ts";
import { exitOf, type Start } from "../launch/start.ts";
import { orUndefined } from "../system/errors.ts";
import { readText, sendSignal } from "../system/processes.ts";
import { Bundle } from "./bundle.ts";
import type { Plan } from "./config.ts";
import { cannotRestore, dump } from "./dump.ts";
import { type Entered, enterContainer } from "./enter.ts";
import { prepareContainer } from "./start.ts";
import type { Tools } from "./tools.ts";
import { mountFailure } from "./user-mounts.ts";

const START_POLL_MS = 2;
const STOP_POLL_MS = 10;
/** After a kill, runc has this long to pass on the last output. */
const RUNC_GRACE_MS = 2000;

const NO_RUNC = { reason: "spawn-failed", message: "cannot start runc" } as const;

type Signal = StopSignal | "SIGUSR1";

/** They end no process that leaves them unhandled. */
const HARMLESS: readonly UserSignal[] = [
  "SIGCHLD",
  "SIGCONT",
  "SIGSTOP",
  "SIGTSTP",
  "SIGTTIN",
  "SIGTTOU",
  "SIGURG",
  "SIGWINCH",
];

interface Running {
  readonly plan: Plan;
  readonly start: Start;
  readonly runcPid: number | undefined;
}

export class Container implements Enclosure {
  readonly #cgroups: ContainerCgroups;
  readonly #bundle: Bundle;
  readonly #tools: Tools;
  /** They wait for the container to be up, and for a dump to end. Their executor sends only a few. */
  readonly #waiting: (() => void)[] = [];
  readonly #sent = new Set<Signal>();
  #running: Running | undefined;
  /** Its PID 1, by the machine's numbers, once it is up. */
  #leader: number | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isDumping = false;
  #hasExited = false;
  #killedAtMs: number | undefined;
  /** What to report in place of the kill that ended it. */
  #knownExit: ProcessExit | undefined;
  #memoryCause: MemoryCause | undefined;
  #measured: Measured = {};

  constructor(layout: Layout, cgroups: ContainerCgroups, tools: Tools) {
    this.#cgroups = cgroups;
    this.#bundle = new Bundle(layout, cgroups.name);
    this.#tools = tools;
  }

  /** As `startProcess`, but it never calls `started`: no signal is meant for runc. */
  start(spec: ProcessSpec, start: Start): void {
    const opened: number[] = [];
    try {
      const cgroups = this.#cgroups.controls.folders;
      const place = { bundle: this.#bundle, tools: this.#tools, cgroups };
      const { plan, launch } = prepareContainer(spec, start, place, opened);
      const connected = start.channel?.connect(launch) ?? launch;
      this.#cgroups.limit(spec.resources);
      const runcPid = this.admit(spec.resources, (entrance) =>
        start.launcher({ ...connected, entrance }, (ending) => {
          this.#hasExited = true;
          const failure = outputFailure(launch, ending) ?? NO_RUNC;
          start.exited(ending.type === "error" ? failure : this.#explain(exitOf(ending), plan));
        }),
      );
      this.#running = { plan, start, runcPid };
    } finally {
      closeAll(opened);
    }
  }

  /** For runc and its like, which get no memory limit. */
  admit({ mem: _, ...resources }: Resources, start: Begin): number | undefined {
    return this.#cgroups.runtime.admit(resources, start);
  }

  /** Whether the task's own program has started. */
  isUp(): boolean {
    if (this.#leader !== undefined) return true;
    const pid = Number(readText(this.#bundle.pidFile));
    if (!pid || readText(`/proc/${pid}/comm`)?.startsWith("runc:")) return false;
    if (this.#running?.plan.mounts.init && this.pids().length === 1) return false;
    this.#leader = pid;
    return true;
  }

  /** A command for this machine that runs `argv` inside, as the task's own program was run. */
  commandWithin(argv: readonly string[]): string[] | undefined {
    const { runc } = this.#tools;
    if (!runc || this.#hasExited || this.#isDumping || !this.isUp()) return undefined;
    return [runc, "--root", this.#bundle.state, "exec", this.#bundle.name, ...argv];
  }

  /** As `start`, for one more process. Call it once the container is up. */
  enter(spec: ProcessSpec, start: Start): Entered {
    const { runc } = this.#tools;
    if (!runc || !this.#running) throw new Error("its container does not run");
    return enterContainer(spec, start, { plan: this.#running.plan, bundle: this.#bundle, runc });
  }

  isEmpty(): boolean {
    return this.#cgroups.runtime.isEmpty() && this.pids().length === 0;
  }

  signal(signal: Signal): void {
    this.#sent.add(signal);
    if (this.#running?.plan.isRestored) this.#measure();
    if (signal === "SIGKILL" || this.#hasExited) this.#kill();
    else this.#whenFree(() => this.#deliver(signal));
  }

  /** A user's signal. PID 1 is spared those that it does not handle, so this ends it for them. */
  send(signal: UserSignal, to: "first" | "all"): void {
    if (signal === "SIGKILL") return this.signal(signal);
    this.#whenFree(() => {
      const leader = this.#leader as number;
      const hasInit = this.#running?.plan.mounts.init !== undefined;
      for (const pid of to === "all" ? this.pids() : [])
        if (pid !== leader) sendSignal(pid, signal);
      // An init passes signals on to the task's first process.
      if (hasInit) return to === "first" ? sendSignal(leader, signal) : undefined;
      if (HARMLESS.includes(signal) || expects(leader, signal)) return sendSignal(leader, signal);
      this.#knownExit ??= exitOf({ type: "signal", signal: constants.signals[signal] });
      this.#kill();
    });
  }

  freeze(): void {
    this.#whenFree(() => this.#setFrozen(true));
  }

  thaw(): void {
    this.#whenFree(() => this.#setFrozen(false));
  }

  sample(): Sample {
    return this.isUp() ? sampleOf(this.#cgroups.controls) : { pids: [], bytes: 0 };
  }

  measure(): Measured {
    if (this.isUp()) this.#measure();
    return this.#measured;
  }

  outOfMemory(): MemoryCause | undefined {
    // runc removes a restored container's cgroup as it ends, so the last look may have to do.
    if (this.#running?.plan.isRestored) this.#measure();
    this.#memoryCause ??= orUndefined(() => causeIn(this.#cgroups.controls));
    return this.#memoryCause;
  }

  release(): Measured {
    this.#hasExited = true;
    clearTimeout(this.#timer);
    this.#measure();
    this.#cgroups.release();
    this.#bundle.remove();
    return this.#measured;
  }

  /** On success, it exits as CHECKPOINTED. Otherwise it is thawed, and `failed` is called. */
  dump(failed: (problem: string) => void): void {
    this.#whenFree(() => {
      this.#isDumping = true;
      this.#save()
        .then(() => {
          if (this.#killedAtMs === undefined)
            this.#knownExit = { reason: "exit", exitCode: CHECKPOINTED };
          this.#kill();
        })
        .catch((error: unknown) => {
          this.#setFrozen(false);
          if (!this.#hasExited) failed(messageOf(error));
          this.#isDumping = false;
          this.#goOn();
        });
    });
  }

  async #save(): Promise<void> {
    const { runc, criu } = this.#tools;
    if (!this.#running || !runc || !criu) throw new Error("CRIU is not installed");
    const { plan, start, runcPid } = this.#running;
    const bundle = this.#bundle;
    const env = bundle.environment(criu);
    const run = (script: string, args: readonly string[] = []): Promise<boolean> =>
      new Promise((resolve) => {
        if (this.#hasExited) return resolve(false);
        const argv = ["sh", "-c", `exec >>log 2>&1; ${script}`, "sh", ...args];
        const stdio = [start.stdin, start.stdin, start.stdin] as const;
        this.admit(plan.spec.resources, (entrance) =>
          start.launcher(
            { program: "/bin/sh", argv, env, cwd: bundle.dir, stdio, entrance },
            (ending) => resolve(ending.type === "exit" && ending.code === 0),
          ),
        );
      });
    this.#cgroups.controls.setFrozen(true);
    const entering = ["nsenter", `--target=${runcPid}`, "--mount", "--"];
    await dump({ plan, bundle, runc: [...entering, runc, ...bundle.runcOptions()], run });
  }

  #whenFree(action: () => void): void {
    if (this.#waiting.push(action) === 1) this.#goOn();
  }

  #goOn(): void {
    while (this.#waiting.length > 0 && !this.#hasExited && !this.#isDumping) {
      if (!this.isUp()) {
        this.#timer = setTimeout(() => this.#goOn(), START_POLL_MS);
        return;
      }
      this.#waiting.shift()?.();
    }
  }

  /**
   * The kernel drops a signal for which PID 1 has no handler, and kills all the others as soon as
   * PID 1 ends. So a PID 1 that is to end is stopped instead, until the others have had their grace.
   */
  #deliver(signal: Exclude<Signal, "SIGKILL">): void {
    const leader = this.#leader as number;
    const hasInit = this.#running?.plan.mounts.init !== undefined;
    const others = (): number[] => this.pids().filter((pid) => pid !== leader);
    const copes = hasInit ? signal === "SIGUSR1" : expects(leader, signal);
    const end = (): void => {
      if (hasInit) return sendSignal(leader, "SIGCONT");
      this.#knownExit ??= exitOf({ type: "signal", signal: constants.signals[signal] });
      this.#kill();
    };
    const endWhenAlone = (): void => {
      if (this.#hasExited) return;
      if (others().length === 0) end();
      else setTimeout(endWhenAlone, STOP_POLL_MS).unref();
    };
    if (signal === "SIGUSR1") return copes ? sendSignal(leader, signal) : end();
    sendSignal(leader, copes ? signal : "SIGSTOP");
    for (const pid of others()) sendSignal(pid, signal);
    this.#setFrozen(false);
    if (!copes) endWhenAlone();
  }

  #kill(): void {
    this.#killedAtMs ??= performance.now();
    const isLate = performance.now() - this.#killedAtMs > RUNC_GRACE_MS;
    if (this.#hasExited || isLate || !this.isUp()) this.#cgroups.runtime.signal("SIGKILL");
    killUnder(this.#cgroups.controls.folders);
  }

  /** runc's exit code is the container's, with 128 + N for a signal, or else its own failure. */
  #explain(exit: ProcessExit, { spec, isRestored }: Plan): ProcessExit {
    const wasKilled = this.#killedAtMs !== undefined;
    if (this.#knownExit) return this.#knownExit;
    if (!wasKilled && readText(this.#bundle.pidFile) === undefined) {
      const problem = this.#bundle.lastProblem("restore.log");
      // runc has removed the cgroup that counted the kill.
      if (problem.includes("OOM-killed")) this.#memoryCause ??= "limit";
      if (isRestored) return cannotRestore(problem).exit;
      const message = `cannot start its container: ${problem}`;
      return mountFailure(spec, this.#bundle) ?? { reason: "spawn-failed", message };
    }
    const signal = (exit.exitCode ?? 0) - 128;
    if (isRestored && signal === constants.signals.SIGKILL && !wasKilled) {
      this.#memoryCause ??= spec.resources.mem ? "limit" : "shortage";
    }
    const wasSent = [...this.#sent].some((name) => constants.signals[name] === signal);
    return wasSent ? exitOf({ type: "signal", signal }) : exit;
  }

  pids(): number[] {
    return pidsUnder(this.#cgroups.controls.folders[0] as string);
  }

  #setFrozen(frozen: boolean): void {
    orUndefined(() => this.#cgroups.controls.setFrozen(frozen));
  }

  #measure(): void {
    const { controls } = this.#cgroups;
    orUndefined(() => {
      const peak = controls.takePeakBytes();
      const cpuMs = controls.cpuMs();
      this.#measured = {
        cpuMs: cpuMs && Math.round(cpuMs),
        peakMemBytes: peak && Math.max(peak, this.#measured.peakMemBytes ?? 0),
      };
    });
  }
}

/** Whether the process catches, ignores or blocks the signal. */
function expects(pid: number, signal: UserSignal): boolean {
  const masks = readText(`/proc/${pid}/status`)?.matchAll(/^Sig(?:Cgt|Ign|Blk):\s*(\w+)$/gm) ?? [];
  const bit = 1n << BigInt(constants.signals[signal] - 1);
  return [...masks].some(([, mask]) => (BigInt(`0x${mask}`) & bit) !== 0n);
}
