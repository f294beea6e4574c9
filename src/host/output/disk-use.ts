/** What a running task's processes show of their writing to one disk. */
import { closeSync, constants, openSync, readdirSync, readlinkSync, statSync } from "node:fs";
import { orUndefined } from "../system/errors.ts";
import { readMounts } from "../system/mounts.ts";
import { readText } from "../system/processes.ts";

const MAX_PROCESSES = 256;
const MAX_DESCRIPTORS = 1024;
const MAX_FILES = 10_000;
const WRITABLE = constants.O_WRONLY | constants.O_RDWR;

interface OpenFile {
  readonly path: string;
  readonly ino: number;
  readonly bytes: number;
  readonly changedAt: number;
}

/** Tells a disk's files from others without touching those, which may be on one that hangs. */
export class Disk {
  /** By the id of each mount that was met, in any namespace. */
  readonly #mounts = new Map<string, { device: string; type: string } | undefined>();
  readonly #own: { device: string; type: string } | undefined;

  constructor(folder: string) {
    const fd = openSync(folder, "r");
    this.#own = this.#mountOf("self", readText(`/proc/self/fdinfo/${fd}`) ?? "");
    closeSync(fd);
  }

  /** Those on this disk that the processes have open for writing. */
  openFiles(pids: readonly number[]): OpenFile[] {
    return pids.slice(0, MAX_PROCESSES).flatMap((pid) => {
      const fds = orUndefined(() => readdirSync(`/proc/${pid}/fdinfo`)) ?? [];
      return fds.slice(0, MAX_DESCRIPTORS).flatMap((fd) => this.#openFile(pid, fd) ?? []);
    });
  }

  /** By the processes and their ended children, to any disk of this one's kind. */
  writtenBytes(pids: readonly number[]): number {
    // The kernel does not count what goes to a tmpfs apart from what goes to a pipe.
    const counter = this.#own?.type === "tmpfs" ? /^wchar: (\d+)/m : /^write_bytes: (\d+)/m;
    return pids
      .slice(0, MAX_PROCESSES)
      .reduce(
        (sum, pid) => sum + Number(counter.exec(readText(`/proc/${pid}/io`) ?? "")?.[1] ?? 0),
        0,
      );
  }

  #openFile(pid: number, fd: string): OpenFile | undefined {
    const info = readText(`/proc/${pid}/fdinfo/${fd}`) ?? "";
    const flags = Number.parseInt(/^flags:\s*(\d+)/m.exec(info)?.[1] ?? "0", 8);
    if (!(flags & WRITABLE) || !this.#own) return undefined;
    if (this.#mountOf(pid, info)?.device !== this.#own.device) return undefined;
    return orUndefined(() => {
      const link = `/proc/${pid}/fd/${fd}`;
      const stats = statSync(link);
      if (!stats.isFile()) return undefined;
      const { ino, blocks, mtimeMs } = stats;
      return { path: readlinkSync(link), ino, bytes: blocks * 512, changedAt: mtimeMs };
    });
  }

  #mountOf(pid: number | "self", fdinfo: string) {
    const id = /^mnt_id:\s*(\d+)/m.exec(fdinfo)?.[1] ?? "";
    if (!this.#mounts.has(id)) {
      const mounts = readMounts(pid);
      for (const mount of mounts) this.#mounts.set(mount.id, mount);
      // Pipes and sockets are on mounts that no list shows.
      if (mounts.length > 0 && !this.#mounts.has(id)) this.#mounts.set(id, undefined);
    }
    return this.#mounts.get(id);
  }
}

/** How much one task has on a disk, as far as looks at it have shown. */
export class TaskUse {
  /** Those that it was seen writing, by inode. */
  readonly #files = new Map<number, OpenFile>();
  /** By the kernel's count, which also has files that were open only between two looks. */
  #countedBytes = 0;
  #base: { readonly fileBytes: number; readonly countedBytes: number } | undefined;
  /** Before the present base. */
  #grownBytes = 0;
  /** Without this, what the kernel counts may all have gone to other disks. */
  writesBesideLogs = false;

  get countedBytes(): number {
    return this.#countedBytes;
  }

  /** At the first look, `isNew` says whether all that it has written counts as growth. */
  look(disk: Disk, pids: readonly number[], logs: string, isNew: (open: OpenFile[]) => boolean) {
    const open = disk.openFiles(pids);
    this.#countedBytes = Math.max(this.#countedBytes, disk.writtenBytes(pids));
    for (const file of open) {
      if (this.#files.size < MAX_FILES || this.#files.has(file.ino))
        this.#files.set(file.ino, file);
      this.writesBesideLogs ||= !file.path.startsWith(logs);
    }
    this.#base ??= isNew(open) ? { fileBytes: 0, countedBytes: 0 } : this.#now();
  }

  /** `goneBytes` is how much room the disk has lost in the same time. */
  growth(goneBytes: number): number {
    const now = this.#now();
    const base = this.#base ?? now;
    const counted = this.writesBesideLogs ? now.countedBytes - base.countedBytes : 0;
    return Math.max(0, Math.min(goneBytes, Math.max(now.fileBytes - base.fileBytes, counted)));
  }

  /** Growth counts from here. */
  rebase(goneBytes: number): void {
    this.#grownBytes += this.growth(goneBytes);
    this.#base = this.#now();
  }

  /** As of the last `rebase`. `sandboxBytes` is missing if it could not be measured. */
  total(sandbox: string, sandboxBytes: number | undefined): number {
    const isBeside = ({ path }: OpenFile): boolean => !path.startsWith(`${sandbox}/`);
    const files = [...this.#files.values()].filter(
      (f) => sandboxBytes === undefined || isBeside(f),
    );
    return Math.max((sandboxBytes ?? 0) + sizeOf(files), this.#grownBytes);
  }

  #now() {
    return { fileBytes: sizeOf([...this.#files.values()]), countedBytes: this.#countedBytes };
  }
}

function sizeOf(files: readonly OpenFile[]): number {
  return files.reduce((sum, { bytes }) => sum + bytes, 0);
}
