/**
 * A journal file, little-endian: a header, the snapshot as a record if there is one, a record for
 * each entry, then zeros.
 *
 *   header  "ALLOTJNL", format u32, has a snapshot u32, term f64, CRC-32 of all that u32
 *   record  length u32, CRC-32 of the payload u32, CRC-32 of both (seeded by the offset) u32, payload
 */

import { crc32 } from "node:zlib";
import { checkVersion } from "../../protocol/stored-format.ts";
import { type Findings, type JournalContents, unlessDamaged } from "../ports.ts";

const MAGIC = "ALLOTJNL";
const FORMAT = 1;
const HEADER_BYTES = 28;
const RECORD_HEADER_BYTES = 12;

export function encodeFile({ term, snapshot, entries }: JournalContents): Buffer {
  const header = Buffer.alloc(HEADER_BYTES);
  header.write(MAGIC, "latin1");
  header.writeUInt32LE(FORMAT, 8);
  header.writeUInt32LE(snapshot ? 1 : 0, 12);
  header.writeDoubleLE(term, 16);
  header.writeUInt32LE(crc32(header.subarray(0, 24)), 24);
  let offset = HEADER_BYTES;
  const records = (snapshot ? [snapshot, ...entries] : entries).map((payload) => {
    const record = encodeRecord(payload, offset);
    offset += record.length;
    return record;
  });
  return Buffer.concat([header, ...records]);
}

export function encodeRecord(payload: Uint8Array, offset: number): Buffer {
  const record = Buffer.allocUnsafe(RECORD_HEADER_BYTES + payload.length);
  record.writeUInt32LE(payload.length, 0);
  record.writeUInt32LE(crc32(payload), 4);
  record.writeUInt32LE(crc32(record.subarray(0, 8), offset >>> 0), 8);
  record.set(payload, RECORD_HEADER_BYTES);
  return record;
}

/** Leaves out a torn last entry. `end` is the offset after the last record that was read. */
export function inspectFile(file: Buffer, path: string): Findings & { end: number } {
  const nothing = { term: 0, snapshot: null, entries: [], end: 0 };
  const damage = (offset: number, what: string) => `${path} is damaged at byte ${offset}: ${what}`;
  if (file.length < HEADER_BYTES || file.toString("latin1", 0, 8) !== MAGIC) {
    return { ...nothing, damage: damage(0, "it does not start as a journal does") };
  }
  // A newer format may lay out the rest of its header in another way.
  if (file.readUInt32LE(8) > FORMAT) checkVersion(path, file.readUInt32LE(8), FORMAT);
  if (file.readUInt32LE(24) !== crc32(file.subarray(0, 24)))
    return { ...nothing, damage: damage(0, "bad header") };

  const entries: Uint8Array[] = [];
  let end = HEADER_BYTES;
  for (let payload = recordAt(file, end); payload; payload = recordAt(file, end)) {
    entries.push(payload);
    end += RECORD_HEADER_BYTES + payload.length;
  }
  const term = file.readDoubleLE(16);
  // A snapshot is synced before its file is in use, so it is never merely torn.
  const snapshot = file.readUInt32LE(12) === 1 ? entries.shift() : null;
  if (snapshot === undefined)
    return { ...nothing, term, damage: damage(end, "the snapshot fails its checksum") };
  const found = { term, snapshot, entries, end };
  // Each record is synced before the next begins, so only the last can be torn.
  for (let later = end + 1; later + RECORD_HEADER_BYTES <= file.length; later++) {
    if (startsRecord(file, later))
      return { ...found, damage: damage(end, "a record fails its checksum") };
  }
  return { ...found, damage: undefined };
}

export function decodeFile(file: Buffer, path: string): JournalContents {
  return unlessDamaged(inspectFile(file, path));
}

function startsRecord(file: Buffer, offset: number): boolean {
  const length = file.readUInt32LE(offset);
  const checksum = file.readUInt32LE(offset + 8);
  if (length > file.length - offset || (length === 0 && checksum === 0)) return false;
  return checksum === crc32(file.subarray(offset, offset + 8), offset >>> 0);
}

function recordAt(file: Buffer, offset: number): Uint8Array | undefined {
  const start = offset + RECORD_HEADER_BYTES;
  if (start > file.length || !startsRecord(file, offset)) return undefined;
  const length = file.readUInt32LE(offset);
  const payload = file.subarray(start, start + length);
  const whole = payload.length === length && crc32(payload) === file.readUInt32LE(offset + 4);
  return whole ? payload : undefined;
}
