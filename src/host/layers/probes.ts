/** The host layer that tries a task's readiness check for as long as the task runs. */

import { closeSync, openSync } from "node:fs";
import { get } from "node:http";
import { connect } from "node:net";
import { resolve as resolvePath } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isMainThread } from "node:worker_threads";
import { codeOf } from "../../protocol/errors.ts";
import type { ProcessSpec, TaskRef } from "../../protocol/process.ts";
import { backOffMs, MAX_TIMER_MS } from "../../protocol/time.ts";
import type { Host } from "../../runtime/ports.ts";
import { layoutOf, nameOfTask, sandboxFor } from "../folder/layout.ts";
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
const EVERY_MS = 2000;
/** One quick failure may be a moment's trouble, so it is tried again this much later. */
const SECOND_TRY_MS = 250;

/** What is known of a task between its tries. */
interface Probed {
  /** How often it was frozen or thawed, so odd while it is frozen. */
  freezes: number;
  /** It answers, or closes, a connection on which nothing is sent. */
  takesConnections: boolean;
}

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
  const known = new Map<string, Probed>();

  async function passes(
    process: ProcessSpec,
    probed: Probed,
    signal: AbortSignal,
  ): Promise<boolean> {
    const { ready } = process;
    if (ready === undefined) return true;
    if ("command" in ready && process.image !== undefined) {
      const command = commandWithin(process, ready.command);
      const place = { user: ownUser(), cwd: "/", env: { PATH: DEFAULT_PATH } };
      return command !== undefined && runs(command, place, signal);
    }
    if ("command" in ready) {
      const user = findUser(process.user);
      const sandbox = sandboxFor(layoutOf(dir), process);
      const own = { PATH: DEFAULT_PATH, HOME: user.home, USER: user.name };
      const env = { ...own, ...process.sharedEnv, ...process.env, ALLOT_SANDBOX: sandbox };
      const cwd = resolvePath(sandbox, process.cwd ?? ".");
      return runs(ready.command, { user, cwd, env }, signal);
    }
    // A service may listen on either.
    for (const address of new Set(["localhost", host])) {
      const check =
        "tcp" in ready
          ? accepts(address, Number(ready.tcp), probed, signal)
          : answers(address, Number(ready.http), ready.path, signal);
      if (await check) return true;
    }
    return false;
  }

  async function tryOnce(process: ProcessSpec, probed: Probed, signal: AbortSignal) {
    const attempt = new AbortController();
    const stop = (): void => attempt.abort();
    const timer = setTimeout(stop, TRY_TIMEOUT_MS);
    signal.addEventListener("abort", stop);
    const hasPassed = await passes(process, probed, attempt.signal).catch(() => false);
    clearTimeout(timer);
    signal.removeEventListener("abort", stop);
    signal.throwIfAborted();
    return hasPassed ? "passed" : attempt.signal.aborted ? "hung" : "failed";
  }

  async function probe(process: ProcessSpec, { signal, deliver }: TaskHandle): Promise<void> {
    const { framework, task, ready } = process;
    const everyMs = Math.min(ready?.everyMs ?? EVERY_MS, MAX_TIMER_MS);
    const probed = { takesConnections: false, freezes: 0 };
    known.set(nameOfTask(process), probed);
    const tryAfter = async (pauseMs: number) => {
      // A try says nothing of a task that allot itself had frozen.
      for (;;) {
        await sleep(pauseMs, undefined, { signal });
        const { freezes } = probed;
        const result = freezes % 2 === 0 && (await tryOnce(process, probed, signal));
        if (result && probed.freezes === freezes) return result;
      }
    };
    const longestMs = Math.min(MAX_PAUSE_MS, everyMs);
    for (
      let tries = 0;
      (await tryAfter(backOffMs(tries, FIRST_PAUSE_MS, longestMs, 1.3))) !== "passed";
    )
      tries++;
    for (;;) {
      deliver({ type: "ready", framework, task });
      for (let result = "passed"; result === "passed"; ) {
        result = await tryAfter(everyMs);
        if (result === "failed") result = await tryAfter(SECOND_TRY_MS);
      }
      deliver({ type: "unready", framework, task });
      while ((await tryAfter(everyMs)) !== "passed");
    }
  }

  return withLayer(inner, {
    concerns: (process) => process.ready !== undefined,
    prepare(process, task) {
      // It rejects only when the task has gone.
      probe(process, task).catch(() => {});
      return process;
    },
    perform(effect) {
      const probed = known.get(nameOfTask(effect));
      if (probed && effect.type === (probed.freezes % 2 === 0 ? "freeze" : "thaw"))
        probed.freezes += 1;
      return false;
    },
    release: (process) => void known.delete(nameOfTask(process)),
  });
}

/**
 * The kernel completes connections for a process that hangs. So once a task has been seen to take
 * one up, by answering or by closing it, it must do so every time.
 */
function accepts(
  host: string,
  port: number,
  probed: Probed,
  signal: AbortSignal,
): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect({ host, port, signal, timeout: 2 * TRY_TIMEOUT_MS }, () => {
      if (!probed.takesConnections) resolve(true);
      socket.end();
    });
    const taken = (): void => {
      probed.takesConnections = true;
      socket.destroy();
      resolve(true);
    };
    socket
      .on("data", taken)
      .on("end", taken)
      .on("timeout", () => socket.destroy());
    socket.on("error", (error) => (codeOf(error) === "ECONNRESET" ? taken() : resolve(false)));
    socket.on("close", () => resolve(false));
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
