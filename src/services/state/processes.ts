/**
 * Which processes run from a folder. Each has an empty file in `run/`, whose name says what it is
 * and when it started, so a dead one's file can be removed by anyone and a reused pid never matches.
 */
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { bootId, statusOf } from "../../host/system/processes.ts";
import { codeOf } from "../../protocol/errors.ts";
import { type LocalProcess, PROCESS_KINDS, ServiceError } from "../settings/options.ts";
import { makeRoom } from "./reserve.ts";

const POLL_MS = 10;
/** Longer than `up` or `down` can hold a lock. */
const LOCK_WAIT_MS = 180_000;
const ENDING = "ending";
/** Longer than a service takes to close. */
const ENDING_MS = 15_000;

export interface RunFile {
  readonly kind: LocalProcess["kind"] | "lock";
  readonly name: string;
  readonly pid: number;
  /** The boot, and the clock tick in it at which the process started. */
  readonly birth: string;
}

let boot: string | undefined;

function birthOf(pid: number): string | undefined {
  boot ??= bootId().slice(0, 8);
  const status = statusOf(pid);
  return status && `${boot}-${status.startTicks}`;
}

export function isAlive(runFile: RunFile): boolean {
  return birthOf(runFile.pid) === runFile.birth;
}

function pathOf(dir: string, { kind, name, pid, birth }: RunFile): string {
  return join(dir, "run", `${kind}@${pid}@${birth}@${encodeURIComponent(name)}`);
}

function runFiles(dir: string): RunFile[] {
  let files: string[];
  try {
    files = readdirSync(join(dir, "run"));
  } catch (error) {
    if (codeOf(error) === "ENOENT") return [];
    throw error;
  }
  return files.flatMap((file) => {
    const [label, pid, birth, name] = file.split("@");
    const kind = label === "lock" ? label : PROCESS_KINDS.find((known) => known === label);
    if (!kind || !birth || !name) return [];
    return [{ kind, name: decodeURIComponent(name), pid: Number(pid), birth }];
  });
}

export type Service = RunFile & LocalProcess;

export function runningServices(dir: string): Service[] {
  const rank = (service: Service): number => PROCESS_KINDS.indexOf(service.kind);
  const order = (service: Service): string => service.name.replace(/\d+/g, (n) => n.padStart(9));
  return runFiles(dir)
    .filter((runFile): runFile is Service => runFile.kind !== "lock" && isAlive(runFile))
    .sort((a, b) => rank(a) - rank(b) || (order(a) < order(b) ? -1 : 1));
}

export function toLocalProcess({ kind, name, pid }: LocalProcess): LocalProcess {
  return { kind, name, pid };
}

export function register<Kind extends RunFile["kind"]>(
  dir: string,
  kind: Kind,
  name: string,
  pid: number,
): RunFile & { kind: Kind } {
  const runFile = { kind, name, pid, birth: birthOf(pid) ?? "gone" };
  mkdirSync(join(dir, "run"), { recursive: true, mode: 0o700 });
  writeFileSync(pathOf(dir, runFile), "");
  return runFile;
}

export function unregister(dir: string, runFile: RunFile): void {
  rmSync(pathOf(dir, runFile), { force: true });
}

export function forgetDead(dir: string): void {
  for (const runFile of runFiles(dir)) if (!isAlive(runFile)) unregister(dir, runFile);
}

/** Announces first and looks second, so of two that race, at least one sees the other. */
function tryLock(dir: string, name: string): (() => void) | undefined {
  const own = register(dir, "lock", name, process.pid);
  const isRival = (runFile: RunFile): boolean =>
    runFile.kind === "lock" && runFile.name === name && runFile.pid !== own.pid && isAlive(runFile);
  if (!runFiles(dir).some(isRival)) return () => unregister(dir, own);
  unregister(dir, own);
  return undefined;
}

/** Locks held in this process, which its one file in `run/` could not tell apart. */
const held = new Set<string>();

/** A lock between processes, which its holder's death releases. */
export async function withLock<Result>(
  dir: string,
  name: "operation" | "files",
  work: () => Result | Promise<Result>,
): Promise<Result> {
  // Every start and stop comes by here, and none may fail for a full disk.
  makeRoom(dir);
  const key = join(dir, name);
  const deadline = performance.now() + LOCK_WAIT_MS;
  for (;;) {
    const release = held.has(key) ? undefined : tryLock(dir, name);
    if (release) {
      held.add(key);
      try {
        return await work();
      } finally {
        held.delete(key);
        release();
      }
    }
    if (performance.now() > deadline) {
      throw new ServiceError("failed", `Another allot command is still busy with ${dir}.`);
    }
    await sleep(POLL_MS * (1 + 4 * Math.random()));
  }
}

/** Makes this process the folder's one service of that kind and name, until it calls the result. */
export function claim(dir: string, kind: Service["kind"], name: string): Promise<() => void> {
  return withLock(dir, "files", () => {
    const rival = runningServices(dir).find(
      (other) => other.kind === kind && other.name === name && other.pid !== process.pid,
    );
    if (rival) {
      const what = kind === "embedded" ? "An embedded cluster" : `The ${kind} "${name}"`;
      throw new ServiceError("failed", `${what} is already running in ${dir} (pid ${rival.pid}).`);
    }
    const own = register(dir, kind, name, process.pid);
    return () => unregister(dir, own);
  });
}

export function signal(service: Service, name: NodeJS.Signals): void {
  try {
    if (isAlive(service)) process.kill(service.pid, name);
  } catch (error) {
    if (codeOf(error) !== "ESRCH") throw error;
  }
}

/** Returns those that still live when the time is up. */
export async function waitForExit(services: Service[], timeoutMs: number): Promise<Service[]> {
  const deadline = performance.now() + timeoutMs;
  let left = services.filter(isAlive);
  while (left.length > 0 && performance.now() < deadline) {
    await sleep(POLL_MS);
    left = left.filter(isAlive);
  }
  return left;
}

/** Marks this process as one that is on its way out, if it is a service, until it calls the result. */
export function markEnding(dir: string): () => void {
  if (!runningServices(dir).some(({ pid }) => pid === process.pid)) return () => {};
  const mark = register(dir, "lock", ENDING, process.pid);
  return () => unregister(dir, mark);
}

/** A service that was just told to end still runs, but must not be counted on. */
export async function waitForEnding(dir: string): Promise<void> {
  const marks = runFiles(dir).filter(({ kind, name }) => kind === "lock" && name === ENDING);
  const ending = runningServices(dir).filter(({ pid }) =>
    marks.some((mark) => mark.pid === pid && isAlive(mark)),
  );
  await waitForExit(ending, ENDING_MS);
}
