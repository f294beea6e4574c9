/** The host layer that keeps ALLOT_ADDR_FILE: the addresses of the components that a task calls. */
import { join } from "node:path";
import type { TaskRef } from "../../protocol/process.ts";
import type { Addresses } from "../../protocol/slot.ts";
import { replaceFileSync } from "../../runtime/files.ts";
import type { Host } from "../../runtime/ports.ts";
import { nameOfTask } from "../folder/layout.ts";
import { createUserFinder, type User } from "../launch/users.ts";
import { orUndefined } from "../system/errors.ts";
import { withLayer } from "./layer.ts";
import { sharing, TaskFolders } from "./task-folders.ts";

interface AddressOptions {
  /** The agent's folder. */
  readonly dir: string;
  readonly anyUser?: boolean | undefined;
}

export function withAddresses(inner: Host, { dir, anyUser }: AddressOptions): Host {
  const folders = new TaskFolders(dir, "addresses");
  const findUser = createUserFinder(anyUser ?? false);
  const readers = new Map<string, User>();

  function write(task: TaskRef, reader: User, addresses: Addresses): string {
    const path = join(folders.pathOf(task), "addresses.json");
    replaceFileSync(path, `${JSON.stringify(addresses)}\n`, {
      sync: "nothing",
      owner: reader.other,
    });
    return path;
  }

  return withLayer(inner, {
    concerns: (process) => process.addresses !== undefined,
    prepare(process) {
      const reader = findUser(process.user);
      readers.set(nameOfTask(process), reader);
      // The folder stays ours, so that the task cannot put a link where we write.
      const folder = folders.make(process);
      const path = write(process, reader, process.addresses ?? {});
      folders.open(process);
      return sharing(process, folder, { ALLOT_ADDR_FILE: path });
    },
    perform(effect) {
      if (effect.type !== "readdress") return false;
      const reader = readers.get(nameOfTask(effect));
      if (reader) orUndefined(() => write(effect, reader, effect.addresses));
      return true;
    },
    release(process) {
      readers.delete(nameOfTask(process));
      folders.remove(process);
    },
  });
}
