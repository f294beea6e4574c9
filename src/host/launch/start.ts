/** Starts a task's first process: as its user, inside its enclosure. */

import { statSync } from "node:fs";
import { constants } from "node:os";
import { codeOf } from "../../protocol/errors.ts";
import type { ProcessExit, ProcessSpec } from "../../protocol/process.ts";
import { messageOf } from "../../runtime/log.ts";
import type { Enclosure } from "../isolation/enclosure.ts";
import { CannotStart, orUndefined } from "../system/errors.ts";
import type { Libc } from "../system/libc.ts";
import { mayHang } from "../system/mounts.ts";
import type { Channel } from "../terminal/channel.ts";
import { cannotEnter, explainFailure, needsShell } from "./command.ts";
import type { Ending, Launch, Launcher } from "./launcher.ts";
import { outputFailure } from "./outputs.ts";
import { closeAll, prepareLaunch, type Setting } from "./prepare.ts";
import { actAs } from "./users.ts";

export interface Start extends Setting {
  readonly launcher: Launcher;
  readonly libc: Libc | undefined;
  readonly enclosure: Enclosure;
  readonly channel: Pick<Channel, "connect"> | undefined;
  /** Called if a process starts. */
  started(pid: number): void;
  /** Called once, later, unless `startProcess` throws. */
  exited(exit: ProcessExit): void;
}

export function startProcess(spec: ProcessSpec, start: Start): void {
  const { user, libc, launcher, enclosure, workspace, channel } = start;
  const opened: number[] = [];
  try {
    const launch = actAs(user, libc, () => {
      if (user.other) checkSandbox(workspace.sandbox);
      const plain = prepareLaunch(spec, start, opened);
      return channel ? channel.connect(plain) : plain;
    });
    const ended = (ending: Ending): void => {
      if (ending.type !== "error") start.exited(exitOf(ending));
      else start.exited(actAs(user, libc, () => exitOfFailure(launch, ending)));
    };
    enclosure.admit(spec.resources, (entrance) => {
      const pid = launcher({ ...launch, entrance, credentials: user.other }, ended);
      if (pid !== undefined) start.started(pid);
      return pid;
    });
  } finally {
    closeAll(opened);
  }
}

function exitOfFailure(launch: Launch, failure: Extract<Ending, { type: "error" }>): ProcessExit {
  const { code, at } = failure;
  if (at === "cwd") return cannotEnter(launch.cwd, code).exit;
  const unopened = outputFailure(launch, failure);
  if (unopened) return unopened;
  const isScript = code === "ENOEXEC" && (mayHang(launch.program) || needsShell(launch.program));
  return isScript ? { reason: "exit", exitCode: 126 } : explainFailure(launch, code).exit;
}

function checkSandbox(sandbox: string): void {
  if (orUndefined(() => statSync(sandbox))) return;
  const advice = "every folder above it must let other users through (chmod o+x)";
  throw new CannotStart("no-cwd", `the task's user cannot reach its sandbox ${sandbox}: ${advice}`);
}

export function exitOfError(error: unknown): ProcessExit {
  if (error instanceof CannotStart) return error.exit;
  const message = `cannot start the task: ${messageOf(error)}`;
  return new CannotStart("spawn-failed", message, codeOf(error)).exit;
}

export function exitOf(ending: Exclude<Ending, { type: "error" }>): ProcessExit {
  switch (ending.type) {
    case "exit":
      return { reason: "exit", exitCode: ending.code };
    case "signal": {
      const named = Object.entries(constants.signals).find(([, each]) => each === ending.signal);
      const message = `killed by ${named?.[0] ?? `signal ${ending.signal}`}`;
      return { reason: "signal", exitCode: 128 + ending.signal, message };
    }
    case "unknown":
      return { reason: "unknown", message: "its exit status could not be collected" };
  }
}
