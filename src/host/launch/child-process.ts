/**
 * The launcher where koffi is missing. It forks the whole executor, so it is much slower, and Node
 * gives it no way to tell death by a real-time signal from exit code 0.
 */
import { spawn } from "node:child_process";
import { constants } from "node:os";
import { codeOf } from "../errors.ts";
import { inheritableDescriptors } from "../processes.ts";
import type { Launch, Launcher } from "./launcher.ts";

let inherited: number[] | undefined;

/** Node cannot close a descriptor for a child, but it can put /dev/null in its place. */
function covering(stdio: Launch["stdio"]): (number | "ignore")[] {
  inherited ??= inheritableDescriptors();
  const all: (number | "ignore")[] = [...stdio];
  for (const fd of inherited) all[fd] = stdio[0];
  return Array.from(all, (fd) => fd ?? "ignore");
}

export const childProcessLauncher: Launcher = ({ program, argv, env, cwd, stdio }, ended) => {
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
};
