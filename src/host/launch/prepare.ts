/** Turns a task into a process to launch. All of it runs with the task's user's permissions. */

import { closeSync } from "node:fs";
import { resolve } from "node:path";
import type { ProcessSpec } from "../../protocol/process.ts";
import type { Workspace } from "../executor/workspace.ts";
import type { GpuAccess } from "../gpus/access.ts";
import { CannotStart } from "../system/errors.ts";
import { mayHang } from "../system/mounts.ts";
import { checkCwd, DEFAULT_PATH, findCommand } from "./command.ts";
import type { Launch } from "./launcher.ts";
import { withinHardLimits } from "./limits.ts";
import { outputsOf } from "./outputs.ts";
import type { User } from "./users.ts";

export interface Setting {
  readonly user: User;
  readonly workspace: Pick<Workspace, "sandbox" | "tmpDir" | "logOf" | "writeScript">;
  readonly stdin: number;
  readonly gpus: GpuAccess;
}

/** Descriptors that it opens are added to `opened`, for the caller to close. */
export function prepareLaunch(spec: ProcessSpec, setting: Setting, opened: number[]): Launch {
  const { workspace } = setting;
  const env = environmentOf(spec, setting);
  refuseNul(spec);
  const cwd = spec.cwd === undefined ? workspace.sandbox : resolve(workspace.sandbox, spec.cwd);
  const argv = spec.script ? [workspace.writeScript(spec.script), ...spec.command] : spec.command;
  if (!argv[0]) throw new CannotStart("not-found", "the command is empty");
  const outputs = outputsOf(spec, cwd, setting, opened);
  try {
    const command = findCommand(argv, env.get("PATH") ?? DEFAULT_PATH, cwd);
    const [umask, limits] = [spec.umask, withinHardLimits(spec.limits)];
    return { ...command, env, cwd, ...outputs, umask, limits };
  } catch (error) {
    if (!mayHang(cwd)) checkCwd(cwd);
    throw error;
  }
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
  { user, workspace, gpus }: Setting,
): Launch["env"] {
  const env = new Map<string, string>();
  env.set("PATH", DEFAULT_PATH).set("HOME", user.home).set("USER", user.name);
  if (workspace.tmpDir !== undefined) env.set("TMPDIR", workspace.tmpDir);
  for (const given of [spec.sharedEnv, spec.env]) {
    for (const [name, value] of Object.entries(given)) {
      if (name === "" || name.includes("=") || hasNul(name) || hasNul(value)) {
        const problem = "has an empty name, a = in its name, or a NUL character";
        throw new CannotStart("spawn-failed", `the variable ${JSON.stringify(name)} ${problem}`);
      }
      env.set(name, value);
    }
  }
  // Numbers mean what they do to nvidia-smi only in this order. CUDA's own puts the fastest first.
  if (gpus.given.some(({ uuid }) => !uuid)) env.set("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
  const ids = spec.gpus.map((position) => gpus.ids.get(position));
  return env.set("ALLOT_SANDBOX", workspace.sandbox).set("CUDA_VISIBLE_DEVICES", ids.join(","));
}

export function closeAll(fds: readonly number[]): void {
  for (const fd of fds) closeSync(fd);
}
