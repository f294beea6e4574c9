/** How much room a disk has, and how much of it tasks must leave alone. */
import { statfsSync } from "node:fs";

const MARGIN_SHARE = 1 / 8;
const MAX_MARGIN_BYTES = 256 * 2 ** 20;
/** ext4 counts this much as free, and keeps it even from root. */
const KERNEL_SHARE = 1 / 50;
const MAX_KERNEL_BYTES = 16 * 2 ** 20;

const FILLING_SHARE = 1 / 10;
const MAX_FILLING_BYTES = 5 * 2 ** 30;

export interface Room {
  readonly totalBytes: number;
  /** For any user. */
  readonly freeBytes: number;
  /** For this process, which is more if it is root's and the file system keeps some for root. */
  readonly ownBytes: number;
  /** With less than this free the disk is short, and with less than twice this it is low. */
  readonly marginBytes: number;
}

export function roomOf(path: string): Room {
  const { blocks, bavail, bfree, bsize } = statfsSync(path);
  // A file system with no limit, such as ramfs, gives no size.
  const [totalBytes, freeBytes] = blocks ? [blocks * bsize, bavail * bsize] : [Infinity, Infinity];
  const rootBytes = bfree * bsize - Math.min(totalBytes * KERNEL_SHARE, MAX_KERNEL_BYTES);
  const ownBytes = rootBytes > freeBytes && process.geteuid?.() === 0 ? rootBytes : freeBytes;
  const marginBytes = Math.min(totalBytes * MARGIN_SHARE, MAX_MARGIN_BYTES);
  return { totalBytes, freeBytes, ownBytes, marginBytes };
}

export function isShort({ freeBytes, marginBytes }: Room): boolean {
  return freeBytes < marginBytes;
}

/** Low, or soon to be: time to tell an admin. */
export function isFilling(room: Room): boolean {
  const leastBytes = Math.min(room.totalBytes * FILLING_SHARE, MAX_FILLING_BYTES);
  return room.freeBytes < leastBytes || lackOf(room) > 0;
}

/** How much must be freed for the disk not to be low. Not positive, unless it is. */
export function lackOf({ freeBytes, marginBytes }: Room): number {
  return 2 * marginBytes - freeBytes;
}
