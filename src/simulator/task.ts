import type { Input } from "../actors/actor.ts";
import { freezesAt } from "../protocol/loans.ts";
import { CHECKPOINTED, type ProcessExit, type TaskRef } from "../protocol/process.ts";
import type { Conduct } from "./conduct.ts";
import type { Run, Surroundings } from "./events.ts";

const SIGNAL_NUMBERS = { SIGKILL: 9, SIGUSR1: 10, SIGTERM: 15 } as const;
type Signal = keyof typeof SIGNAL_NUMBERS;

/** How long a borrower that wants more memory takes to come near each allowance. */
const GROWTH_MS = 100;

function endedBy(signal: Signal): ProcessExit {
  return { reason: "signal", exitCode: 128 + SIGNAL_NUMBERS[signal] };
}

/** The processes of one task, from `spawn` until they are gone. */
export class SimulatedTask {
  readonly run: Run;
  /** The work that was left when it began to save. */
  leftMs = 0;
  readonly #world: Surroundings;
  readonly #conduct: Conduct;
  readonly #ref: TaskRef;
  readonly #report: (input: Input) => void;
  /** What comes next if nothing else does. While it is frozen, `atMs` is the time left. */
  #next: { atMs: number; readonly action: () => void } | null = null;
  #watches = 0;

  constructor(world: Surroundings, run: Run, conduct: Conduct, report: (input: Input) => void) {
    this.#world = world;
    this.run = run;
    this.#conduct = conduct;
    this.#ref = { framework: run.process.framework, task: run.process.task };
    this.#report = report;
    const exit = conduct.exit ?? { reason: "exit", exitCode: 0 };
    this.#plan(conduct.runMs, () => this.#exit(exit, conduct.lingerMs ?? 0));
    if (run.process.ready === undefined) return;
    const { readyMs = 0, unreadyMs = Infinity } = conduct;
    for (const [type, afterMs] of [
      ["ready", readyMs],
      ["unready", unreadyMs],
    ] as const) {
      if (afterMs === Infinity) continue;
      world.agenda.at(world.agenda.nowMs + afterMs, () => {
        if (run.exit === null) report({ type, ...this.#ref });
      });
    }
  }

  /** False if it cannot. */
  save(): boolean {
    const { saveMs } = this.#conduct;
    if (saveMs === undefined || this.run.exit !== null || this.run.disturbedBy !== null)
      return false;
    this.run.disturbedBy = "signal";
    this.leftMs = (this.#next?.atMs ?? 0) - (this.run.frozen ? 0 : this.#world.agenda.nowMs);
    this.#plan(saveMs, () => this.#exit({ reason: "exit", exitCode: CHECKPOINTED }, 0));
    return true;
  }

  signal(signal: Signal): void {
    if (signal === "SIGUSR1" && this.save()) return;
    const hasExited = this.run.exit !== null;
    if (signal === "SIGUSR1" && hasExited) return;
    if (!hasExited) this.run.disturbedBy = "signal";
    if (signal !== "SIGUSR1") this.thaw();
    const delayMs = signal === "SIGTERM" ? (this.#conduct.termMs ?? 0) : 0;
    const leftMs = (this.#next?.atMs ?? 0) - (this.run.frozen ? 0 : this.#world.agenda.nowMs);
    if (delayMs >= leftMs) return;
    this.#plan(delayMs, () => (hasExited ? this.#vanish() : this.#exit(endedBy(signal), 0)));
  }

  freeze(): void {
    if (this.run.frozen || !this.#next) return;
    this.#setFrozen(true);
    this.#plan(this.#next.atMs - this.#world.agenda.nowMs, this.#next.action);
  }

  thaw(): void {
    if (!this.run.frozen || !this.#next) return;
    this.#setFrozen(false);
    this.#plan(this.#next.atMs, this.#next.action);
  }

  /** As the host watches a borrower. */
  allowMemory(allowance: number | null): void {
    const { agenda } = this.#world;
    const { usedMem = 0 } = this.#conduct;
    const watch = ++this.#watches;
    if (allowance === null || usedMem < freezesAt(allowance)) return;
    agenda.at(agenda.nowMs + GROWTH_MS, () => {
      if (watch !== this.#watches || this.run.frozen || this.run.exit !== null) return;
      const reached = { usedMem: Math.ceil(freezesAt(allowance)), isShort: false };
      this.#report({ type: "outgrown", ...this.#ref, ...reached });
    });
  }

  /** As the host ends a task that has taken what the machine needs. */
  stopFor(reason: "out-of-memory" | "out-of-disk"): void {
    if (this.run.exit) return;
    this.run.disturbedBy = "shortage";
    this.thaw();
    this.#exit({ ...endedBy("SIGKILL"), reason }, 0);
  }

  dieWithExecutor(): void {
    if (this.run.exit) {
      this.#vanish();
    } else {
      this.run.disturbedBy = "executor-death";
      this.#exit(endedBy("SIGKILL"), 0);
    }
  }

  #setFrozen(isFrozen: boolean): void {
    this.run.frozen = isFrozen;
    this.run.pausesMs ??= [];
    this.run.pausesMs.push(this.#world.agenda.nowMs);
  }

  #plan(delayMs: number, action: () => void): void {
    const { agenda } = this.#world;
    const next = { atMs: delayMs + (this.run.frozen ? 0 : agenda.nowMs), action };
    this.#next = next;
    if (this.run.frozen) return;
    agenda.at(next.atMs, () => {
      if (this.#next === next) action();
    });
  }

  #exit(exit: ProcessExit, lingerMs: number): void {
    this.run.exit = exit;
    this.run.exitedAtMs = this.#world.agenda.nowMs;
    this.#report({ type: "exited", ...this.#ref, exit, lingering: lingerMs > 0 });
    if (lingerMs > 0) this.#plan(lingerMs, () => this.#vanish());
    else this.#vanish();
  }

  #vanish(): void {
    this.#next = null;
    this.run.goneAtMs = this.#world.agenda.nowMs;
    this.#report({ type: "gone", ...this.#ref, stdoutBytes: 0, stderrBytes: 0 });
    this.#world.emit({ type: "runGone", run: this.run });
  }
}
