/**
 * Keeps tasks that reserved no memory from taking what services and other tasks need.
 *
 * When little is left, the kernel kills the largest process, which is a service if the culprit is
 * made of many small ones. So the watch acts before the kernel does, and stops the largest task. In
 * case it comes too late, it also sets the scores by which the kernel chooses.
 *
 * It works on a timer, and makes no system call for a task that ends at once.
 */
import { availableParallelism } from "node:os";
import type { ProcessExit, ProcessSpec } from "../../protocol/process.ts";
import { describeAmount } from "../../protocol/resources.ts";
import { orUndefined } from "../system/errors.ts";
import { statusOf } from "../system/processes.ts";
import { writeControl } from "./cgroup-files.ts";
import type { MemoryCause, Sample } from "./enclosure.ts";
import { countKernelKills, type Supply, tightestSupply } from "./memory-supply.ts";
import { findOwnCgroups } from "./own-cgroups.ts";

/** The next look comes before tasks could fill what is free, within these bounds. */
export const MIN_PAUSE_MS = 10;
export const MAX_PAUSE_MS = 250;
export const FILL_BYTES_PER_MS = 4 * 2 ** 20 * Math.min(availableParallelism(), 8);
/** While memory is plentiful, looking takes at most this part of the executor's time. */
export const MAX_BUSY_SHARE = 1 / 20;

/** Memory is short when less than this is free. */
const RESERVE_SHARE = 1 / 16;
const MAX_RESERVE_BYTES = 256 * 2 ** 20;

/** Tasks are compared again when free memory has changed by this share, or after this time. */
const NOTABLE_SHARE = 1 / 64;
const MAX_RANKING_AGE_MS = 1000;
/** The longest wait for another executor on this machine to stop a larger task. */
const MAX_DEFERENCE_MS = 500;
/** The longest wait for a killed process to end and free its memory. */
const MAX_DYING_MS = 2000;

/** The kernel adds a process's score to its size, both in thousandths of all memory. */
const MAX_SCORE = 1000;
const NOTABLE_SCORE = 10;
/** Children inherit a score, so this ends at the first look that finds no process without one. */
const MAX_SCORING_LOOKS = 5;

const KILLED = 137;

export interface WatchedTask {
  readonly hasLimit: boolean;
  /** It is kept small by freezing, and so is never the one to go. */
  isBorrower?(): boolean;
  /** Its first process, while that runs. */
  leader(): number | undefined;
  sample(): Sample | undefined;
  /** What its enclosure knows. */
  outOfMemory(): MemoryCause | undefined;
  kill(): void;
}

interface Entry {
  readonly task: WatchedTask;
  readonly startedAtMs: number;
  cause?: MemoryCause | undefined;
  score: number;
  /** The processes that have that score. */
  scored: readonly number[];
  scoringLooksLeft: number;
}

interface Ranking {
  readonly atMs: number;
  readonly freeBytes: number;
  /** Of the tasks with no limit. */
  readonly largest: { readonly entry: Entry; readonly bytes: number } | undefined;
  readonly unreservedBytes: number;
  readonly allBytes: number;
}

export class MemoryWatch {
  readonly #hasCgroups: boolean;
  readonly #own = findOwnCgroups();
  readonly #entries = new Map<WatchedTask, Entry>();
  #timer: NodeJS.Timeout | undefined;
  #dueAtMs = 0;
  #restsUntilMs = 0;
  #verdictsAtMs = 0;
  #ranking: Ranking | undefined;
  #shortSinceMs: number | undefined;
  #dying: { readonly task: WatchedTask; readonly untilMs: number } | undefined;
  /** Only without cgroups, which would count the kills of each task. */
  #kernelKills = 0;
  #unexplainedUntilMs = 0;

  constructor(hasCgroups: boolean) {
    this.#hasCgroups = hasCgroups;
  }

