/**
 * The file `reserve` holds nothing but room, which services take from it when the disk is full.
 * Journals may take half. The rest is for starting and stopping, cancelling and revoking.
 */
import { execFile } from "node:child_process";
import { readdirSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { DEFAULT_PATH } from "../../host/launch/command.ts";
import { orUndefined } from "../../host/system/errors.ts";
import { lackOf, roomOf } from "../../runtime/disk-room.ts";
import { type Logger, messageOf } from "../../runtime/log.ts";
import { RESERVED_BYTES } from "../../runtime/nats/server-files.ts";
import { type Journal, StorageFull } from "../../runtime/ports.ts";

const USUAL_BYTES = 64 << 20;
const MAX_DISK_SHARE = 1 / 4;
/** Little is given up at a time, as whatever filled the disk may take that too. */
const SLICE_BYTES = 1 << 20;
const REFILL_MS = 10_000;

const pathOf = (dir: string): string => join(dir, "reserve");
const sizeOf = (path: string): number => orUndefined(() => statSync(path).size) ?? 0;

/** A journal in a file is copied as it is opened. */
function fullSize(dir: string): number {
  const folder = join(dir, "journals");
  const names = orUndefined(() => readdirSync(folder, { recursive: true, encoding: "utf8" })) ?? [];
  const journalBytes = names.reduce((sum, name) => sum + sizeOf(join(folder, name)), 0);
  const bytes = Math.min(USUAL_BYTES + 2 * journalBytes, roomOf(dir).totalBytes * MAX_DISK_SHARE);
  return bytes - (bytes % SLICE_BYTES);
}

/** False if nothing is left above `keptBytes`. */
function giveUp(dir: string, bytes: number, keptBytes: number): boolean {
  const size = sizeOf(pathOf(dir));
  if (size <= keptBytes) return false;
  truncateSync(pathOf(dir), Math.floor(Math.max(size - bytes, keptBytes)));
  return true;
}

/** For what must not be refused. `isForNats`: its store is written only while more is free. */
export function makeRoom(dir: string, isForNats = true): void {
  orUndefined(() => {
    const lacking = (isForNats ? RESERVED_BYTES : 0) + SLICE_BYTES - roomOf(dir).ownBytes;
    if (lacking > 0) giveUp(dir, lacking + SLICE_BYTES, 0);
  });
}

/** `share` is how much of the reserve its writes may take. Opening it may take all. */
export function withReserve(journal: Journal, dir: string, share: "half" | "all"): Journal {
  async function insist<Result>(write: () => Promise<Result>, mayTake: typeof share) {
    for (let bytes = SLICE_BYTES; ; bytes *= 2) {
      try {
        return await write();
      } catch (error) {
        if (!(error instanceof StorageFull)) throw error;
        const size = fullSize(dir);
        // The store may be on another disk.
        if (roomOf(dir).ownBytes > size) throw error;
        if (!giveUp(dir, bytes, mayTake === "half" ? size / 2 : 0)) throw error;
      }
    }
  }
  return {
    async open(term) {
      const opened = await insist(() => journal.open(term), "all");
      if (opened === "fenced") return opened;
      const { writer } = opened;
      return {
        ...opened,
        writer: {
          append: (entry) => insist(() => writer.append(entry), share),
          compact: (snapshot, erases) => writer.compact(snapshot, erases),
          close: () => writer.close(),
        },
      };
    },
  };
}

/** Never so far that the disk becomes low. */
async function refill(dir: string): Promise<void> {
  const path = pathOf(dir);
  const size = sizeOf(path);
  const wanted = Math.floor(Math.min(fullSize(dir), size - lackOf(roomOf(dir))));
  if (wanted < size + SLICE_BYTES) return;
  writeFileSync(path, "", { flag: "a", mode: 0o600 });
  // It claims the blocks without writing them, which Node cannot do.
  await promisify(execFile)("fallocate", ["-l", `${wanted}`, path], {
    env: { PATH: DEFAULT_PATH },
  });
}

/** Makes the file, and fills it again as there is room. Returns a function that stops it. */
export function keepReserve(dir: string, log: Logger): () => void {
  let isTold = false;
  const tend = (): void =>
    void refill(dir).catch((error: unknown) => {
      if (!isTold) log.warn({ problem: messageOf(error) }, "cannot set room aside on the disk");
      isTold = true;
    });
  tend();
  const timer = setInterval(tend, REFILL_MS).unref();
  return () => clearInterval(timer);
}
