/** A container's folder: its configuration, runc's state and its /tmp. It goes with the container. */

import {
  closeSync,
  mkdirSync,
  openSync,
  readdirSync,
  rmdirSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { StorageUnreadable } from "../../protocol/stored-format.ts";
import { parseStored, storedText } from "../../runtime/stored.ts";
import { containerFormat } from "../folder/formats.ts";
import { type Layout, PRIVATE_FOLDER } from "../folder/layout.ts";
import { removeCgroups } from "../isolation/cgroup-files.ts";
import { findOwnCgroups } from "../isolation/own-cgroups.ts";
import { DEFAULT_PATH } from "../launch/command.ts";
import type { User } from "../launch/users.ts";
import { giveTo, removeTreeSync, removeTrees } from "../layers/task-folders.ts";
import { orUndefined, succeeds } from "../system/errors.ts";
import { readText } from "../system/processes.ts";

const RECORD = "cgroups.json";

export class Bundle {
  /** Also the name of the container, and of its cgroup. */
  readonly name: string;
  readonly dir: string;
  readonly root: string;
  readonly tmp: string;
  readonly state: string;
  readonly pidFile: string;
  /** Of runc, and of what comes before it. */
  readonly log: string;
  readonly criuOptions: string;
  /** The descriptors behind what `writeUnlisted` wrote, by name. */
  readonly #unlisted = new Map<string, number>();

  constructor(layout: Layout, name: string) {
    this.name = name;
    this.dir = join(layout.containers, name);
    this.root = join(this.dir, "root");
    this.tmp = join(this.dir, "tmp");
    this.state = join(this.dir, "state");
    this.pidFile = join(this.dir, "pid");
    this.log = join(this.dir, "log");
    this.criuOptions = join(this.dir, "criu.conf");
  }

  make(user: User): void {
    mkdirSync(this.dir, PRIVATE_FOLDER);
    for (const folder of ["root", "tmp", "layers", "skeleton", "skeleton/work"]) {
      mkdirSync(join(this.dir, folder));
    }
    giveTo(user, this.tmp, 0o1777);
    // With version 1, runc also makes a cgroup in each hierarchy that the executor leaves alone.
    const folders = new Set(Array.from(findOwnCgroups().values(), ({ folder }) => folder));
    const cgroups = Array.from(folders, (folder) => join(folder, this.name));
    this.write(RECORD, storedText(containerFormat, { cgroups }));
  }

  write(file: string, text: string): void {
    writeFileSync(join(this.dir, file), text);
  }

  /**
   * For what holds a task's variables. The folder gets only a link to this process's descriptor,
   * so neither a copy of the folder nor what a crash leaves of it has a secret.
   */
  writeUnlisted(file: string, text: string): void {
    const path = join(this.dir, file);
    const fd = openSync(path, "wx", 0o600);
    this.#unlisted.set(file, fd);
    this.link(file, `/proc/${process.pid}/fd/${fd}`);
    writeFileSync(fd, text);
  }

  removeUnlisted(file: string): void {
    const fd = this.#unlisted.get(file);
    if (fd === undefined) return;
    this.#unlisted.delete(file);
    rmSync(join(this.dir, file), { force: true });
    closeSync(fd);
  }

  /** Scripts and mount options use the link's name, so no path of a user's needs quoting. */
  link(name: string, target: string): void {
    rmSync(join(this.dir, name), { force: true });
    symlinkSync(target, join(this.dir, name));
  }

  /** For runc, which looks for `criu` on PATH. A wrapper may need its real folder to be found. */
  environment(criu: string | undefined): Map<string, string> {
    if (criu === undefined) return new Map([["PATH", DEFAULT_PATH]]);
    this.link("criu", criu);
    const folder = basename(criu) === "criu" ? dirname(criu) : this.dir;
    return new Map([["PATH", `${folder}:${DEFAULT_PATH}`]]);
  }

  runcOptions(): string[] {
    return ["--root", this.state, "--log", this.log, "--log-format", "json"];
  }

  /** Why the last thing failed, in the words of CRIU if it was involved. */
  lastProblem(criuLog?: string): string {
    const details = criuLog && readText(join(this.dir, criuLog));
    const errors = details
      ? Array.from(details.matchAll(/Error \([^)]*\): (.*)/g), ([, text]) => text)
      : [];
    const cause = errors.find((text) => !text?.includes("RLIMIT_NOFILE"));
    if (cause) return `CRIU: ${cause}`;
    const line = readText(this.log)?.trim().split("\n").at(-1) ?? "";
    const message = /"msg":("(?:[^"\\\p{Cc}]|\\["\\/bfnrt]|\\u[\da-f]{4})*")/u.exec(line)?.[1];
    return message ? JSON.parse(message) : line || "no reason was given";
  }

  /** Once no process is left. A /tmp with files in it is emptied in the background. */
  remove(): void {
    for (const file of this.#unlisted.keys()) this.removeUnlisted(file);
    this.removeCgroups();
    if (succeeds(() => rmdirSync(this.tmp))) rmSync(this.dir, { recursive: true, force: true });
    else removeTrees([this.dir]).catch(() => {});
  }

  removeCgroups(): void {
    const path = join(this.dir, RECORD);
    try {
      removeCgroups(parseStored(containerFormat, readText(path) ?? "", path).cgroups);
    } catch (error) {
      // It is written before runc starts.
      if (!(error instanceof StorageUnreadable)) throw error;
    }
  }
}

/** For the containers of a dead executor, once their processes have ended. */
export function removeBundles(layout: Layout, prefix = ""): void {
  const names = orUndefined(() => readdirSync(layout.containers)) ?? [];
  for (const name of names.filter((each) => each.startsWith(prefix))) {
    const bundle = new Bundle(layout, name);
    bundle.removeCgroups();
    removeTreeSync(bundle.dir);
  }
}
