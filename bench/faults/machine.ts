/** The disk and the memory of one agent's machine. Both are small, so that a fault can use them up. */
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { appendFileSync, cpSync, existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { layoutOf } from "../../src/host/folder/layout.ts";
import { killUnder, removeCgroups } from "../../src/host/isolation/cgroup-files.ts";
import { findHierarchy, findOwnCgroups } from "../../src/host/isolation/own-cgroups.ts";
import { succeeds } from "../../src/host/system/errors.ts";

const DISK_MIB = 64;
export const MEMORY_MIB = 640;

export class Machine {
  readonly #dir: string;
  readonly #cgroup: string;

  /** `dir` is the agent's folder. */
  constructor(dir: string) {
    const v1 = findOwnCgroups().get("memory");
    const hierarchy = findHierarchy();
    if ("obstacle" in hierarchy) throw new Error(`No cgroups: ${hierarchy.obstacle}.`);
    this.#dir = dir;
    this.#cgroup = `${v1?.folder ?? hierarchy.parents[0]}/allot-faults-${randomUUID()}`;
    mkdirSync(this.#cgroup);
    writeFileSync(`${this.#cgroup}/memory.${v1 ? "limit_in_bytes" : "max"}`, `${MEMORY_MIB}M`);
    const swap = `${this.#cgroup}/memory.${v1 ? "swappiness" : "swap.max"}`;
    if (existsSync(swap)) writeFileSync(swap, "0");
    mkdirSync(dir, { recursive: true });
    execFileSync("mount", ["-t", "tmpfs", "-o", `size=${DISK_MIB}m,mode=711`, "tmpfs", dir]);
  }

  /** The same command, within the machine's memory. */
  within(command: readonly string[]): string[] {
    return ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', this.#cgroup, ...command];
  }

  /** No task can start, while those that have run on. Returns the undoing. */
  break(): () => void {
    const { sandboxes } = layoutOf(this.#dir);
    execFileSync("mount", ["-o", "bind,ro", sandboxes, sandboxes]);
    return () => execFileSync("umount", ["--lazy", sandboxes]);
  }

  /** To the last byte, as a program outside allot would. Returns the undoing. */
  fill(): () => void {
    const [filler, block] = [`${this.#dir}/filler`, Buffer.alloc(4 << 20)];
    while (succeeds(() => appendFileSync(filler, block)));
    return () => rmSync(filler);
  }

  /** Once its processes have ended. */
  close(keepFiles: boolean): void {
    killUnder([this.#cgroup]);
    removeCgroups([this.#cgroup]);
    if (keepFiles) cpSync(this.#dir, `${this.#dir}.kept`, { recursive: true });
    execFileSync("umount", ["--lazy", this.#dir]);
  }
}
