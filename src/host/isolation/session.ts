/**
 * Without cgroups, a task is its session, all that descends from it, and any orphan that has its
 * sandbox in its environment. A daemon that also clears its environment gets away.
 */
import { existsSync } from "node:fs";
import type { Resources } from "../../protocol/resources.ts";
import {
  listProcesses,
  NOT_YET_KNOWN,
  type ProcessStatus,
  readText,
  sandboxOf,
  sendSignal,
  statusOf,
} from "../system/processes.ts";
import {
  type Begin,
  type Enclosure,
  type Isolator,
  type Measured,
  type MemoryCause,
  memBytesOf,
  type Sample,
  type StopSignal,
} from "./enclosure.ts";
import { proportionalBytesOf, residentBytesOf, useOfProcess } from "./resident.ts";

/** Too short a time for pids to wrap all the way round. */
const YOUNG_MS = 200;
/** Up to this many, trying each newer pid is cheaper than listing /proc. */
const MAX_PIDS_TRIED = 32;
/** So long, an orphan that may be a task's keeps that task from ending. Its `execve` may hang. */
const MAX_DOUBT_MS = 2000;
/** Below this, it does not matter how much of it a task's processes share. */
const NOTABLE_BYTES = 16 * 2 ** 20;
/** Finding out what they share takes at most this part of the time. */
const MAX_BUSY_SHARE = 1 / 4;

export const sessionIsolator: Isolator = {
  isolation: "process-group",
  cgroups: [],
  enclose: (_resources, _user, sandbox) => new Session(sandbox),
  close() {},
};

let listing: ProcessStatus[] | undefined;
let ownStartTicks: number | undefined;

/** One listing serves all the tasks that are sampled together. */
function sharedListing(): ProcessStatus[] {
  if (listing === undefined) queueMicrotask(() => (listing = undefined));
  listing ??= listProcesses();
  return listing;
}

class Session implements Enclosure {
  readonly #sandbox: string;
  #leader: number | undefined;
  /** The sessions of processes that were admitted later, for as long as they have members. */
  readonly #guests = new Set<number>();
  #startedAtMs = 0;
  #frozen = false;
  /** The start of each process that was last found, by its pid. */
  #members = new Map<number, number>();
  /** Whether a search has met an orphan whose environment it could not read yet. */
  #isInDoubt = false;
  #doubtEndsAtMs: number | undefined;
  #limitBytes = Number.POSITIVE_INFINITY;
  #isOverLimit = false;
  /** What is left of the sum of its processes' sizes when shared pages count once. */
  #unsharedPart = 1;
  #restsUntilMs = 0;
  #peakBytes = 0;

  constructor(sandbox: string) {
    this.#sandbox = sandbox;
  }

  admit(resources: Resources, start: Begin): number | undefined {
    if (this.#leader !== undefined) {
      const guest = start();
      if (guest !== undefined) this.#guests.add(guest);
      return guest;
    }
    this.#limitBytes = memBytesOf(resources) ?? Number.POSITIVE_INFINITY;
    this.#startedAtMs = performance.now();
    this.#leader = start();
    return this.#leader;
  }

