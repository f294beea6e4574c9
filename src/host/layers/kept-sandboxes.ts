/** The host layer that gives all the tasks of a kept slot one sandbox, at one path. */
import { randomUUID } from "node:crypto";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmdirSync,
  utimesSync,
} from "node:fs";
import { join } from "node:path";
import { keyOf } from "../../protocol/slot.ts";
import type { Host } from "../../runtime/ports.ts";
import {
  keptSandboxesOf,
  layoutOf,
  nameOfTask,
  PASSAGE,
  PRIVATE_FOLDER,
} from "../folder/layout.ts";
import { createUserFinder } from "../launch/users.ts";
import { orUndefined, succeeds } from "../system/errors.ts";
import { withLayer } from "./layer.ts";
import { giveTo } from "./task-folders.ts";

interface KeptSandboxOptions {
  /** The agent's folder. */
  readonly dir: string;
  readonly anyUser?: boolean | undefined;
}

export function withKeptSandboxes(inner: Host, { dir, anyUser }: KeptSandboxOptions): Host {
  const layout = layoutOf(dir);
  const root = keptSandboxesOf(layout);
  const findUser = createUserFinder(anyUser ?? false);
  /** By slot: its sandbox's name, and its latest task's. */
  const kept = new Map<string, { name: string; task: string }>();

  /** From now on it is as any ended task's, and is collected in time. */
  function letGo(name: string, as: string): void {
    const path = join(root, name);
    if (succeeds(() => rmdirSync(path))) return;
    orUndefined(() => utimesSync(path, new Date(), new Date()));
    if (succeeds(() => renameSync(path, join(layout.sandboxes, as)))) return;
    orUndefined(() => renameSync(path, join(layout.sandboxes, `${as}+${randomUUID()}`)));
  }

  // No slot outlives its executor.
  for (const name of orUndefined(() => readdirSync(root)) ?? []) letGo(name, name);

  const host = withLayer(inner, {
    concerns: ({ isKept }) => isKept === true,
    prepare(process) {
      const { framework, slot } = process;
      const name = nameOfTask({ framework, task: slot.slice(keyOf(framework, "").length) });
      const sandbox = join(root, name);
      if (!existsSync(sandbox)) {
        const user = findUser(process.user);
        mkdirSync(sandbox, { recursive: true, mode: PRIVATE_FOLDER });
        chmodSync(root, PASSAGE);
        giveTo(user, sandbox, PRIVATE_FOLDER);
      }
      kept.set(slot, { name, task: nameOfTask(process) });
      return { ...process, prepared: { ...process.prepared, sandbox } };
    },
  });
  return {
    ...host,
    perform(effect) {
      const own = effect.type === "releaseSlot" && kept.get(effect.slot);
      if (own && kept.delete(effect.slot)) letGo(own.name, own.task);
      host.perform(effect);
    },
  };
}