  add(task: WatchedTask): void {
    const startedAtMs = performance.now();
    const scoringLooksLeft = task.hasLimit ? 0 : MAX_SCORING_LOOKS;
    this.#entries.set(task, { task, startedAtMs, score: MAX_SCORE, scored: [], scoringLooksLeft });
    const firstLookAtMs = Math.max(startedAtMs + MIN_PAUSE_MS, this.#restsUntilMs);
    if (this.#timer === undefined) {
      if (!this.#hasCgroups) this.#kernelKills = countKernelKills(this.#own);
      this.#lookAt(firstLookAtMs);
    } else if (this.#isSampled(task) && firstLookAtMs < this.#dueAtMs) {
      this.#lookAt(firstLookAtMs);
    }
  }

  /** Whether memory is why the task ended as it did. */
  causeOf(task: WatchedTask, exit: ProcessExit): MemoryCause | undefined {
    const entry = this.#entries.get(task);
    if (entry === undefined || entry.cause) return entry?.cause;
    const nowMs = performance.now();
    // So young a task is smaller than its executor, and has no higher score yet.
    if (!task.hasLimit && nowMs - entry.startedAtMs < MIN_PAUSE_MS) return undefined;
    if (!this.#hasCgroups) this.#explainKernelKill(nowMs, exit.exitCode === KILLED && entry);
    return entry.cause ?? task.outOfMemory();
  }

  remove(task: WatchedTask): void {
    this.#entries.delete(task);
    if (this.#dying?.task !== task) return;
    if (!this.#hasCgroups) this.#explainKernelKill(performance.now());
    this.#dying = undefined;
    this.#shortSinceMs = undefined;
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#entries.clear();
  }

  #isSampled(task: WatchedTask): boolean {
    return task.hasLimit && !this.#hasCgroups;
  }

  #isOneDying(nowMs: number): boolean {
    return nowMs < (this.#dying?.untilMs ?? 0);
  }

  #lookAt(atMs: number): void {
    clearTimeout(this.#timer);
    this.#dueAtMs = atMs;
    this.#timer = setTimeout(() => this.#look(), atMs - performance.now()).unref();
  }

  #look(): void {
    this.#timer = undefined;
    if (this.#entries.size === 0) {
      this.#ranking = undefined;
      this.#shortSinceMs = undefined;
      return;
    }
    const nowMs = performance.now();
    const supply = tightestSupply(this.#own);
    const fillMs = (supply.freeBytes - reserveOf(supply)) / FILL_BYTES_PER_MS;
    if (!this.#hasCgroups) this.#explainKernelKill(nowMs);
    const sampleInMs = this.#checkEach(nowMs);
    if (fillMs >= MAX_PAUSE_MS) this.#ranking = undefined;
    // A task that is being stopped keeps the highest score, in case the kernel cannot wait for it.
    else if (!this.#isOneDying(nowMs)) this.#rank(supply, nowMs);
    if (fillMs < 0) this.#relieve(supply, nowMs);
    else this.#shortSinceMs = undefined;

    const doneMs = performance.now();
    const restMs = Math.min((doneMs - nowMs) / MAX_BUSY_SHARE, MAX_PAUSE_MS);
    this.#restsUntilMs = doneMs + restMs;
    const pauseMs = Math.min(fillMs, Math.max(sampleInMs, restMs), MAX_PAUSE_MS);
    this.#lookAt(doneMs + Math.max(pauseMs, MIN_PAUSE_MS));
  }

  /** Scores new tasks, and holds each to its limit. Returns when the next sample is due. */
  #checkEach(nowMs: number): number {
    const asksAll = nowMs - this.#verdictsAtMs >= MAX_PAUSE_MS - MIN_PAUSE_MS;
    if (asksAll) this.#verdictsAtMs = nowMs;
    let sampleInMs = MAX_PAUSE_MS;
    for (const entry of this.#entries.values()) {
      const { task } = entry;
      const ageMs = nowMs - entry.startedAtMs;
      if (entry.cause) continue;
      // Most tasks take their memory as they start, and a short one would be missed.
      const isSampled = this.#isSampled(task) && (asksAll || ageMs < 4 * MAX_PAUSE_MS);
      if (isSampled) {
        task.sample();
        sampleInMs = Math.min(sampleInMs, ageMs / 4);
      }
      if (entry.scoringLooksLeft > 0 && ageMs >= MIN_PAUSE_MS / 2) scoreNewTask(entry);
      // The kernel may have killed only one process, but the whole task is to end.
      const cause = asksAll || !this.#hasCgroups ? task.outOfMemory() : undefined;
      if (cause) this.#stop(entry, cause);
    }
    return sampleInMs;
  }

  #rank(supply: Supply, nowMs: number): void {
    const last = this.#ranking;
    const isCurrent =
      last !== undefined &&
      nowMs - last.atMs < MAX_RANKING_AGE_MS &&
      Math.abs(supply.freeBytes - last.freeBytes) < NOTABLE_SHARE * supply.totalBytes &&
      (last.largest === undefined || this.#entries.has(last.largest.entry.task));
    if (!isCurrent) this.#ranking = rank([...this.#entries.values()], supply, nowMs);
  }

  /** Stops the largest task that has no limit, if that can help. */
  #relieve(supply: Supply, nowMs: number): void {
    if (this.#isOneDying(nowMs)) return;
    this.#shortSinceMs ??= nowMs;
    if (this.#ranking === undefined) return;
    const { largest, unreservedBytes, allBytes } = this.#ranking;
    // Something else has filled the machine, and small tasks can still run on it.
    if (largest === undefined || unreservedBytes < reserveOf(supply) / 2) return;
    // Executors on one machine do not talk. The larger one's task is, the sooner it acts.
    const elsewhereBytes = Math.max(supply.totalBytes - supply.freeBytes - allBytes, 1);
    const deferenceMs = MAX_DEFERENCE_MS * (1 - largest.bytes / elsewhereBytes);
    if (nowMs - this.#shortSinceMs >= deferenceMs) this.#stop(largest.entry, "shortage");
  }

  /**
   * Without cgroups, the kernel only counts its kills. One is laid to a task that has just died of
   * SIGKILL, or to the task with the highest score if that has lost a process.
   */
  #explainKernelKill(nowMs: number, killed?: Entry | false): void {
    const kills = countKernelKills(this.#own);
    const isNews = kills > this.#kernelKills && !this.#isOneDying(nowMs);
    if (isNews) this.#unexplainedUntilMs = nowMs + MAX_DYING_MS;
    this.#kernelKills = kills;
    if (nowMs >= this.#unexplainedUntilMs) return;
    const highest = this.#ranking?.largest?.entry;
    const victim = killed || (highest?.scored.some((pid) => !statusOf(pid)) && highest);
    if (victim) this.#stop(victim, "shortage");
  }

  #stop(entry: Entry, cause: MemoryCause): void {
    const { task } = entry;
    if (!this.#entries.has(task)) return;
    entry.cause ??= cause;
    this.#ranking = undefined;
    this.#unexplainedUntilMs = 0;
    if (cause === "shortage") this.#dying = { task, untilMs: performance.now() + MAX_DYING_MS };
    task.kill();
  }
}

export function outOfMemory({ resources }: ProcessSpec, cause: MemoryCause): ProcessExit {
  const limit = `its limit of ${describeAmount("mem", resources.mem ?? 0)}`;
  let message = `it passed ${limit}: ask for more with --mem`;
  if (!resources.mem) {
    message = "its machine ran short of memory, and it had reserved none: reserve some with --mem";
  } else if (cause === "shortage") {
    message = `its machine ran out of memory, though it was within ${limit}`;
  }
  return { reason: "out-of-memory", exitCode: KILLED, message };
}

function reserveOf({ totalBytes }: Supply): number {
  return Math.min(totalBytes * RESERVE_SHARE, MAX_RESERVE_BYTES);
}

/**
 * Measures every task, and scores those with no limit so that the kernel would choose as the watch
 * does. The largest has the highest score. Each other's is lower by more than its own size, which
 * still puts its processes ahead of any that has no score.
 */
function rank(entries: readonly Entry[], supply: Supply, atMs: number): Ranking {
  const all = entries.map((entry) => ({ entry, bytes: 0, pids: [], ...entry.task.sample() }));
  const unreserved = all.filter(
    ({ entry: { task, cause } }) => !task.hasLimit && !cause && !task.isBorrower?.(),
  );
  for (const { entry, pids } of all) if (entry.task.isBorrower?.()) setScore(entry, 1, pids);
  const largest = unreserved.sort((a, b) => b.bytes - a.bytes)[0];
  for (const each of unreserved) {
    const behindBytes = each === largest ? 0 : each.bytes + (largest?.bytes ?? 0) / 2;
    const score = Math.round(MAX_SCORE * (1 - behindBytes / supply.totalBytes));
    setScore(each.entry, Math.max(score, 1), each.pids);
  }
  const sum = (tasks: typeof all): number => tasks.reduce((total, { bytes }) => total + bytes, 0);
  const { freeBytes } = supply;
  return { atMs, freeBytes, largest, unreservedBytes: sum(unreserved), allBytes: sum(all) };
}

function scoreNewTask(entry: Entry): void {
  const newlyScored = setScore(entry, entry.score, entry.task.sample()?.pids ?? []);
  if (newlyScored === undefined) return;
  entry.scoringLooksLeft = newlyScored === 0 ? 0 : entry.scoringLooksLeft - 1;
}

/** Returns how many processes did not have that score, or undefined if the task is not yet up. */
function setScore(entry: Entry, score: number, pids: readonly number[]): number | undefined {
  const leader = entry.task.leader();
  // Until it has a program it shares the executor's memory, and a score would be set for both.
  if (pids.length === 0 || (leader && statusOf(leader)?.hasProgram === false)) return undefined;
  const isNotable = Math.abs(score - entry.score) >= NOTABLE_SCORE;
  const known = new Set(isNotable ? [] : entry.scored);
  if (isNotable) entry.score = score;
  entry.scored = pids;
  const others = pids.filter((pid) => !known.has(pid));
  for (const pid of others) {
    orUndefined(() => writeControl(`/proc/${pid}/oom_score_adj`, entry.score));
  }
  return others.length;
}
