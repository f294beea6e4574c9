import { constants } from "node:fs";
import { join } from "node:path";
import { codeOf } from "../../protocol/errors.ts";
import { fieldOf, heldBytesIn, type OpenFiles, pidsUnder, writeControl } from "./cgroup-files.ts";
import type { Controls, Hierarchy } from "./hierarchy.ts";

export const V1_NEEDED = ["freezer", "pids", "memory"] as const;
export const V1_CONTROLLERS = [...V1_NEEDED, "cpuacct", "cpu"] as const;
/** Each controller adds to the cost of a launch, so only a machine with GPUs uses this one. */
export const V1_WITH_DEVICES = [...V1_CONTROLLERS, "devices"] as const;

/** Without `cpuacct` and `cpu`, tasks have no CPU time and no CPU weight. */
export type V1Folders = Readonly<
  Record<(typeof V1_NEEDED)[number], string> &
    Partial<Record<"cpuacct" | "cpu" | "devices", string>>
>;

const SHARES_PER_CPU = 1024;
const MIN_SHARES = 2;
const MAX_SHARES = 262_144;

/** `own` is the service's cgroup for each controller. Some may share a hierarchy. */
export function hierarchyV1(own: V1Folders): Hierarchy {
  const parents = [...new Set(V1_WITH_DEVICES.flatMap((controller) => own[controller] ?? []))];
  return {
    isolation: "cgroup-v1",
    parents,
    canCloseDevices: () => own.devices !== undefined,
    // Children inherit it. With swap, a task could pass its limit without being stopped.
    prepare: (root) => writeControl(join(own.memory, root, "memory.swappiness"), 0),
    controls: (path, files) => controlsV1(own, parents, path, files),
  };
}

function controlsV1(
  own: V1Folders,
  parents: readonly string[],
  path: string,
  files: OpenFiles,
): Controls {
  const folders = parents.map((parent) => join(parent, path));
  const file = (controller: keyof V1Folders, name: string): string =>
    join(own[controller] ?? "", path, `${controller}.${name}`);
  const inside = folders.map((folder) => join(folder, "tasks"));
  const outside = parents.map((parent) => join(parent, "tasks")).reverse();
  const [count, cpu] = [file("pids", "current"), file("cpuacct", "usage")];
  const [limit, oom] = [file("memory", "limit_in_bytes"), file("memory", "oom_control")];
  const peak = file("memory", "max_usage_in_bytes");
  const peakBytes = (): number => {
    files.open(peak, constants.O_RDWR);
    return Number(files.read(peak));
  };
  return {
    folders,
    setLimits({ cpus, processes }) {
      const shares = Math.min(Math.max(Math.round(cpus * SHARES_PER_CPU), MIN_SHARES), MAX_SHARES);
      if (own.cpu) writeControl(file("cpu", "shares"), shares);
      writeControl(file("pids", "max"), processes);
    },
    limitMemory(bytes) {
      for (;;) {
        try {
          files.write(limit, String(bytes ?? -1));
          return true;
        } catch (error) {
          if (codeOf(error) === "EBUSY") return false;
          // Any pending signal interrupts it, such as the SIGCHLD of another task.
          if (codeOf(error) !== "EINTR") throw error;
        }
      }
    },
    inside: () => inside.map((tasks) => files.open(tasks, constants.O_WRONLY)),
    outside: () => outside.map((tasks) => files.open(tasks, constants.O_WRONLY)),
    // The count is quick to read, but includes orphans that nobody has collected yet.
    isEmpty: () => files.read(count) === "0\n" || pidsUnder(join(own.pids, path)).length === 0,
    closeDevices(devices) {
      for (const { major, minor } of devices)
        writeControl(file("devices", "deny"), `c ${major}:${minor} rwm`);
    },
    setFrozen: (frozen) => writeControl(file("freezer", "state"), frozen ? "FROZEN" : "THAWED"),
    oomKills: () => fieldOf(files.read(oom), "oom_kill") ?? 0,
    limitHits: () => Number(files.read(file("memory", "failcnt"))),
    cpuMs: () => (own.cpuacct ? Number(files.read(cpu)) / 1e6 : undefined),
    heldBytes: () => heldBytesIn(join(own.memory, path)),
    peakBytes,
    takePeakBytes() {
      const bytes = peakBytes();
      files.write(peak, "0");
      return bytes;
    },
  };
}
