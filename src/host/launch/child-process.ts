/**
 * The launcher where the fast one cannot run. It forks the whole executor, so it is much slower.
 *
 * Node reports death by a real-time signal as exit code 0. So its child is a shell, which starts the
 * program in a session of its own and passes on how that ended.
 */
import { spawn } from "node:child_process";
import { closeSync } from "node:fs";
import type { Socket } from "node:net";
import { constants } from "node:os";
import { codeOf } from "../../protocol/errors.ts";
import { CannotStart } from "../system/errors.ts";
import { inheritableDescriptors, readText, statusOf } from "../system/processes.ts";
import { checkCwd, checkProgram, findSystemProgram } from "./command.ts";
import { type Ending, type Launch, type Launcher, waitForChild } from "./launcher.ts";
import { limitsInShell } from "./limits.ts";
import { openHere } from "./outputs.ts";
import { actAs } from "./users.ts";

/** Where the shell's own messages go. It writes one if a signal ends the program. */
const MESSAGES = 3;
const SIGNALLED = 128;
const MENTIONED_BY_NO_SHELL = [constants.signals.SIGINT, constants.signals.SIGPIPE];

/** The dynamic loader removes these while real and effective ids differ. */
const LOADER_VARIABLE =
  /^(LD_.*|MALLOC_.*|GCONV_PATH|GETCONF_DIR|GLIBC_TUNABLES|HOSTALIASES|LOCALDOMAIN|LOCPATH|NIS_PATH|NLSPATH|RESOLV_HOST_CONF|RES_OPTIONS|TMPDIR|TZDIR)$/;
/** A shell changes these, and drops those whose names it does not allow. */
const SHELL_VARIABLE =
  /^(_|PWD|OLDPWD|SHLVL|IFS|OPTIND|OPTERR|PPID|E?UID|LINENO|RANDOM|PS\d|SHELLOPTS|BASH.*)$|^\d|\W/;
const ADDED_BY_SHELL = ["_", "PWD", "OLDPWD", "SHLVL"];

let inherited: number[] | undefined;

/** Node cannot close a descriptor for a child, but it can put /dev/null in its place. */
function covering(stdio: Launch["stdio"]): (number | "ignore" | "pipe")[] {
  inherited ??= inheritableDescriptors();
  const all: (number | "pipe")[] = [...stdio];
  for (const fd of inherited) all[fd] = stdio[0];
  all[MESSAGES] = "pipe";
  return Array.from(all, (fd) => fd ?? "ignore");
}

export const childProcessLauncher: Launcher = (launch, ended) => {
  const opened: number[] = [];
  try {
    const opener = { other: launch.files?.opener ?? launch.credentials };
    const outputs =
      launch.files && actAs(opener, undefined, () => openHere(launch, launch.cwd, opened));
    const start = (): number | undefined =>
      actAs({ other: launch.credentials }, undefined, () =>
        fork(behindShell({ ...launch, ...outputs }), ended),
      );
    return launch.entrance ? launch.entrance.within(start) : start();
  } finally {
    for (const fd of opened) closeSync(fd);
  }
};

function fork(launch: Launch, ended: (ending: Ending) => void): number | undefined {
  const { program, argv, env, cwd, stdio } = launch;
  const failed = (error: unknown): void => ended({ type: "error", code: codeOf(error) ?? "EIO" });
  try {
    const shell = spawn(program, argv.slice(1), {
      // Node would otherwise pass on its own value of this one.
      env: { NODE_V8_COVERAGE: undefined, ...Object.fromEntries(env) },
      cwd,
      stdio: covering(stdio),
      detached: true,
    });
    shell.unref();
    shell.once("error", failed);
    if (shell.pid === undefined) return undefined;
    const messages = (shell.stdio[MESSAGES] as Socket).resume().unref();
    shell.once("exit", (code, signal) => {
      if (signal !== null) ended({ type: "signal", signal: constants.signals[signal] });
      else if (code === null) ended({ type: "unknown" });
      else if (code <= SIGNALLED || messages.closed) ended(endingOf(code, messages));
      else messages.once("close", () => ended(endingOf(code, messages)));
    });
    return programOf(shell.pid);
  } catch (error) {
    queueMicrotask(() => failed(error));
    return undefined;
  }
}

function endingOf(code: number, messages: Socket): Ending {
  const signal = code - SIGNALLED;
  const isSignal = signal > 0 && (messages.bytesRead > 0 || MENTIONED_BY_NO_SHELL.includes(signal));
  return isSignal ? { type: "signal", signal } : { type: "exit", code };
}

/** The program's pid, once it leads its session. The shell's, if the program has already ended. */
function programOf(shell: number): number {
  let pid = shell;
  waitForChild(() => {
    const children = readText(`/proc/${shell}/task/${shell}/children`);
    if (children) pid = Number.parseInt(children, 10);
    const isLeader = pid !== shell && statusOf(pid)?.session === pid;
    return isLeader || children === undefined || statusOf(shell) === undefined;
  });
  return pid;
}

/**
 * To be spawned within `actAs`. Node cannot set the real uid and keep the groups, so setpriv does.
 * Variables that would steer setpriv or the shell travel past them under other names.
 */
function behindShell(launch: Launch): Launch {
  // Behind the shell, a failure to start would look like the program's own exit.
  checkCwd(launch.cwd);
  checkProgram(launch);
  const env = new Map(launch.env);
  const aliases: string[] = [];
  for (const [name, value] of launch.env) {
    if (!LOADER_VARIABLE.test(name) && !SHELL_VARIABLE.test(name)) continue;
    const alias = `ALLOT_CARRIED_${aliases.length}`;
    env.set(alias, `${name}=${value}`).delete(name);
    aliases.push(alias);
  }
  const restoring = [
    needed("env"),
    ...[...ADDED_BY_SHELL, ...aliases].map((name) => `-u ${name}`),
    ...["--", ...aliases.map((alias) => `"$${alias}"`)],
  ];
  const limits = limitsInShell(launch.umask, launch.limits);
  const script = `trap : HUP TERM; exec 4>&2 2>&${MESSAGES} ${MESSAGES}>&-
    (exec 2>&4 4>&-; ${limits}exec ${restoring.join(" ")} ${needed("setsid")} -- "$@"); exit`;
  const argv = ["/bin/sh", "-c", script, "sh", ...launch.argv];
  if (launch.credentials)
    argv.unshift(needed("setpriv"), `--reuid=${launch.credentials.uid}`, "--");
  return { ...launch, program: argv[0] as string, argv, env };
}

function needed(name: string): string {
  const path = findSystemProgram(name);
  if (path) return path;
  throw new CannotStart("spawn-failed", `the agent lacks ${name}: see allot doctor on its machine`);
}
