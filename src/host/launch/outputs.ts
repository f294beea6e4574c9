/** The files that a task names for its output. The new process opens them, as that may hang. */
import { constants, fstatSync, mkdirSync, openSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { getSystemErrorMap } from "node:util";
import { codeOf } from "../../protocol/errors.ts";
import type { ProcessExit, ProcessSpec } from "../../protocol/process.ts";
import { messageOf } from "../../runtime/log.ts";
import type { Workspace } from "../executor/workspace.ts";
import { STREAMS } from "../folder/layout.ts";
import { CannotStart } from "../system/errors.ts";
import { checkCwd } from "./command.ts";
import type { Ending, Launch, OutputFiles } from "./launcher.ts";

const { O_WRONLY, O_CREAT, O_APPEND, O_TRUNC, O_NONBLOCK, O_NOCTTY } = constants;

/** The device /dev/tty, under any name. Anyone may open it, and gets the opener's terminal. */
const OWN_TERMINAL = 5 << 8;
export const OUTPUT_MODE = 0o666;

type Outputs = Pick<Launch, "stdio" | "files" | "umask">;

/** Descriptors that it opens are added to `opened`, for the caller to close. */
export function outputsOf(
  spec: ProcessSpec,
  cwd: string,
  { workspace, stdin }: { workspace: Pick<Workspace, "logOf">; stdin: number },
  opened: number[],
): Outputs {
  const [stdout, stderr] = STREAMS.map((stream) =>
    spec[stream] === undefined ? workspace.logOf(stream) : stdin,
  ) as [number, number];
  const stdio = [stdin, stdout, stderr] as const;
  if (spec.stdout === undefined && spec.stderr === undefined) return { stdio };
  const pathOf = (name?: string) => (name === undefined ? name : checked(resolve(cwd, name)));
  const files = { stdout: pathOf(spec.stdout), stderr: pathOf(spec.stderr), append: spec.append };
  // It is the executor that copies a terminal's screen to the file.
  return spec.stdin?.terminal
    ? openHere({ stdio, files, umask: spec.umask }, cwd, opened)
    : { stdio, files };
}

function checked(path: string): string {
  if (path.includes("\0")) throw cannotWrite(path, "its name holds a NUL character");
  if (!/^\/(proc|dev\/(fd|stdin|stdout|stderr))(\/|$)/.test(path)) return path;
  throw cannotWrite(
    path,
    "paths under /proc, /dev/fd and /dev/std* are the executor's own; name no file, and the output is kept for you",
  );
}

/**
 * Always in append mode, so that two streams can share a file under any two names. Without
 * O_NONBLOCK, a named pipe with no reader would be waited for.
 */
export function openFlags({ append }: OutputFiles): number {
  return O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_NOCTTY | (append ? 0 : O_TRUNC);
}

/** Where the new process cannot do it. Call it as the task's user. */
export function openHere(
  { stdio, files, umask = 0 }: Outputs,
  cwd: string,
  opened: number[],
): Outputs {
  if (files === undefined) return { stdio };
  // Before making folders for output, which would make a missing directory too.
  if (files.opener === undefined) checkCwd(cwd);
  const open = (path: string | undefined, otherwise: number): number =>
    path === undefined ? otherwise : openOutput(path, openFlags(files), umask, opened);
  const [stdin, stdout, stderr] = stdio;
  return {
    stdio: [stdin, open(files.stdout, stdout), open(files.stderr, stderr)],
    files: undefined,
  };
}

function openOutput(path: string, flags: number, umask: number, opened: number[]): number {
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o777 & ~umask });
    const fd = openSync(path, flags, OUTPUT_MODE & ~umask);
    opened.push(fd);
    const stats = fstatSync(fd);
    if (stats.isFIFO()) throw new Error("it is a pipe");
    if (stats.isCharacterDevice() && stats.rdev === OWN_TERMINAL) {
      throw new Error("it is the executor's own terminal");
    }
    return fd;
  } catch (error) {
    const code = codeOf(error);
    throw code === undefined ? cannotWrite(path, messageOf(error)) : cannotOpen(path, code);
  }
}

/** Undefined unless the new process could not open one of its files. */
export function outputFailure({ files }: Outputs, ending: Ending): ProcessExit | undefined {
  if (ending.type !== "error" || ending.at === undefined || ending.at === "cwd") return undefined;
  return cannotOpen(files?.[ending.at] ?? "", ending.code).exit;
}

/** `code` is an errno name. */
function cannotOpen(path: string, code: string): CannotStart {
  const words =
    code === "ENXIO"
      ? "it is the executor's own terminal, a socket, or a pipe that nothing reads"
      : [...getSystemErrorMap().values()].find(([name]) => name === code)?.[1];
  return cannotWrite(path, words ? `${words} (${code})` : code, code);
}

function cannotWrite(path: string, problem: string, code?: string): CannotStart {
  return new CannotStart("no-output", `cannot write output to ${path}: ${problem}`, code);
}
