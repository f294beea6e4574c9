/**
 * A journal as the messages of a stream. An entry or a snapshot is a run of parts, and counts only
 * once its last part is there. Each message, little-endian, is:
 *
 *   format u8, kind u8, part u32, parts u32, term f64, base f64, writer 8 bytes, payload
 */
import { checkVersion } from "../../protocol/stored-format.ts";

const FORMAT = 1;
/** No release will go past this. Text, JSON, gzip and Snappy all begin with a higher byte. */
const LAST_FORMAT = 8;
const KINDS = ["takeover", "entry", "snapshot"] as const;
export const PART_HEADER_BYTES = 34;

export interface Part {
  readonly kind: (typeof KINDS)[number];
  readonly part: number;
  readonly parts: number;
  readonly term: number;
  /** Where the writer's last confirmed write ended. An entry since then was given up on. */
  readonly base: number;
  /** Sixteen hex digits, new at each takeover. */
  readonly writer: string;
  readonly payload: Uint8Array;
}

export function encodePart(part: Part): Buffer {
  const bytes = Buffer.allocUnsafe(PART_HEADER_BYTES + part.payload.length);
  bytes[0] = FORMAT;
  bytes[1] = KINDS.indexOf(part.kind);
  bytes.writeUInt32LE(part.part, 2);
  bytes.writeUInt32LE(part.parts, 6);
  bytes.writeDoubleLE(part.term, 10);
  bytes.writeDoubleLE(part.base, 18);
  bytes.write(part.writer, 26, "hex");
  bytes.set(part.payload, PART_HEADER_BYTES);
  return bytes;
}

/** Someone else has published it to the journal's subject. Readers and writers pass over it. */
export function isForeign(data: Uint8Array): boolean {
  return (data[0] ?? Infinity) > LAST_FORMAT;
}

/** Undefined for a part that is damaged. */
export function decodePart(data: Uint8Array, stream: string, seq: number): Part | undefined {
  const bytes = Buffer.from(data.buffer, data.byteOffset, data.length);
  if (!bytes[0]) return undefined;
  checkVersion(`message ${seq} of the NATS stream ${stream}`, bytes[0], FORMAT);
  const kind = KINDS[bytes[1] ?? -1];
  if (!kind || bytes.length < PART_HEADER_BYTES) return undefined;
  return {
    kind,
    part: bytes.readUInt32LE(2),
    parts: bytes.readUInt32LE(6),
    term: bytes.readDoubleLE(10),
    base: bytes.readDoubleLE(18),
    writer: bytes.toString("hex", 26, PART_HEADER_BYTES),
    payload: bytes.subarray(PART_HEADER_BYTES),
  };
}

/**
 * `messages` holds the stream from `firstSeq` on, with null for each one that is not there. With
 * `missingSeq`, the contents are those that come before that.
 */
export function replay(
  stream: string,
  firstSeq: number,
  messages: readonly (Uint8Array | null)[],
): { snapshot: Uint8Array | null; entries: Uint8Array[]; missingSeq: number | undefined } {
  let snapshot: Uint8Array | null = null;
  let entries: Uint8Array[] = [];
  let lastEntrySeq = 0;
  let run: Uint8Array[] = [];
  /** Harmless only if a snapshot follows. */
  let missingSeq = firstSeq > 1 ? firstSeq - 1 : undefined;
  for (const [index, data] of messages.entries()) {
    if (data && isForeign(data)) continue;
    const seq = firstSeq + index;
    const decoded = data && decodePart(data, stream, seq);
    if (!decoded) {
      missingSeq ??= seq;
      run = [];
      continue;
    }
    const { kind, part, parts, base, payload } = decoded;
    if (part === 0) run = [];
    if (kind === "takeover" || part !== run.length || run.push(payload) < parts) continue;
    const whole = parts === 1 ? payload : Buffer.concat(run);
    if (kind === "snapshot") {
      [snapshot, entries, missingSeq] = [whole, [], undefined];
    } else if (missingSeq === undefined) {
      if (lastEntrySeq > base) entries.pop();
      entries.push(whole);
      lastEntrySeq = seq;
    }
  }
  return { snapshot, entries, missingSeq };
}
