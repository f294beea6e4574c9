/** Finds the cgroups that this process is in, and whether tasks can be nested under them. */
import { accessSync, constants } from "node:fs";
import { dirname, join, relative } from "node:path";
import { succeeds } from "../system/errors.ts";
import { type Mount, parseMounts } from "../system/mounts.ts";
import { readText } from "../system/processes.ts";
import {
  hierarchyV1,
  V1_CONTROLLERS,
  V1_NEEDED,
  V1_WITH_DEVICES,
  type V1Folders,
} from "./cgroup-v1.ts";
import { hierarchyV2, obstacleV2 } from "./cgroup-v2.ts";
import type { Hierarchy } from "./hierarchy.ts";

/** What /proc/self/cgroup gives as the controller of the version 2 hierarchy. */
export const UNIFIED = "";

export interface OwnCgroup {
  readonly folder: string;
  /** The highest folder of its hierarchy that can be seen from here. */
  readonly mount: string;
}

/** By controller. */
export type OwnCgroups = ReadonlyMap<string, OwnCgroup>;

export function findOwnCgroups(
  memberships = readText("/proc/self/cgroup") ?? "",
  mountinfo = readText("/proc/self/mountinfo") ?? "",
): OwnCgroups {
  const mounts = parseMounts(mountinfo).flatMap(cgroupsOf);
  const own = new Map<string, OwnCgroup>();
  for (const line of memberships.split("\n")) {
    const [, controllers, path] = /^\d+:([^:]*):(.*)$/.exec(line) ?? [];
    if (controllers === undefined || path === undefined || path.startsWith("/..")) continue;
    for (const controller of controllers.split(",")) {
      for (const { root, mount, holds } of mounts) {
        const below = relative(root, path);
        if (!holds.includes(controller) || below.split("/")[0] === "..") continue;
        own.set(controller, { folder: join(mount, below), mount });
      }
    }
  }
  return own;
}

function cgroupsOf({ type, root, point, options }: Mount) {
  if (type !== "cgroup" && type !== "cgroup2") return [];
  return [{ root, mount: point, holds: type === "cgroup2" ? [UNIFIED] : options.split(",") }];
}

/** Its own folder first, and its mount last. */
export function foldersAbove(cgroup: OwnCgroup | undefined): string[] {
  if (cgroup === undefined) return [];
  const { folder, mount } = cgroup;
  return folder === mount
    ? [folder]
    : [folder, ...foldersAbove({ folder: dirname(folder), mount })];
}

/** The tightest limits of these cgroups and all above them; Infinity where there is none. */
export function limitsOf(own: OwnCgroups): { cpus: number; memBytes: number } {
  // No limit is written as "max" or -1.
  const least = (controller: string, limitIn: (folder: string) => number): number =>
    Math.min(
      ...foldersAbove(own.get(controller))
        .map(limitIn)
        .filter((value) => value > 0),
    );
  const read = (folder: string, file: string, field = 0): number =>
    Number(readText(`${folder}/${file}`)?.split(" ")[field]);
  return {
    cpus: Math.min(
      least(UNIFIED, (folder) => read(folder, "cpu.max") / read(folder, "cpu.max", 1)),
      least("cpu", (at) => read(at, "cpu.cfs_quota_us") / read(at, "cpu.cfs_period_us")),
    ),
    memBytes: Math.min(
      least(UNIFIED, (folder) => read(folder, "memory.max")),
      least("memory", (folder) => read(folder, "memory.limit_in_bytes")),
    ),
  };
}

/** Changes nothing. */
export function findHierarchy(
  own = findOwnCgroups(),
  hasGpus = false,
): Hierarchy | { readonly obstacle: string } {
  const unified = own.get(UNIFIED)?.folder;
  if (unified !== undefined && !own.has("memory")) {
    const hierarchy = hierarchyV2(unified);
    const obstacle = obstacleToWriting(hierarchy, "cgroup.procs") ?? obstacleV2(unified);
    return obstacle === undefined ? hierarchy : { obstacle };
  }
  const missing = V1_NEEDED.filter((controller) => !own.has(controller));
  if (missing.length > 0) return { obstacle: `no cgroups are mounted for ${missing.join(", ")}` };
  const withDevices = hasGpus && process.geteuid?.() === 0;
  const folders = (withDevices ? V1_WITH_DEVICES : V1_CONTROLLERS).map((controller) => [
    controller,
    own.get(controller)?.folder,
  ]);
  const hierarchy = hierarchyV1(Object.fromEntries(folders) as V1Folders);
  const obstacle = obstacleToWriting(hierarchy, "tasks");
  return obstacle === undefined ? hierarchy : { obstacle };
}

function obstacleToWriting({ parents }: Hierarchy, members: string): string | undefined {
  const isWritable = (path: string): boolean => succeeds(() => accessSync(path, constants.W_OK));
  const closed = parents.find((path) => !isWritable(path) || !isWritable(join(path, members)));
  return closed && `no permission to make cgroups in ${closed}`;
}
