/**
 * The ends of logs in the cluster's store. Many share one blob, a pack: a line of JSON that lists
 * them, and then their bytes in that order.
 *
 * A pack is named `output/AGENT/USER/TIME-RANDOM`. An agent writes only under its own id, and
 * readers look only under that of the agent that ran the task. `TIME` is when the first of its
 * tasks ended, by that agent's clock, so a task's end leads to its pack.
 */
import { randomBytes } from "node:crypto";
import { toToken } from "../../protocol/address.ts";
import { parseStored, storedText } from "../../runtime/stored.ts";
import { packFormat } from "./pack-format.ts";

export const OUTPUT_PREFIX = "output/";
/** A pack is closed once it has this much, so it holds at most one more log's end. */
export const FULL_PACK_BYTES = 1 << 20;

/** An agent names its own packs, and says what is in them, so none is trusted to be small. */
export const MAX_PACK_BYTES = 4 * FULL_PACK_BYTES;

export interface LogEnd {
  readonly name: string;
  readonly size: number;
  readonly bytes: Uint8Array;
}

/** Where a log's end is, counted from after the first line. That holds as the pack grows. */
export interface Packed {
  readonly size: number;
  readonly at: number;
  readonly length: number;
}

export function packPrefix(agentId: string, user: string): string {
  return `${OUTPUT_PREFIX}${toToken(agentId)}/${toToken(user)}/`;
}

export function newPackName(agentId: string, user: string, endedAt: number): string {
  return `${packPrefix(agentId, user)}${endedAt}-${randomBytes(4).toString("hex")}`;
}

export function isPackOf(agentId: string, name: string): boolean {
  return /^output\/([\w-]+)\/[\w-]*\/\d+-[0-9a-f]{8}$/.exec(name)?.[1] === toToken(agentId);
}

export function parsePackName(name: string): { user: string; firstEndedAt: number } {
  const [, , user = "", last = ""] = name.split("/");
  return { user, firstEndedAt: Number.parseInt(last, 10) || 0 };
}

export function encodePack(ends: readonly LogEnd[]): Buffer {
  const logs = ends.map(({ name, size, bytes }): [string, number, number] => [
    name,
    size,
    bytes.length,
  ]);
  const line = `${storedText(packFormat, { logs }).trimEnd()}\n`;
  return Buffer.concat([Buffer.from(line), ...ends.map(({ bytes }) => bytes)]);
}

/** `start` holds at least the first line. */
export function indexOfPack(start: Buffer, name: string): Map<string, Packed> {
  const { logs } = parseStored(packFormat, start.toString("utf8", 0, start.indexOf("\n")), name);
  let at = 0;
  const index = new Map<string, Packed>();
  for (const [log, size, length] of logs) {
    index.set(log, { size, at, length });
    at += length;
  }
  return index;
}
