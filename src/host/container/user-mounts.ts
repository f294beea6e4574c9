/**
 * The folders of `--mount`. Root does the mounting, so each step here keeps a user from gaining by it.
 * All that touches them is done by the container's own first process, as they may hang.
 */
import { mkdirSync, statSync } from "node:fs";
import { join, posix } from "node:path";
import { isWithin } from "../../job-file/files.ts";
import { codeOf, unlessItThrows } from "../../protocol/errors.ts";
import type { Mount } from "../../protocol/files.ts";
import type { ProcessExit, ProcessSpec } from "../../protocol/process.ts";
import type { Credentials } from "../launch/users.ts";
import { CannotStart } from "../system/errors.ts";
import { mayHang } from "../system/mounts.ts";
import { readText } from "../system/processes.ts";
import type { Bundle } from "./bundle.ts";
import { type Bind, FROM_KERNEL, viewOf } from "./view.ts";

const FAILED = "not-mounted";

function cannotMount({ source }: Mount, problem: string): CannotStart {
  return new CannotStart("no-mount", `cannot mount ${source}: ${problem}`);
}

/**
 * They lie over the `own` binds, and within none but the container's new /tmp: runc would make the
 * mount point there as root. A framework's task has not been through a job's checks.
 */
export function userBindsOf({ mounts = [] }: ProcessSpec, own: readonly Bind[], bundle: Bundle) {
  const closed = [...FROM_KERNEL, ...own].map(({ destination }) => destination);
  return mounts.map((mount, at): Bind => {
    const { source, target, isReadOnly } = mount;
    const isPlain = (path: string) => posix.resolve("/", path) === path && !path.includes("\0");
    const others = mounts.filter((other) => other !== mount).map((other) => other.target);
    const outer = [...closed.filter((path) => path !== "/tmp"), ...others].find((path) =>
      isWithin(target, path),
    );
    if (!isPlain(source) || !isPlain(target) || target === "/")
      throw cannotMount(mount, "bad path");
    if (outer) throw cannotMount(mount, `${target} would lie within ${outer}`);
    const pinned = join(bundle.dir, `mount-${at}`);
    mkdirSync(pinned);
    return { source, destination: target, isReadOnly, pinned };
  });
}

/** Call it as the task's user. It only gives a better reason: `pinning` decides. */
export function checkSources({ mounts = [] }: ProcessSpec): void {
  for (const mount of mounts.filter(({ source }) => !mayHang(source))) {
    try {
      statSync(`${mount.source}/.`);
    } catch (error) {
      const problems = { ENOENT: "the agent has no such folder", ENOTDIR: "it is no folder" };
      const problem = problems[codeOf(error) as keyof typeof problems];
      throw cannotMount(mount, problem ?? "the task's user cannot enter it");
    }
  }
}

/**
 * Commands for runc's own namespace, which bind each source in the bundle, where no user can swap it.
 * That must then be the very folder that the user reaches by the same path. The look has the user's
 * permissions but keeps root's real id, so that the user cannot trace it.
 */
export function pinning({ mounts = [] }: ProcessSpec, { uid, gid, groups }: Credentials) {
  const asUser = `setpriv --euid ${uid} --egid ${gid} --groups ${[gid, ...groups].join()}`;
  const commands = mounts.map(
    (_, at) => `
      { seen=$(cd / && ${asUser} stat -Lc %d:%i "$MOUNT_${at}/.") &&
        mount -n --rbind "$MOUNT_${at}" mount-${at} &&
        [ "$seen" = "$(stat -c %d:%i mount-${at})" ] || { echo ${at} >${FAILED}; false; }; } &&`,
  );
  const env = mounts.map(({ source }, at): [string, string] => [`MOUNT_${at}`, source]);
  return { script: commands.join(""), env };
}

/** Undefined unless `pinning` failed. */
export function mountFailure({ mounts }: ProcessSpec, bundle: Bundle): ProcessExit | undefined {
  const mount = mounts?.[Number.parseInt(readText(join(bundle.dir, FAILED)) ?? "", 10)];
  return mount && cannotMount(mount, "it is not a folder that the task's user can enter").exit;
}

/**
 * runc makes a working directory that is missing, as root. Unless the way to it is one that no user
 * can change, that could put a folder anywhere in a mount, so the task has to go there by itself.
 */
export function mustEnterItself(cwd: string, rootDir: string, binds: readonly Bind[]): boolean {
  if (!binds.some(({ pinned, isReadOnly }) => pinned && !isReadOnly)) return false;
  if (binds.findLast(({ destination }) => isWithin(cwd, destination))?.destination === cwd)
    return false;
  const stayInImage = (): never => {
    throw new Error("it leads out of the image");
  };
  return unlessItThrows(() => viewOf(rootDir, binds, stayInImage)(cwd)) === undefined;
}
