/** Where systemd runs, the cgroups are its own, and it delegates one to whoever asks. */
import { spawn, spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import type { Socket } from "node:net";
import { basename } from "node:path";
import { DEFAULT_PATH } from "../launch/command.ts";

const ANSWER_TIMEOUT_MS = 20_000;
/** How systemd's interface spells "no limit". */
const UNLIMITED = "18446744073709551615";

/** It waits for its input to end, which is when we do, and then for the scope to go. */
const KEEP_SESSION = 'read -r _; while [ -d "$0" ]; do sleep 2; done';

export interface ScopeOrder {
  readonly name: string;
  /** The folder of the cgroup that this process is in. */
  readonly from: string;
  readonly cpus: number;
  readonly memBytes: number;
}

function isBooted(): boolean {
  return existsSync("/run/systemd/system");
}

function ask(program: string, manager: "--system" | "--user", args: readonly string[]) {
  const env = { PATH: DEFAULT_PATH, XDG_RUNTIME_DIR: `/run/user/${process.geteuid?.()}` };
  return spawnSync(program, [manager, ...args], {
    env,
    encoding: "utf8",
    timeout: ANSWER_TIMEOUT_MS,
  });
}

/** Whether the cgroup is that of a unit, and systemd has not delegated it. */
export function isKeptBySystemd(folder: string): boolean {
  const unit = basename(folder);
  if (!/\.(service|scope)$/.test(unit) || !isBooted()) return false;
  const manager = /\/user@\d+\.service\//.test(folder) ? "--user" : "--system";
  const answer = ask("systemctl", manager, ["show", "--property=Delegate", "--", unit]);
  return answer.stdout?.trim() !== "Delegate=yes";
}

/** Has systemd move this process into a new, delegated scope. Returns whether it has agreed to. */
export function askForScope(order: ScopeOrder): boolean {
  if (!isBooted()) return false;
  const uid = process.geteuid?.();
  if (uid === 0) {
    // Beside the unit that it leaves, and so under the same limits.
    const slice = /^.*?\/(?:([^/]+\.slice)\/)+/.exec(order.from)?.[1] ?? "-.slice";
    return startScope("--system", slice, order);
  }
  // From anywhere else, such as cron, the user's systemd could stop and take the scope with it.
  const userSlice = new RegExp(`^.*/user-${uid}\\.slice(?=/)`).exec(order.from)?.[0];
  if (userSlice === undefined) return false;
  const manager = `${userSlice}/user@${uid}.service`;
  if (!existsSync(`${manager}/memory.max`)) return false;
  if (!order.from.startsWith(manager)) keepSession(`${manager}/allot.slice/${order.name}.scope`);
  return startScope("--user", "allot.slice", order);
}

/** systemd-run can only start a new program in a scope, so this makes the same call by hand. */
function startScope(manager: "--system" | "--user", slice: string, order: ScopeOrder): boolean {
  const { name, cpus, memBytes } = order;
  const properties = [
    ["Description", "s", "allot tasks"],
    ["PIDs", "au", "1", process.pid],
    ["Slice", "s", slice],
    ["Delegate", "b", "true"],
    ["CollectMode", "s", "inactive-or-failed"],
    ["TasksMax", "t", UNLIMITED],
    ["MemoryMax", "t", Number.isFinite(memBytes) ? memBytes : UNLIMITED],
    ["CPUQuotaPerSecUSec", "t", Number.isFinite(cpus) ? Math.round(cpus * 1e6) : UNLIMITED],
  ];
  const call = [
    ...["call", "--", "org.freedesktop.systemd1", "/org/freedesktop/systemd1"],
    ...["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))"],
    ...[`${name}.scope`, "fail", properties.length, ...properties.flat(), 0],
  ];
  return ask("busctl", manager, call.map(String)).status === 0;
}

/**
 * A user's systemd stops all its scopes once no login session has a process left. So one process
 * stays behind in the session, and allot outlives a logout as it would have there.
 */
function keepSession(scope: string): void {
  const keeper = spawn("/bin/sh", ["-c", KEEP_SESSION, scope], {
    cwd: "/",
    env: { PATH: DEFAULT_PATH },
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  keeper.on("error", () => {}).unref();
  (keeper.stdin as Socket | null)?.unref();
}
