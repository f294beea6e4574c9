/** Turns any upload into one tar with no layers, whiteouts or paths through links. */
import { InputError, quote } from "../job-file/errors.ts";
import { messageOf } from "../runtime/log.ts";
import { StorageFull } from "../runtime/ports.ts";
import { decompress } from "./compression.ts";
import { checked, FileTree, type Inode, type StoredTarEntry } from "./file-tree.ts";
import { describeBytes, type ImageLimits } from "./limits.ts";
import type { ImageConfig } from "./manifest.ts";
import { findSavedImage } from "./saved-image.ts";
import type { Spool } from "./spool.ts";
import { type Bytes, readTar, type TarEntry, writeTar } from "./tar.ts";

const BLOCK_BYTES = 4096;
/** All paths are in memory at once. This much for each entry that is allowed. */
const MEAN_PATH_CHARS = 200;

interface Flattened {
  readonly config: ImageConfig;
  readonly diskBytes: number;
  /** Reads from the spool. The same files give the same bytes, however they were packed. */
  readonly tar: Bytes;
}

export async function flatten(
  upload: Bytes,
  spool: Spool,
  limits: ImageLimits,
): Promise<Flattened> {
  let tree = new FileTree(limits.entries);
  for (const entry of await new Intake(spool, limits).read(upload, "it")) {
    // In a layer a leading slash is the image's root, but here it is that of whoever made the tar.
    if (entry.name.startsWith("/") || (entry.type === "link" && entry.target.startsWith("/"))) {
      throw new InputError(`the entry ${quote(entry.name)} would land outside the image`);
    }
    tree.add(entry);
  }
  const saved = await findSavedImage({ tree, spool });
  if (saved) {
    tree = new FileTree(limits.entries);
    const intake = new Intake(spool, limits);
    for (const [at, layer] of saved.layers.entries()) {
      tree.applyLayer(await intake.read(spool.read(layer), `its layer ${at + 1}`));
    }
  }
  const inodes = new Set<Inode>();
  for (const [, inode] of tree.walk()) inodes.add(inode);
  if (inodes.size === 0) throw new InputError("it holds no files");
  let blocks = 0;
  for (const inode of inodes) {
    blocks += inode.type === "file" ? Math.ceil(inode.size / BLOCK_BYTES) : 1;
  }
  return {
    config: saved?.config ?? { env: {}, command: [] },
    diskBytes: blocks * BLOCK_BYTES,
    tar: writeTar(entriesOf(tree, spool)),
  };
}

/** Reads archives into the spool, within one allowance for them all. */
class Intake {
  readonly #spool: Spool;
  readonly #limits: ImageLimits;
  #bytes = 0;
  #entries = 0;
  #pathChars = 0;

  constructor(spool: Spool, limits: ImageLimits) {
    this.#spool = spool;
    this.#limits = limits;
  }

  async read(archive: Bytes, subject: string): Promise<StoredTarEntry[]> {
    const entries: StoredTarEntry[] = [];
    try {
      for await (const { content, ...entry } of readTar(this.#counted(decompress(archive)))) {
        this.#admit(entry);
        const extent = content ? await this.#spool.append(content) : { offset: 0, size: 0 };
        entries.push({ ...entry, ...extent });
      }
    } catch (error) {
      const isOurs = error instanceof StorageFull || (error as NodeJS.ErrnoException).syscall;
      if (error instanceof InputError || isOurs) throw error;
      if (entries.length === 0 && /^Invalid tar|^Unexpected end of data/.test(messageOf(error))) {
        throw new InputError(`${subject} is not a tar archive, or is cut short`);
      }
      throw new InputError(`${subject} is damaged or cut short: ${messageOf(error)}`);
    }
    return entries;
  }

  #admit(entry: Omit<TarEntry, "content">): void {
    const { entries, unpackedBytes } = this.#limits;
    checked(entry);
    if (entry.size > unpackedBytes) throw this.#tooLarge();
    this.#pathChars += entry.name.length + entry.target.length;
    if (++this.#entries > entries || this.#pathChars > entries * MEAN_PATH_CHARS) {
      throw new InputError(`it has too many files: the limit is ${entries.toLocaleString("en")}`);
    }
  }

  async *#counted(bytes: Bytes): AsyncGenerator<Uint8Array> {
    for await (const chunk of bytes) {
      this.#bytes += chunk.length;
      if (this.#bytes > this.#limits.unpackedBytes) throw this.#tooLarge();
      yield chunk;
    }
  }

  #tooLarge(): InputError {
    return new InputError(
      `it unpacks to over the limit of ${describeBytes(this.#limits.unpackedBytes)}`,
    );
  }
}

function* entriesOf(tree: FileTree, spool: Spool): Generator<TarEntry> {
  const firstNames = new Map<Inode, string>();
  for (const [name, inode] of tree.walk()) {
    const { mode, uid, gid, mtime } = inode.type === "directory" ? inode.attributes : inode;
    const entry = { name, mode, uid, gid, mtime, size: 0, target: "" };
    const first = firstNames.get(inode);
    if (inode.type === "directory") yield { ...entry, type: "directory" };
    else if (inode.type === "symlink") yield { ...entry, type: "symlink", target: inode.target };
    else if (first !== undefined) yield { ...entry, type: "link", target: first };
    else {
      firstNames.set(inode, name);
      yield { ...entry, type: "file", size: inode.size, content: spool.read(inode) };
    }
  }
}
