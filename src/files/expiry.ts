/** Which of users' files may go from the store, and their removal. */
import { ensure } from "../protocol/collections.ts";
import type { FilesInUse } from "../protocol/files.ts";
import type { Blobs } from "../runtime/ports.ts";
import { parseResultName, parseSentName, resultsPrefix, sentName } from "./names.ts";

const DAY_MS = 24 * 3600_000;
export const KEPT_DAYS = 14;
/** Its job may be about to be submitted. */
const JUST_SENT_MS = 10 * 60_000;

export type Listed = Awaited<ReturnType<Blobs["list"]>>;

/** One archive that was sent, or all the results of one job. */
interface Group {
  readonly prefix: string;
  readonly isSent: boolean;
  readonly names: string[];
  bytes: number;
  usedAt: number;
}

/** The one that was used longest ago comes first. */
function groupsOf(listed: Listed): Group[] {
  const groups = new Map<string, Group>();
  for (const { name, bytes, storedAt } of listed) {
    const [sent, result] = [parseSentName(name), parseResultName(name)];
    const prefix = sent ? sentName(sent) : result && resultsPrefix(result);
    if (prefix === undefined) continue;
    const empty = { prefix, isSent: sent !== undefined, names: [], bytes: 0, usedAt: 0 };
    const group = ensure(groups, prefix, (): Group => empty);
    // Without its manifest an archive is not there, so a removal that is cut short leaves no half.
    if (name === `${prefix}manifest`) group.names.unshift(name);
    else group.names.push(name);
    group.bytes += bytes;
    group.usedAt = Math.max(group.usedAt, storedAt);
  }
  return [...groups.values()].sort((a, b) => a.usedAt - b.usedAt);
}

/** Of a sent archive. If not, its upload is under way, or was broken off. */
function isWhole({ prefix, names }: Group): boolean {
  return names[0] === `${prefix}manifest`;
}

function testOfUse({ sent, collecting }: FilesInUse): (group: Group) => boolean {
  const archives = new Set(sent.map(([user, digest]) => sentName({ user, digest })));
  const jobs = new Set(collecting);
  return ({ prefix, isSent }) =>
    isSent ? archives.has(prefix) : jobs.has(prefix.split("/").at(-2) ?? "");
}

async function* nothing(): AsyncGenerator<Uint8Array> {}

/** Its age counts from now. `prefix` is that of a sent archive. */
export function noteUse(blobs: Blobs, prefix: string): Promise<void> {
  return blobs.put(`${prefix}used`, nothing());
}

async function remove(blobs: Blobs, { names }: Group): Promise<void> {
  for (const name of names) await blobs.remove(name);
}

/** Nothing goes unless the scheduler has said that no job needs it. */
export async function removeExpired(
  blobs: Blobs,
  listed: Listed,
  inUse: () => Promise<FilesInUse>,
  nowMs: number,
): Promise<void> {
  const idle = groupsOf(listed).filter(({ usedAt }) => nowMs - usedAt > DAY_MS);
  if (idle.length === 0) return;
  const isNeeded = testOfUse(await inUse());
  for (const group of idle) {
    const { prefix, isSent, usedAt } = group;
    const isBroken = isSent && !isWhole(group);
    if (isBroken || (!isNeeded(group) && nowMs - usedAt > KEPT_DAYS * DAY_MS)) {
      await remove(blobs, group);
    } else if (isSent && isNeeded(group)) {
      await noteUse(blobs, prefix);
    }
  }
}

/** Of what was sent and is not needed, which its user can send again. Returns the names that went. */
export async function removeUnused(
  blobs: Blobs,
  listed: Listed,
  inUse: () => Promise<FilesInUse>,
  { bytes, nowMs }: { bytes: number; nowMs: number },
): Promise<string[]> {
  const idle = groupsOf(listed).filter(
    (group) => isWhole(group) && nowMs - group.usedAt > JUST_SENT_MS,
  );
  if (idle.length === 0) return [];
  const isNeeded = testOfUse(await inUse());
  const removed: string[] = [];
  for (const group of idle.filter((each) => !isNeeded(each))) {
    if (bytes <= 0) break;
    await remove(blobs, group);
    removed.push(...group.names);
    bytes -= group.bytes;
  }
  return removed;
}
