/** One process of a step, started as its task's first was, and whatever that starts in turn. */
import type { ProcessExit, ProcessSpec } from "../../protocol/process.ts";
import type { Part, Rank, StepStream } from "../../protocol/steps.ts";
import type { Entered } from "../container/enter.ts";
import type { Interior } from "../executor/interior.ts";
import { exitOfError, type Start, startProcess } from "../launch/start.ts";
import { CannotStart } from "../system/errors.ts";
import { type ProcessStatus, sendSignal, statusOf } from "../system/processes.ts";
import { Wiring } from "./wiring.ts";

export interface RankListener {
  output(stream: StepStream, bytes: Uint8Array): void;
  /** Called once, later, after all of its output. */
  exited(exit: ProcessExit): void;
}

export class RankProcess {
  readonly wiring: Wiring;
  readonly hasTerminal: boolean;
  hasExited = false;
  /** In a container, this is runc's. */
  #pid: number | undefined;
  #entered: Entered | undefined;

  constructor(interior: Interior, part: Part, rank: Rank, listener: RankListener) {
    const wiring = new Wiring(interior, listener.output);
    this.wiring = wiring;
    this.hasTerminal = rank.stdin?.terminal !== undefined;
    const exited = (exit: ProcessExit): void => {
      if (this.hasExited) return;
      this.hasExited = true;
      wiring.close();
      listener.exited(exit);
    };
    try {
      this.#start(interior, part, rank, exited);
    } catch (error) {
      queueMicrotask(() => exited(exitOfError(error)));
    } finally {
      wiring.handedOver();
    }
  }

  /** That of its own program, which leads a session. Undefined until that has started. */
  get leader(): number | undefined {
    return this.#entered ? this.#entered.leader() : this.#pid;
  }

  /** Ends runc, which would otherwise wait for its last output to be read. */
  killRuntime(): void {
    if (this.#entered && this.#pid !== undefined && !this.hasExited)
      sendSignal(this.#pid, "SIGKILL");
  }

  #start(interior: Interior, part: Part, rank: Rank, exited: Start["exited"]): void {
    const { wiring } = this;
    const { container, start: first } = interior;
    const spec = specOf(interior.spec, part, rank);
    if (rank.stdin) wiring.openInput(rank.stdin, () => this.leader !== undefined);
    // Only the fast launcher can hand on a fourth descriptor.
    if (part.socket && first.libc && first.launcher.settle) wiring.openSocket(first.libc);
    const outputOf = (stream: "stdout" | "stderr"): number =>
      this.hasTerminal || spec[stream] !== undefined ? first.stdin : wiring.openOutput(stream);
    const outputs = { stdout: outputOf("stdout"), stderr: outputOf("stderr") };
    const start: Start = {
      ...first,
      workspace: {
        sandbox: first.workspace.sandbox,
        tmpDir: first.workspace.tmpDir,
        logOf: (stream) => outputs[stream],
        writeScript: (script) => first.workspace.writeScript(script),
      },
      channel: wiring,
      started: (pid) => {
        this.#pid = pid;
      },
      exited,
    };
    if (container) this.#entered = container.enter(spec, start);
    else startProcess(spec, start);
  }
}

function specOf(task: ProcessSpec, part: Part, rank: Rank): ProcessSpec {
  const gpus = rank.gpus?.map((position) => {
    const gpu = task.gpus[position];
    if (gpu === undefined) throw new CannotStart("spawn-failed", `its task has no GPU ${position}`);
    return gpu;
  });
  const inherited = (env: ProcessSpec["env"]): ProcessSpec["env"] =>
    part.clearsEnv
      ? Object.fromEntries(Object.entries(env).filter(([name]) => name.startsWith("ALLOT_")))
      : env;
  const files: Partial<Rank> = rank.stdin?.terminal ? {} : rank;
  return {
    ...task,
    command: part.command,
    script: undefined,
    sharedEnv: inherited(task.sharedEnv),
    env: { ...inherited(task.env), ...part.env, ...rank.env },
    gpus: gpus ?? task.gpus,
    cwd: part.cwd ?? task.cwd,
    stdout: files.stdout,
    stderr: files.stderr,
    append: part.append === true,
    stdin: rank.stdin,
  };
}

/** Of a task's processes, those in these sessions, and their descendants. */
export function membersOf(pids: readonly number[], sessions: ReadonlySet<number>): number[] {
  const all = new Map<number, ProcessStatus>();
  for (const status of pids.flatMap((pid) => statusOf(pid) ?? [])) all.set(status.pid, status);
  const isMember = (pid: number): boolean => {
    // Bounded, as parents that were read at different moments could form a ring.
    for (
      let at = all.get(pid), depth = 0;
      at && depth <= all.size;
      at = all.get(at.parent), depth++
    ) {
      if (sessions.has(at.session)) return true;
    }
    return false;
  };
  return pids.filter(isMember);
}
