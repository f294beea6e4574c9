/** The host layer that tries a task's readiness check until it passes. */
import { type SpawnOptions, spawn } from "node:child_process";
import { get } from "node:http";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { ProcessSpec, TaskRef } from "../protocol/process.ts";
import type { Host } from "../runtime/ports.ts";
import { orUndefined } from "./errors.ts";
import { DEFAULT_PATH } from "./launch/command.ts";
import { createUserFinder } from "./launch/users.ts";
import { type TaskHandle, withLayer } from "./layer.ts";
import { layoutOf, nameOfTask } from "./layout.ts";

const FIRST_PAUSE_MS = 20;
const MAX_PAUSE_MS = 1000;
const TRY_TIMEOUT_MS = 5000;

export interface ProbeOptions {
  /** The agent's folder, and the name by which callers reach its host. */
  readonly dir: string;
  readonly host: string;
  /** What runs a command inside a task's container; undefined while that is not up. */
  commandWithin(task: TaskRef, command: readonly string[]): readonly string[] | undefined;
  readonly anyUser?: boolean | undefined;
}

export function withProbes(inner: Host, { dir, host, commandWithin, anyUser }: ProbeOptions): Host {
  const findUser = createUserFinder(anyUser ?? false);

  async function passes(process: ProcessSpec, signal: AbortSignal): Promise<boolean> {
    const { ready } = process;
    if (ready === undefined) return true;
    if ("command" in ready && process.image !== undefined) {
      const command = commandWithin(process, ready.command);
      return (
        command !== undefined && runs(command, { cwd: "/", env: { PATH: DEFAULT_PATH } }, signal)
      );
    }
    if ("command" in ready) {
      const { home, name, other } = findUser(process.user);
      const sandbox = `${layoutOf(dir).sandboxes}/${nameOfTask(process)}`;
      const own = { PATH: DEFAULT_PATH, HOME: home, USER: name };
      const env = { ...own, ...process.sharedEnv, ...process.env, ALLOT_SANDBOX: sandbox };
      return runs(
        ready.command,
        { cwd: process.cwd ?? sandbox, env, uid: other?.uid, gid: other?.gid },
        signal,
      );
    }
    // A service may listen on either.
    for (const address of new Set(["localhost", host])) {
      const check =
        "tcp" in ready
          ? accepts(address, Number(ready.tcp), signal)
          : answers(address, Number(ready.http), ready.path, signal);
      if (await check) return true;
    }
    return false;
  }

  async function probe(process: ProcessSpec, { signal, deliver }: TaskHandle): Promise<void> {
    for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(1.3 * pauseMs, MAX_PAUSE_MS)) {
      await sleep(pauseMs, undefined, { signal });
      const attempt = new AbortController();
      const stop = (): void => attempt.abort();
      const timer = setTimeout(stop, TRY_TIMEOUT_MS);
      signal.addEventListener("abort", stop);
      const isReady = await passes(process, attempt.signal).catch(() => false);
      clearTimeout(timer);
      signal.removeEventListener("abort", stop);
      if (isReady)
        return deliver({ type: "ready", framework: process.framework, task: process.task });
    }
  }

  return withLayer(inner, {
    concerns: (process) => process.ready !== undefined,
    prepare(process, task) {
      // It rejects only when the task has gone.
      probe(process, task).catch(() => {});
      return process;
    },
  });
}

function accepts(host: string, port: number, signal: AbortSignal): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect({ host, port, signal }, () => {
      socket.destroy();
      resolve(true);
    });
    socket.on("error", () => resolve(false));
  });
}

function answers(host: string, port: number, path: string, signal: AbortSignal): Promise<boolean> {
  return new Promise((resolve) => {
    const request = get(
      { host, port, path: encodeURI(decodeURI(path)), signal, agent: false },
      (response) => {
        response.destroy();
        resolve((response.statusCode ?? 500) < 400);
      },
    );
    request.on("error", () => resolve(false));
  });
}

/** In a session of its own, which is ended with the try. */
function runs(
  [program = "", ...args]: readonly string[],
  options: SpawnOptions,
  signal: AbortSignal,
): Promise<boolean> {
  const child = spawn(program, args, { ...options, stdio: "ignore", detached: true });
  const end = (): void => signalGroup(child.pid, "SIGKILL");
  signal.addEventListener("abort", end);
  return new Promise<boolean>((resolve) => {
    child.on("error", () => resolve(false));
    child.on("exit", (code) => resolve(code === 0));
  }).finally(end);
}

function signalGroup(pid: number | undefined, signal: NodeJS.Signals): void {
  if (pid !== undefined) orUndefined(() => process.kill(-pid, signal));
}
