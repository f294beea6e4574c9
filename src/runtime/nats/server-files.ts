/** The store of a nats-server that allot has configured, as a process on the same machine sees it. */
import { closeSync, existsSync, fdatasync, openSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { codeOf } from "../../protocol/errors.ts";
import { StorageUnreadable } from "../../protocol/stored-format.ts";
import { roomOf } from "../disk-room.ts";
import { syncFolder } from "../files.ts";
import { StorageFull } from "../ports.ts";

/** Left free for the server's own files. */
export const RESERVED_BYTES = 8 << 20;
/** No disk is written fast enough to lose this much room in this time, so it need not be asked. */
const ROOMY_BYTES = 2 ** 32;
const ROOMY_FOR_MS = 100;

export class ServerFiles {
  readonly dir: string;
  /** Whether the server syncs each write before it acknowledges it. */
  readonly syncsItself: () => boolean;
  /** For each stream, its folder and the newest block that was synced. Older ones do not grow. */
  readonly #synced = new Map<string, { folder: string; block: number }>();
  #roomyUntilMs = 0;

  constructor(storeDir: string, syncsItself: () => boolean) {
    this.dir = storeDir;
    this.syncsItself = syncsItself;
  }

  folderOf(stream: string): string | undefined {
    const root = join(this.dir, "jetstream");
    const accounts = existsSync(root) ? readdirSync(root) : [];
    return accounts.map((account) => join(root, account, "streams", stream)).find(existsSync);
  }

  /** On 2.9, a stream that meets a full disk stops answering even once there is room. */
  checkRoom(bytes: number): void {
    const nowMs = performance.now();
    if (nowMs < this.#roomyUntilMs) return;
    const { ownBytes } = roomOf(this.dir);
    if (ownBytes > ROOMY_BYTES) this.#roomyUntilMs = nowMs + ROOMY_FOR_MS;
    if (ownBytes < RESERVED_BYTES + bytes) {
      throw new StorageFull(`no room on the disk that holds ${this.dir}`);
    }
  }

  /**
   * Makes durable all that the server has acknowledged of a stream, which it has by then written
   * to `msgs/N.blk`. Its other files there are indexes, which it builds again.
   */
  async sync(stream: string): Promise<void> {
    if (this.syncsItself()) return;
    const { folder, block } = this.#synced.get(stream) ?? (await this.#syncDefinition(stream));
    const messages = `${folder}/msgs`;
    // Blocks are numbered in turn and removed oldest first, so the folder need seldom be listed.
    const isNewest = !existsSync(`${messages}/${block + 1}.blk`);
    if (isNewest && (await syncFile(`${messages}/${block}.blk`))) return;
    const blocks = readdirSync(messages)
      .flatMap((name) => (name.endsWith(".blk") ? Number.parseInt(name, 10) : []))
      .sort((a, b) => a - b);
    const newest = blocks.at(-1) ?? 0;
    // A stream that was made anew counts from 1 again.
    const from = newest < block ? 0 : block;
    for (const each of blocks) if (each >= from) await syncFile(join(messages, `${each}.blk`));
    if (newest !== block) await syncFolder(messages);
    this.#synced.set(stream, { folder, block: newest });
  }

  /** The next `sync` covers the whole stream, as it must once that was made or changed. */
  forget(stream: string): void {
    this.#synced.delete(stream);
  }

  async #syncDefinition(stream: string): Promise<{ folder: string; block: number }> {
    const folder = this.folderOf(stream);
    if (folder === undefined) {
      throw new StorageUnreadable(
        `the NATS server does not sync its writes, and its stream ${stream} is not in ${this.dir} ` +
          "for this service to sync. Run the service on that server's machine.",
      );
    }
    for (const name of ["meta.inf", "meta.sum"]) await syncFile(join(folder, name));
    for (let at = folder; at.length >= dirname(this.dir).length; at = dirname(at)) {
      await syncFolder(at);
      if (at === dirname(at)) break;
    }
    return { folder, block: 0 };
  }
}

const syncData = promisify(fdatasync);

/** False if the server has removed it, as a block that nobody needs. */
async function syncFile(path: string): Promise<boolean> {
  let fd: number;
  try {
    // Only the sync waits for the disk, so only that is worth a trip to the thread pool.
    fd = openSync(path, "r");
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
    return false;
  }
  try {
    await syncData(fd);
    return true;
  } finally {
    closeSync(fd);
  }
}
