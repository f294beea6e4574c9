/** Without cgroups, a task is its session. A process that calls setsid gets away. */
import { existsSync } from "node:fs";
import { listProcesses, readText, sendSignal, statusOf } from "../system/processes.ts";
import type { Begin, Enclosure, Isolator, Measured, StopSignal } from "./enclosure.ts";

/** Too short a time for pids to wrap all the way round. */
const YOUNG_MS = 200;
/** Up to this many, trying each newer pid is cheaper than listing /proc. */
const MAX_PIDS_TRIED = 32;

export const sessionIsolator: Isolator = {
  isolation: "process-group",
  cgroups: [],
  enclose: () => new Session(),
  close() {},
};

class Session implements Enclosure {
  #leader: number | undefined;
  #startedAtMs = 0;
  #frozen = false;

  admit(_: unknown, start: Begin): number | undefined {
    this.#startedAtMs = performance.now();
    this.#leader = start();
    return this.#leader;
  }

  isEmpty(): boolean {
    // A process that forks and exits during one search hides its child from that search only.
    return this.pids().length === 0 && this.pids().length === 0;
  }

  signal(signal: StopSignal): void {
    this.#send(signal);
    if (this.#frozen) this.thaw();
  }

  freeze(): void {
    this.#frozen = true;
    // Twice, for what was forked during the first search.
    this.#send("SIGSTOP");
    this.#send("SIGSTOP");
  }

  thaw(): void {
    this.#frozen = false;
    this.#send("SIGCONT");
  }

  isOutOfMemory(): boolean {
    return false;
  }

  release(): Measured {
    return {};
  }

  #send(signal: NodeJS.Signals): void {
    for (const pid of this.pids()) sendSignal(pid, signal);
  }

  /** No system call names a session, which may hold many process groups. */
  pids(): number[] {
    const leader = this.#leader;
    if (leader === undefined) return [];
    const newer = Number(readText("/proc/loadavg")?.split(" ")[4]) - leader;
    const young = performance.now() - this.#startedAtMs < YOUNG_MS;
    const candidates =
      young && newer >= 0 && newer <= MAX_PIDS_TRIED
        ? Array.from({ length: newer + 1 }, (_, offset) => leader + offset)
            .filter((pid) => existsSync(`/proc/${pid}`))
            .flatMap((pid) => statusOf(pid) ?? [])
        : listProcesses();
    return candidates.filter(({ session }) => session === leader).map(({ pid }) => pid);
  }
}
