/** Finding a task's program, and saying why it would not start. */
import { closeSync, constants, openSync, readSync, type Stats, statSync } from "node:fs";
import { resolve } from "node:path";
import { codeOf } from "../../protocol/errors.ts";
import { CannotStart, orUndefined } from "../system/errors.ts";
import { mayHang } from "../system/mounts.ts";

export const DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/** As much of a `#!` line as the kernel reads. */
const HEAD_BYTES = 256;

interface Command {
  readonly program: string;
  readonly cwd: string;
}

/** Where a path of the task's is on this machine. They differ only in a container. */
export type Locate = (path: string) => string;

const asItIs: Locate = (path) => path;

function statOf(path: string): Stats | undefined {
  return orUndefined(() => statSync(path, { throwIfNoEntry: false }));
}

function isProgram(stats: Stats | undefined): boolean {
  return stats?.isFile() === true && (stats.mode & 0o111) !== 0;
}

export function findSystemProgram(name: string, searchPath = DEFAULT_PATH): string | undefined {
  const paths = searchPath.split(":").map((folder) => `${folder}/${name}`);
  return paths.find((path) => isProgram(statOf(path)));
}

/** As a shell would, but on the task's own PATH and from its own directory. */
export function findProgram(
  name: string,
  searchPath: string,
  cwd: string,
  locate = asItIs,
): string {
  // Not `resolve`, which would fold `link/..` without following the link.
  const from = (path: string): string => (path.startsWith("/") ? path : `${cwd}/${path}`);
  if (name.includes("/")) return from(name);
  let unusable: string | undefined;
  for (const folder of searchPath.split(":")) {
    const path = `${from(folder)}/${name}`;
    const stats = statOf(locate(path));
    if (isProgram(stats)) return path;
    if (stats?.isFile()) unusable ??= path;
  }
  if (unusable !== undefined) return unusable;
  const hint = /\s/.test(name) ? "; a command line for a shell needs sh -c" : "";
  throw new CannotStart("not-found", `${name}: command not found (PATH is ${searchPath})${hint}`);
}

/** As `findProgram`, but it leaves the search to the new process where a look could hang. */
export function findCommand(
  argv: readonly string[],
  searchPath: string,
  cwd: string,
): { program: string; argv: readonly string[] } {
  const [name = ""] = argv;
  let isUnsafe = false;
  const locate: Locate = (path) => {
    isUnsafe ||= mayHang(path);
    if (isUnsafe) throw new Error(`${path} may hang`);
    return path;
  };
  try {
    return { program: findProgram(name, searchPath, cwd, locate), argv };
  } catch (error) {
    if (!isUnsafe) throw error;
    // Unlike a shell, env leaves the environment as it is. But it takes such a name for a variable.
    if (!/^-$|=/.test(name)) return { program: "/usr/bin/env", argv: ["env", "--", ...argv] };
    return { program: "/bin/sh", argv: ["sh", "-c", 'exec "$0" "$@"', ...argv] };
  }
}

export function checkCwd(cwd: string): void {
  try {
    // The dot needs the same permission as entering does.
    statSync(`${cwd}/.`);
  } catch (error) {
    throw cannotEnter(cwd, codeOf(error));
  }
}

export function cannotEnter(cwd: string, code: string | undefined): CannotStart {
  const problem = code === "ENOENT" ? "does not exist" : "cannot be entered";
  const hint = "choose another with --cwd DIR, or --cwd sandbox";
  return new CannotStart("no-cwd", `the directory ${cwd} ${problem} on the agent: ${hint}`);
}

function headOf(program: string): string {
  const head = Buffer.alloc(HEAD_BYTES);
  const length = orUndefined(() => {
    const fd = openSync(program, constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      return readSync(fd, head);
    } finally {
      closeSync(fd);
    }
  });
  return head.toString("utf8", 0, length ?? 0);
}

/** Throws if it can be seen, without trying, that the program will not start. */
export function checkProgram({ program, cwd }: Command, locate = asItIs): void {
  let stats: Stats;
  try {
    stats = statSync(locate(program));
  } catch (error) {
    if (codeOf(error) !== "EACCES") throw new CannotStart("not-found", `${program}: no such file`);
    throw new CannotStart("not-executable", `${program}: permission denied`);
  }
  if (!isProgram(stats)) {
    const problem = stats.isDirectory() ? "is a directory" : "is not executable (see chmod +x)";
    throw new CannotStart("not-executable", `${program} ${problem}`);
  }
  const interpreter = /^#![ \t]*([^ \t\n]+)/.exec(headOf(locate(program)))?.[1];
  if (interpreter === undefined || isProgram(statOf(locate(resolve(cwd, interpreter))))) return;
  const hint = interpreter.endsWith("\r") ? " (the script has Windows line endings)" : "";
  const message = `${program}: bad interpreter ${JSON.stringify(interpreter)}${hint}`;
  throw new CannotStart("not-executable", message);
}

/** Shells run an executable text file that has no `#!` line with sh, and so do we. */
export function needsShell(program: string): boolean {
  const head = headOf(program);
  return !head.startsWith("#!") && !head.includes("\0");
}

const FAILURES: Readonly<Record<string, [CannotStart["exit"]["reason"], string]>> = {
  ENOENT: ["not-executable", "its loader is missing; it may be built for another system"],
  ENOEXEC: ["not-executable", "not a program for this machine"],
  EACCES: ["not-executable", "permission denied"],
  ETXTBSY: ["not-executable", "it is open for writing"],
  E2BIG: ["spawn-failed", "its arguments and environment are too long"],
  EAGAIN: ["spawn-failed", "the agent's machine has too many processes"],
  ENOMEM: ["spawn-failed", "the agent's machine is out of memory"],
};

/** One errno stands for many causes, so this looks for the real one. */
export function explainFailure(launch: Command, code: string): CannotStart {
  const isUnsafe = mayHang(launch.program);
  if (isUnsafe && code === "ENOENT") {
    return new CannotStart("not-found", `${launch.program}: no such file, or no such interpreter`);
  }
  try {
    if (!mayHang(launch.cwd)) checkCwd(launch.cwd);
    if (!isUnsafe) checkProgram(launch);
  } catch (error) {
    if (error instanceof CannotStart) return error;
    throw error;
  }
  const [reason, problem] = FAILURES[code] ?? ["spawn-failed", code];
  return new CannotStart(reason, `cannot start ${launch.program}: ${problem}`, code);
}
