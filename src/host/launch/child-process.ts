/**
 * The launcher where the fast one cannot run. It forks the whole executor, so it is much slower, and Node
 * gives it no way to tell death by a real-time signal from exit code 0.
 */
import { spawn } from "node:child_process";
import { constants } from "node:os";
import { codeOf } from "../../protocol/errors.ts";
import { CannotStart } from "../system/errors.ts";
import { inheritableDescriptors } from "../system/processes.ts";
import { checkCwd, checkProgram, findSystemProgram } from "./command.ts";
import type { Ending, Launch, Launcher } from "./launcher.ts";
import { actAs, type Credentials } from "./users.ts";

let inherited: number[] | undefined;

/** Node cannot close a descriptor for a child, but it can put /dev/null in its place. */
function covering(stdio: Launch["stdio"]): (number | "ignore")[] {
  inherited ??= inheritableDescriptors();
  const all: (number | "ignore")[] = [...stdio];
  for (const fd of inherited) all[fd] = stdio[0];
  return Array.from(all, (fd) => fd ?? "ignore");
}

export const childProcessLauncher: Launcher = (launch, ended) => {
  const { credentials, entrance } = launch;
  const start = (): number | undefined =>
    credentials
      ? actAs({ other: credentials }, undefined, () =>
          fork(droppingRoot(launch, credentials), ended),
        )
      : fork(launch, ended);
  return entrance ? entrance.within(start) : start();
};

function fork(launch: Launch, ended: (ending: Ending) => void): number | undefined {
  const { program, argv, env, cwd, stdio } = launch;
  const failed = (error: unknown): void => ended({ type: "error", code: codeOf(error) ?? "EIO" });
  try {
    const child = spawn(program, argv.slice(1), {
      argv0: argv[0],
      // Node would otherwise pass on its own value of this one.
      env: { NODE_V8_COVERAGE: undefined, ...Object.fromEntries(env) },
      cwd,
      stdio: covering(stdio),
      detached: true,
    });
    child.unref();
    child.once("error", failed);
    child.once("exit", (code, signal) => {
      if (signal !== null) ended({ type: "signal", signal: constants.signals[signal] });
      else ended(code === null ? { type: "unknown" } : { type: "exit", code });
    });
    return child.pid;
  } catch (error) {
    queueMicrotask(() => failed(error));
    return undefined;
  }
}

/** What the dynamic loader removes from the environment while real and effective ids differ. */
const UNSAFE_VARIABLE =
  /^(LD_.*|MALLOC_.*|GCONV_PATH|GETCONF_DIR|GLIBC_TUNABLES|HOSTALIASES|LOCALDOMAIN|LOCPATH|NIS_PATH|NLSPATH|RESOLV_HOST_CONF|RES_OPTIONS|TMPDIR|TZDIR)$/;

/**
 * To be spawned within `actAs`. Node cannot set the real uid and keep the groups, so setpriv does.
 * Variables that could steer setpriv are set only after it.
 */
function droppingRoot(launch: Launch, { uid }: Credentials): Launch {
  // Behind setpriv, a failure to start would look like the program's own exit.
  checkCwd(launch.cwd);
  checkProgram(launch);
  const [setpriv, envProgram] = [findSystemProgram("setpriv"), findSystemProgram("env")];
  if (!setpriv || !envProgram) {
    const message = "running a task as another user needs setpriv (from util-linux) on the agent";
    throw new CannotStart("spawn-failed", message);
  }
  const env = new Map(launch.env);
  const late: string[] = [];
  for (const [name, value] of launch.env) {
    if (!UNSAFE_VARIABLE.test(name)) continue;
    env.delete(name);
    late.push(`${name}=${value}`);
  }
  const argv = [setpriv, `--reuid=${uid}`, "--"];
  if (late.length > 0) argv.push(envProgram, ...late);
  // env would take such a name for one more variable, or for an option.
  if (late.length > 0 && /^-|=/.test(launch.argv[0] ?? "")) argv.push(setpriv, "--");
  return { ...launch, program: setpriv, argv: [...argv, ...launch.argv], env };
}
