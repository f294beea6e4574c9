/** The host layer that lends volumes to tasks. Nothing but `remove` ever deletes one. */
import { randomUUID } from "node:crypto";
import { chmodSync, existsSync, mkdirSync, readdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { ProcessSpec } from "../../protocol/process.ts";
import { type Answer, type RequestOf, refusal } from "../../protocol/requests.ts";
import { toVariable } from "../../protocol/slot.ts";
import { syncFolder } from "../../runtime/files.ts";
import type { Host } from "../../runtime/ports.ts";
import { layoutOf, nameOfTask, PASSAGE, PRIVATE_FOLDER } from "../folder/layout.ts";
import { createUserFinder } from "../launch/users.ts";
import { CannotStart, orUndefined } from "../system/errors.ts";
import { withLayer } from "./layer.ts";
import { giveTo, removeTrees, sharing } from "./task-folders.ts";

/** No volume's folder has a name that starts so. */
const TRASH = "+";
const FREE_POLL_MS = 50;
/** A large one goes on being deleted after the answer. */
const MAX_DELETING_MS = 3000;

interface VolumeOptions {
  /** The agent's folder. */
  readonly dir: string;
  readonly anyUser?: boolean | undefined;
}

export class Volumes {
  readonly #root: string;
  readonly #findUser: ReturnType<typeof createUserFinder>;
  /** By path. */
  readonly #holders = new Map<string, ProcessSpec>();

  constructor({ dir, anyUser }: VolumeOptions) {
    this.#root = join(layoutOf(dir).shared, "volumes");
    this.#findUser = createUserFinder(anyUser ?? false);
    const trash = orUndefined(() => readdirSync(this.#root))?.filter((name) =>
      name.startsWith(TRASH),
    );
    removeTrees(trash?.map((name) => join(this.#root, name)) ?? []).catch(() => {});
  }

  /** Make it the outermost layer: a task that is reported to run must have its folders by then. */
  lendIn(inner: Host): Host {
    return withLayer(inner, {
      concerns: ({ volumes }) => volumes !== undefined,
      prepare: (process, { signal }) => this.#prepare(process, signal),
      release: (process) => {
        for (const [path, holder] of this.#holders)
          if (holder === process) this.#holders.delete(path);
      },
    });
  }

  async remove({
    user,
    name,
    indices,
  }: RequestOf<"removeVolume">): Promise<Answer<{ name: string }>> {
    const paths = indices
      .map((index) => this.#pathOf(user, name, index))
      .filter((path) => existsSync(path));
    if (paths.some((path) => this.#holders.has(path)))
      return refusal("conflict", `a task still has the volume ${name}`);
    const trash = paths.map((path) => {
      const to = join(this.#root, TRASH + randomUUID());
      renameSync(path, to);
      return to;
    });
    if (trash.length > 0) await syncFolder(this.#root);
    await Promise.race([
      removeTrees(trash).catch(() => {}),
      sleep(MAX_DELETING_MS, 0, { ref: false }),
    ]);
    return { result: { name } };
  }

  #pathOf(user: string, name: string, index: number): string {
    return join(this.#root, nameOfTask({ framework: user, task: `${name}.${index}` }));
  }

  async #prepare(process: ProcessSpec, signal: AbortSignal): Promise<ProcessSpec> {
    let prepared = process;
    const paths: string[] = [];
    for (const { name, index, isNew } of process.volumes ?? []) {
      const path = this.#pathOf(process.user, name, index);
      if (!existsSync(path)) {
        const remedy = `put it back, or cancel the job and run \`allot volume remove ${name}\``;
        if (!isNew)
          throw new CannotStart("no-volume", `the volume's folder ${path} is gone: ${remedy}`);
        this.#make(path, process.user);
      }
      paths.push(path);
      prepared = sharing(prepared, path, { [`ALLOT_VOLUME_${toVariable(name)}`]: path });
    }
    // The last task may have been given up for lost, or be of a job that is still being cancelled.
    while (paths.some((path) => this.#holders.has(path)))
      await sleep(FREE_POLL_MS, undefined, { signal });
    for (const path of paths) this.#holders.set(path, process);
    if (process.volumes?.some(({ isNew }) => isNew))
      await Promise.all([this.#root, join(this.#root, "..")].map(syncFolder));
    return prepared;
  }

  #make(path: string, user: string): void {
    const owner = this.#findUser(user);
    mkdirSync(this.#root, { recursive: true, mode: PRIVATE_FOLDER });
    chmodSync(this.#root, PASSAGE);
    mkdirSync(path, PRIVATE_FOLDER);
    giveTo(owner, path, PRIVATE_FOLDER);
  }
}
