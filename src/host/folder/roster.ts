/**
 * What an executor leaves for whoever must clean up after it: a record of who it is, and a roster
 * of the attempts that it started. Neither is synced, so they are trusted only within one boot.
 */

import {
  closeSync,
  createReadStream,
  existsSync,
  ftruncateSync,
  linkSync,
  openSync,
  readdirSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { unlessItThrows } from "../../protocol/errors.ts";
import type { TaskRef } from "../../protocol/process.ts";
import type { Stored } from "../../protocol/stored-format.ts";
import { NewerFormat, StorageUnreadable } from "../../protocol/stored-format.ts";
import { replaceFileSync } from "../../runtime/files.ts";
import { parseStored, readIfPresent, storedText } from "../../runtime/stored.ts";
import { orUndefined } from "../system/errors.ts";
import { bootId, type ProcessId, statusOf } from "../system/processes.ts";
import { executorFormat } from "./formats.ts";
import { type Layout, nameOfTask, PRIVATE_FILE } from "./layout.ts";

/** The roster holds all live attempts, and between this many and twice this many of the latest. */
const REMEMBERED_ATTEMPTS = 100_000;

export type ExecutorRecord = Stored<typeof executorFormat>;

/** One JSON array a line. `session` is noted only where there are no cgroups. */
type Line =
  | [kind: "start" | "end", framework: string, task: string]
  | [kind: "session", framework: string, task: string, pid: number, startTicks: number];

export interface StartedAttempt extends TaskRef {
  live: boolean;
  leader?: ProcessId;
}

function pathsOf(layout: Layout, generation: number) {
  const stem = join(layout.executors, String(generation));
  return {
    record: `${stem}.json`,
    starting: `${stem}.starting.json`,
    current: `${stem}.tasks`,
    previous: `${stem}.earlier-tasks`,
  };
}

function writeRecord(path: string, record: Omit<ExecutorRecord, "boot">): void {
  replaceFileSync(path, storedText(executorFormat, { boot: bootId(), ...record }), {
    sync: "nothing",
  });
}

/** The agent's own note, which stands in until the executor has written its record. */
export function noteStarting(layout: Layout, generation: number, executor: ProcessId): void {
  const { pid, startTicks } = executor;
  writeRecord(pathsOf(layout, generation).starting, {
    pid,
    startTicks,
    cgroups: [],
    closed: false,
  });
}

/** Undefined if there is none from this boot. */
export function readRecord(layout: Layout, generation: number): ExecutorRecord | undefined {
  const paths = pathsOf(layout, generation);
  const path = existsSync(paths.record) ? paths.record : paths.starting;
  try {
    const record = parseStored(executorFormat, readIfPresent(path) ?? "", path);
    return record.boot === bootId() ? record : undefined;
  } catch (error) {
    // A power cut can leave it empty.
    if (error instanceof StorageUnreadable && !(error instanceof NewerFormat)) return undefined;
    throw error;
  }
}

export function listGenerations(layout: Layout): number[] {
  const names = orUndefined(() => readdirSync(layout.executors)) ?? [];
  return [...new Set(names.map((name) => Number.parseInt(name, 10)).filter(Number.isInteger))];
}

export function forgetGeneration(layout: Layout, generation: number): void {
  for (const name of readdirSync(layout.executors)) {
    if (name.startsWith(`${generation}.`)) rmSync(join(layout.executors, name), { force: true });
  }
}

/** Every attempt that may have started, or null if the roster is missing or damaged. */
export function readRoster(layout: Layout, generation: number): StartedAttempt[] | null {
  const paths = pathsOf(layout, generation);
  const current = readIfPresent(paths.current);
  if (current === undefined) return null;
  const attempts = new Map<string, StartedAttempt>();
  for (const line of [...linesOf(readIfPresent(paths.previous) ?? ""), ...linesOf(current)]) {
    const attempt = parseLine(line);
    if (attempt === undefined) return null;
    attempts.set(nameOfTask(attempt), attempt);
  }
  return [...attempts.values()];
}

/** A torn last line is of an attempt that was not spawned. */
function linesOf(text: string): string[] {
  return text.split("\n").slice(0, -1);
}

/** The names of all attempts that may be live. It reads in parts, to leave the event loop free. */
export async function readLiveAttempts(layout: Layout): Promise<Set<string>> {
  const live = new Set<string>();
  for (const generation of listGenerations(layout)) {
    const path = pathsOf(layout, generation).current;
    if (!existsSync(path)) continue;
    let rest = "";
    for await (const text of createReadStream(path, "utf8")) {
      const lines = (rest + text).split("\n");
      rest = lines.pop() ?? "";
      for (const attempt of lines.flatMap((line) => parseLine(line) ?? [])) {
        if (attempt.live) live.add(nameOfTask(attempt));
        else live.delete(nameOfTask(attempt));
      }
    }
  }
  return live;
}

function parseLine(text: string): StartedAttempt | undefined {
  const line: Line | undefined = unlessItThrows(() => JSON.parse(text));
  if (typeof line?.[1] !== "string" || typeof line[2] !== "string") return undefined;
  const attempt: StartedAttempt = { framework: line[1], task: line[2], live: line[0] !== "end" };
  if (line[0] === "session") attempt.leader = { pid: line[3], startTicks: line[4] };
  return attempt;
}

export class Roster {
  readonly #paths: ReturnType<typeof pathsOf>;
  readonly #record: Omit<ExecutorRecord, "boot" | "closed">;
  readonly #remembered: number;
  /** The lines of each live attempt, to carry over into the next file. */
  readonly #live = new Map<TaskRef, string>();
  #fd: number;
  #bytes = 0;
  #starts = 0;
  /** Ends travel with the next start, as nothing is lost if they come late. */
  #unwritten = "";

  constructor(
    layout: Layout,
    generation: number,
    cgroups: readonly string[],
    remembered = REMEMBERED_ATTEMPTS,
  ) {
    this.#paths = pathsOf(layout, generation);
    this.#remembered = remembered;
    this.#record = {
      pid: process.pid,
      startTicks: statusOf(process.pid)?.startTicks ?? 0,
      cgroups: [...cgroups],
    };
    replaceFileSync(this.#paths.current, "", { sync: "nothing" });
    this.#fd = openSync(this.#paths.current, "a", PRIVATE_FILE);
    this.#writeRecord(false);
  }

  /** If this throws, the attempt must not be spawned. */
  starting(ref: TaskRef): void {
    if (this.#starts >= this.#remembered) this.#rotate();
    const line = lineOf(["start", ref.framework, ref.task]);
    this.#append(line);
    this.#live.set(ref, line);
    this.#starts++;
  }

  leads(ref: TaskRef, { pid, startTicks }: ProcessId): void {
    const line = lineOf(["session", ref.framework, ref.task, pid, startTicks]);
    this.#live.set(ref, line);
    this.#unwritten += line;
    this.flush();
  }

  /** Takes the same object as `starting` did. */
  ended(ref: TaskRef): void {
    if (this.#live.delete(ref)) this.#unwritten += lineOf(["end", ref.framework, ref.task]);
  }

  flush(): void {
    if (this.#unwritten !== "") orUndefined(() => this.#append(""));
  }

  close(): void {
    this.flush();
    closeSync(this.#fd);
    orUndefined(() => this.#writeRecord(true));
  }

  #writeRecord(closed: boolean): void {
    writeRecord(this.#paths.record, { ...this.#record, closed });
  }

  #append(line: string): void {
    const text = this.#unwritten + line;
    try {
      writeFileSync(this.#fd, text);
    } catch (error) {
      // A full disk may have taken half a line.
      ftruncateSync(this.#fd, this.#bytes);
      throw error;
    }
    this.#bytes += Buffer.byteLength(text);
    this.#unwritten = "";
  }

  /** At every step, the current file alone names all live attempts. */
  #rotate(): void {
    const { current, previous } = this.#paths;
    this.#append("");
    rmSync(`${previous}.new`, { force: true });
    linkSync(current, `${previous}.new`);
    renameSync(`${previous}.new`, previous);
    const carried = [...this.#live.values()].join("");
    replaceFileSync(current, carried, { sync: "nothing" });
    const fd = openSync(current, "a");
    closeSync(this.#fd);
    this.#fd = fd;
    this.#bytes = Buffer.byteLength(carried);
    this.#starts = 0;
  }
}

function lineOf(line: Line): string {
  return `${JSON.stringify(line)}\n`;
}
