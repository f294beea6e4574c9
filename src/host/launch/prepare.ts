/** Turns a task into a process to launch. All of it runs with the task's user's permissions. */

import { closeSync, constants, fstatSync, mkdirSync, openSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { codeOf } from "../../protocol/errors.ts";
import type { ProcessSpec } from "../../protocol/process.ts";
import { messageOf } from "../../runtime/log.ts";
import type { Workspace } from "../executor/workspace.ts";
import { STREAMS } from "../folder/layout.ts";
import { CannotStart } from "../system/errors.ts";
import { checkCwd, DEFAULT_PATH, findProgram } from "./command.ts";
import type { Launch } from "./launcher.ts";
import type { User } from "./users.ts";

const { O_WRONLY, O_CREAT, O_APPEND, O_TRUNC, O_NONBLOCK, O_NOCTTY } = constants;

/** The device /dev/tty, under any name. Anyone may open it, and gets the opener's terminal. */
const OWN_TERMINAL = 5 << 8;

export interface Setting {
  readonly user: User;
  readonly workspace: Workspace;
  readonly stdin: number;
  /** The ids of the agent's GPUs, if they are not 0, 1, 2 and so on. */
  readonly gpuIds: readonly string[] | undefined;
}

/** Descriptors that it opens are added to `opened`, for the caller to close. */
export function prepareLaunch(spec: ProcessSpec, setting: Setting, opened: number[]): Launch {
  const { workspace } = setting;
  const env = environmentOf(spec, setting);
  refuseNul(spec);
  const cwd = spec.cwd === undefined ? workspace.sandbox : resolve(workspace.sandbox, spec.cwd);
  const argv = spec.script ? [workspace.writeScript(spec.script), ...spec.command] : spec.command;
  if (!argv[0]) throw new CannotStart("not-found", "the command is empty");
  // Before making folders for output, which would make a missing directory too.
  if (spec.stdout !== undefined || spec.stderr !== undefined) checkCwd(cwd);
  const [stdout, stderr] = openOutputs(spec, cwd, workspace, opened);
  let program: string;
  try {
    program = findProgram(argv[0], env.get("PATH") ?? DEFAULT_PATH, cwd);
  } catch (error) {
    checkCwd(cwd);
    throw error;
  }
  return { program, argv, env, cwd, stdio: [setting.stdin, stdout, stderr] };
}

export function openOutputs(
  spec: ProcessSpec,
  cwd: string,
  workspace: Workspace,
  opened: number[],
): [stdout: number, stderr: number] {
  return STREAMS.map((stream) => {
    const path = spec[stream];
    if (path === undefined) return workspace.logOf(stream);
    return openOutput(resolve(cwd, path), spec.append, opened);
  }) as [number, number];
}

export function refuseNul({ command, cwd }: ProcessSpec): void {
  if (command.some(hasNul) || hasNul(cwd ?? "")) {
    throw new CannotStart("spawn-failed", "an argument or directory holds a NUL character");
  }
}

function hasNul(text: string): boolean {
  return text.includes("\0");
}

export function environmentOf(
  spec: ProcessSpec,
  { user, workspace, gpuIds }: Setting,
): Launch["env"] {
  const env = new Map<string, string>();
  env.set("PATH", DEFAULT_PATH).set("HOME", user.home).set("USER", user.name);
  for (const given of [spec.sharedEnv, spec.env]) {
    for (const [name, value] of Object.entries(given)) {
      if (name === "" || name.includes("=") || hasNul(name) || hasNul(value)) {
        const problem = "has an empty name, a = in its name, or a NUL character";
        throw new CannotStart("spawn-failed", `the variable ${JSON.stringify(name)} ${problem}`);
      }
      env.set(name, value);
    }
  }
  const gpus = spec.gpus.map((position) => gpuIds?.[position] ?? position);
  return env.set("ALLOT_SANDBOX", workspace.sandbox).set("CUDA_VISIBLE_DEVICES", gpus.join(","));
}

/** Always in append mode, so that two streams can share a file under any two names. */
function openOutput(path: string, append: boolean, opened: number[]): number {
  try {
    if (/^\/(proc|dev\/(fd|stdin|stdout|stderr))(\/|$)/.test(path)) {
      throw new Error(
        "paths under /proc, /dev/fd and /dev/std* are the executor's own; name no file, and the output is kept for you",
      );
    }
    mkdirSync(dirname(path), { recursive: true });
    // Without O_NONBLOCK, a named pipe with no reader would stop the executor.
    const flags = O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_NOCTTY | (append ? 0 : O_TRUNC);
    const fd = openSync(path, flags, 0o666);
    opened.push(fd);
    const stats = fstatSync(fd);
    if (stats.isFIFO()) throw new Error("it is a pipe");
    if (stats.isCharacterDevice() && stats.rdev === OWN_TERMINAL) {
      throw new Error("it is the executor's own terminal");
    }
    return fd;
  } catch (error) {
    const message = `cannot write output to ${path}: ${messageOf(error)}`;
    throw new CannotStart("no-output", message, codeOf(error));
  }
}

export function closeAll(fds: readonly number[]): void {
  for (const fd of fds) closeSync(fd);
}
