/** The host layer that keeps ALLOT_ADDR_FILE: the addresses of the components that a task calls. */
import { chmodSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TaskRef } from "../protocol/process.ts";
import type { Addresses } from "../protocol/slot.ts";
import type { Host } from "../runtime/ports.ts";
import { orUndefined } from "./errors.ts";
import { withLayer } from "./layer.ts";
import { sharing, TaskFolders } from "./task-folders.ts";

export function withAddresses(inner: Host, { dir }: { dir: string }): Host {
  const folders = new TaskFolders(dir, "addresses");

  /** By renaming, so that a task reads the old addresses or the new, never a part. */
  function write(task: TaskRef, addresses: Addresses): string {
    const path = join(folders.pathOf(task), "addresses.json");
    writeFileSync(`${path}.new`, `${JSON.stringify(addresses)}\n`);
    chmodSync(`${path}.new`, 0o644);
    renameSync(`${path}.new`, path);
    return path;
  }

  return withLayer(inner, {
    concerns: (process) => process.addresses !== undefined,
    prepare(process) {
      const folder = folders.make(process);
      return sharing(process, folder, { ALLOT_ADDR_FILE: write(process, process.addresses ?? {}) });
    },
    perform(effect) {
      // The task may have just gone, and its folder with it.
      if (effect.type === "readdress") orUndefined(() => write(effect, effect.addresses));
      return effect.type === "readdress";
    },
    release: (process) => void folders.remove(process),
  });
}
