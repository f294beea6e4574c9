/** A root file system in memory. Layers are applied here, where no entry can reach a real file. */
import { InputError, quote } from "../job-file/errors.ts";
import type { Extent } from "./spool.ts";
import type { Attributes, TarEntry } from "./tar.ts";

const MAX_NAME_BYTES = 255;
/** Leaves room for an agent's own folder within the kernel's 4096. */
const MAX_PATH_BYTES = 3072;
const MAX_TARGET_BYTES = 4095;
const MAX_LINKS_FOLLOWED = 40;
const MAX_ID = 2 ** 32 - 2;

const WHITEOUT = ".wh.";
const OPAQUE = ".wh..wh..opq";
const IMPLIED: Attributes = { mode: 0o755, uid: 0, gid: 0, mtime: 0 };

/** An entry whose content has been put aside. */
export type StoredTarEntry = Omit<TarEntry, "content"> & Extent;

interface Folder {
  readonly type: "directory";
  attributes: Attributes;
  readonly children: Map<string, Inode>;
}

/** Hard links are names for one object. */
export type Inode = Folder | (StoredTarEntry & { readonly type: "file" | "symlink" });

function refusal(name: string, problem: string): InputError {
  return new InputError(`the entry ${quote(name)} ${problem}`);
}

function stepsOf(path: string): string[] {
  return path.split("/").filter((step) => step !== "" && step !== ".");
}

export class FileTree {
  readonly #root: Folder = { type: "directory", attributes: IMPLIED, children: new Map() };
  #impliedLeft: number;

  /** `maxImplied` bounds the folders that are made for entries, and have none of their own. */
  constructor(maxImplied: number) {
    this.#impliedLeft = maxImplied;
  }

  /** Whiteouts hide only what is beneath, wherever in the layer they stand, so they go first. */
  applyLayer(entries: readonly StoredTarEntry[]): void {
    const isWhiteout = ({ name }: StoredTarEntry): boolean =>
      stepsOf(name).some((step) => step.startsWith(WHITEOUT));
    for (const entry of entries) if (isWhiteout(entry)) this.#hide(entry.name);
    for (const entry of entries) if (!isWhiteout(entry)) this.add(entry);
  }

  /** A leading slash stands for the image's root. */
  add(entry: StoredTarEntry): void {
    const { name, type } = entry;
    const steps = checked(entry);
    const last = steps.pop();
    if (last === undefined) {
      if (type === "directory") return;
      throw refusal(name, "would replace the image's root");
    }
    const { children } = this.#folderAt(steps, name, true) ?? this.#root;
    const present = children.get(last);
    if (type === "special") children.delete(last);
    else if (type === "link") children.set(last, this.#linked(entry));
    else if (type !== "directory") children.set(last, entry as Inode);
    else if (present?.type === "directory") present.attributes = entry;
    else children.set(last, { type, attributes: entry, children: new Map() });
  }

  /** The file at this path, through any links that stay inside. */
  file(path: string): Extent | undefined {
    const found = this.#resolve(stepsOf(path), path, false);
    return found?.type === "file" ? found : undefined;
  }

  /** Each folder before what is in it, in an order that depends only on the names. */
  *walk(): Generator<[path: string, inode: Inode]> {
    const pending: [string, Inode][] = [["", this.#root]];
    for (let next = pending.pop(); next; next = pending.pop()) {
      const [path, inode] = next;
      if (Buffer.byteLength(path) > MAX_PATH_BYTES) throw refusal(path, "has too long a path");
      if (path !== "") yield next;
      if (inode.type !== "directory") continue;
      for (const [name, child] of [...inode.children].sort(([a], [b]) => (a < b ? 1 : -1))) {
        pending.push([path === "" ? name : `${path}/${name}`, child]);
      }
    }
  }

  /** Follows no link: one on the way is being replaced by a folder, and its target is to stay. */
  #hide(name: string): void {
    const steps = stepsOf(name);
    if (steps.includes("..")) throw refusal(name, "would land outside the image");
    const last = steps.pop() ?? "";
    let folder: Inode | undefined = this.#root;
    for (const step of steps) {
      folder = folder?.type === "directory" ? folder.children.get(step) : undefined;
    }
    if (folder?.type !== "directory") return;
    if (last === OPAQUE) folder.children.clear();
    else folder.children.delete(last.slice(WHITEOUT.length));
  }

  #linked({ name, target }: StoredTarEntry): Inode {
    const steps = stepsOf(target);
    if (steps.includes("..")) throw refusal(name, "is a hard link to a file outside the image");
    const last = steps.pop() ?? "";
    const inode = this.#folderAt(steps, name, false)?.children.get(last);
    if (inode !== undefined && inode.type !== "directory") return inode;
    throw refusal(name, `is a hard link to ${quote(target)}, which is no file in the image`);
  }

  #folderAt(steps: readonly string[], name: string, creates: boolean): Folder | undefined {
    const found = this.#resolve(steps, name, creates);
    if (found === undefined || found.type === "directory") return found;
    throw refusal(name, "has a file on its path, where a folder should be");
  }

  /** Ends early at a file. */
  #resolve(steps: readonly string[], name: string, creates: boolean): Inode | undefined {
    const outside = (): InputError => refusal(name, "would land outside the image, by a link");
    const above: Folder[] = [];
    const ahead = steps.toReversed();
    let here = this.#root;
    let links = 0;
    for (let step = ahead.pop(); step !== undefined; step = ahead.pop()) {
      if (step === "..") {
        const parent = above.pop();
        if (parent === undefined) throw outside();
        here = parent;
        continue;
      }
      const next = here.children.get(step) ?? (creates ? this.#imply(here, step, name) : undefined);
      if (next?.type === "directory") {
        above.push(here);
        here = next;
      } else if (next?.type === "symlink") {
        if (next.target.startsWith("/")) throw outside();
        if (++links > MAX_LINKS_FOLLOWED) throw refusal(name, "lies behind a loop of links");
        ahead.push(...stepsOf(next.target).reverse());
      } else return next;
    }
    return here;
  }

  #imply(parent: Folder, step: string, name: string): Folder {
    if (--this.#impliedLeft < 0) throw refusal(name, "makes too many folders");
    if (Buffer.byteLength(step) > MAX_NAME_BYTES) throw refusal(name, "has too long a path");
    const folder: Folder = { type: "directory", attributes: IMPLIED, children: new Map() };
    parent.children.set(step, folder);
    return folder;
  }
}

/** Refuses what no agent could unpack. Returns the steps of its path. */
export function checked({ name, type, target, uid, gid }: Omit<TarEntry, "content">): string[] {
  const steps = stepsOf(name);
  if (steps.includes("..")) throw refusal(name, "would land outside the image");
  if (type === "unknown") throw refusal(name, "is a sparse file, or of an unknown type");
  if (`${name}${target}`.includes("\ufffd")) throw refusal(name, "has a name that is not UTF-8");
  const isLong = (text: string, maxBytes: number): boolean => Buffer.byteLength(text) > maxBytes;
  if (isLong(name, MAX_PATH_BYTES) || steps.some((step) => isLong(step, MAX_NAME_BYTES))) {
    throw refusal(name, "has too long a path");
  }
  if (isLong(target, MAX_TARGET_BYTES) || (type === "symlink" && target === "")) {
    throw refusal(name, "is a link with an empty or too long a target");
  }
  if (![uid, gid].every((id) => Number.isInteger(id) && id >= 0 && id <= MAX_ID)) {
    throw refusal(name, "has no valid owner");
  }
  return steps;
}