  isEmpty(): boolean {
    this.#isInDoubt = false;
    // A process that forks and exits during one search hides its child from that search only.
    if (this.pids().length > 0 || this.pids().length > 0) return false;
    if (!this.#isInDoubt) return true;
    this.#doubtEndsAtMs ??= performance.now() + MAX_DOUBT_MS;
    return performance.now() > this.#doubtEndsAtMs;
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

  sample(): Sample {
    const pids = this.#search(sharedListing);
    const bytes = pids.reduce((sum, pid) => sum + residentBytesOf(pid), 0);
    if (pids.length === 1) {
      this.#unsharedPart = 1;
      this.#isOverLimit ||= bytes > this.#limitBytes;
    } else if (bytes > (Number.isFinite(this.#limitBytes) ? this.#limitBytes : NOTABLE_BYTES)) {
      void this.#discountShared(pids, bytes);
    }
    this.#peakBytes = Math.max(this.#peakBytes, bytes * this.#unsharedPart);
    return { pids, bytes: bytes * this.#unsharedPart };
  }

  /** It misses processes that ended as orphans, and peaks between two samples. */
  measure(): Measured {
    const processes = this.#search(sharedListing).flatMap((pid) => useOfProcess(pid) ?? []);
    const cpuMs = 1000 * processes.reduce((sum, { cpuSeconds }) => sum + cpuSeconds, 0);
    return { cpuMs, peakMemBytes: this.#peakBytes };
  }

  outOfMemory(): MemoryCause | undefined {
    return this.#isOverLimit ? "limit" : undefined;
  }

  release(): Measured {
    return {};
  }

  pids(): number[] {
    return this.#search(listProcesses);
  }

  /** Forked workers share their parent's pages, so the plain sum proves nothing. */
  async #discountShared(pids: readonly number[], sumBytes: number): Promise<void> {
    const startedAtMs = performance.now();
    if (startedAtMs < this.#restsUntilMs) return;
    this.#restsUntilMs = Number.POSITIVE_INFINITY;
    const bytes = await proportionalBytesOf(pids);
    this.#restsUntilMs = startedAtMs + (performance.now() - startedAtMs) / MAX_BUSY_SHARE;
    this.#unsharedPart = Math.min(bytes / sumBytes, 1);
    this.#isOverLimit ||= bytes > this.#limitBytes;
  }

  #send(signal: NodeJS.Signals): void {
    for (const pid of this.pids()) sendSignal(pid, signal);
  }

  /** No system call names a session, which may hold many process groups. */
  #search(listAll: () => ProcessStatus[]): number[] {
    const leader = this.#leader;
    if (leader === undefined) return [];
    const young = performance.now() - this.#startedAtMs < YOUNG_MS;
    const newer = young ? Number(readText("/proc/loadavg")?.split(" ")[4]) - leader : -1;
    const candidates =
      newer >= 0 && newer <= MAX_PIDS_TRIED
        ? Array.from({ length: newer + 1 }, (_, offset) => leader + offset)
            .filter((pid) => existsSync(`/proc/${pid}`))
            .flatMap((pid) => statusOf(pid) ?? [])
        : listAll();
    this.#members = this.#membersAmong(candidates);
    for (const guest of this.#guests) {
      // Its number could come to be another's.
      const isOver = !statusOf(guest) && !candidates.some(({ session }) => session === guest);
      if (isOver) this.#guests.delete(guest);
    }
    return [...this.#members.keys()];
  }

  #membersAmong(candidates: readonly ProcessStatus[]): Map<number, number> {
    ownStartTicks ??= statusOf(process.pid)?.startTicks ?? 0;
    const sinceTicks = ownStartTicks;
    const recent = new Map<number, ProcessStatus>();
    for (const status of candidates) {
      if (status.startTicks >= sinceTicks) recent.set(status.pid, status);
    }
    recent.delete(process.pid);
    const verdicts = new Map<number, boolean>();
    const isMember = (status: ProcessStatus): boolean => {
      const { pid, session, startTicks } = status;
      if (session === this.#leader || this.#members.get(pid) === startTicks) return true;
      if (this.#guests.has(session)) return true;
      if (status.parent === process.pid) return false;
      const parent = recent.get(status.parent);
      // An orphan's parent is older than the executor: init, or a service manager.
      if (parent === undefined) {
        this.#isInDoubt ||= sandboxOf(status) === NOT_YET_KNOWN;
        return sandboxOf(status) === this.#sandbox;
      }
      if (!verdicts.has(pid)) verdicts.set(pid, false).set(pid, isMember(parent));
      return verdicts.get(pid) === true;
    };
    const members = [...recent.values()].filter(isMember);
    return new Map(members.map(({ pid, startTicks }) => [pid, startTicks]));
  }
}
