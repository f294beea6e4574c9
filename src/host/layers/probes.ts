/** The host layer that tries a task's readiness check until it passes. */
import { closeSync, openSync } from "node:fs";
import { get } from "node:http";
import { connect } from "node:net";
import { resolve as resolvePath } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isMainThread } from "node:worker_threads";
import type { ProcessSpec, TaskRef } from "../../protocol/process.ts";
import { backOffMs } from "../../protocol/time.ts";
import type { Host } from "../../runtime/ports.ts";
import { layoutOf, nameOfTask } from "../folder/layout.ts";
import { childProcessLauncher } from "../launch/child-process.ts";
import { cloneLauncher } from "../launch/clone.ts";
import { DEFAULT_PATH, findCommand } from "../launch/command.ts";
import { actAs, createUserFinder, ownUser, type User } from "../launch/users.ts";
import { orUndefined } from "../system/errors.ts";
import { loadLibc } from "../system/libc.ts";
import { type TaskHandle, withLayer } from "./layer.ts";

const FIRST_PAUSE_MS = 20;
const MAX_PAUSE_MS = 1000;
const TRY_TIMEOUT_MS = 5000;

interface ProbeOptions {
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
      const place = { user: ownUser(), cwd: "/", env: { PATH: DEFAULT_PATH } };
      return command !== undefined && runs(command, place, signal);
    }
    if ("command" in ready) {
      const user = findUser(process.user);
      const sandbox = `${layoutOf(dir).sandboxes}/${nameOfTask(process)}`;
      const own = { PATH: DEFAULT_PATH, HOME: user.home, USER: user.name };
      const env = { ...own, ...process.sharedEnv, ...process.env, ALLOT_SANDBOX: sandbox };
      const cwd = resolvePath(sandbox, process.cwd ?? ".");
      return runs(ready.command, { user, cwd, env }, signal);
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
    for (let tries = 0; ; tries++) {
      await sleep(backOffMs(tries, FIRST_PAUSE_MS, MAX_PAUSE_MS, 1.3), undefined, { signal });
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

interface Place {
  readonly user: User;
  readonly cwd: string;
  readonly env: { readonly PATH: string };
}

/**
 * In a session of its own, which is ended with the try. It is launched as a task is: Node's own
 * `spawn` would enter the directory while still root, and drop the user's groups.
 */
async function runs(
  argv: readonly string[],
  { user, cwd, env }: Place,
  signal: AbortSignal,
): Promise<boolean> {
  const libc = loadLibc();
  const launcher = (isMainThread && libc && cloneLauncher(libc)) || childProcessLauncher;
  const variables = new Map(Object.entries(env));
  if ([...argv, ...variables].join().includes("\0")) return false;
  const command = actAs(user, libc, () => findCommand(argv, env.PATH, cwd));
  const nothing = openSync("/dev/null", "r+");
  const stdio = [nothing, nothing, nothing] as const;
  const launch = { ...command, env: variables, cwd, stdio, credentials: user.other };
  let pid: number | undefined;
  const end = (): void => {
    launcher.settle?.();
    orUndefined(() => pid !== undefined && process.kill(-pid, "SIGKILL"));
  };
  signal.addEventListener("abort", end);
  const ended = new Promise<boolean>((resolve) => {
    pid = launcher(launch, (ending) => resolve(ending.type === "exit" && ending.code === 0));
  });
  closeSync(nothing);
  return ended.finally(end);
}
