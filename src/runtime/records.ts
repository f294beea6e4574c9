/** What a shell puts in a journal: a format byte, then msgpack values back to back. */
import { decodeMulti } from "@msgpack/msgpack";
import { pack } from "../protocol/codec.ts";
import { bounded } from "../protocol/msgpack-bounds.ts";
import { messageOf } from "./log.ts";
import { StorageUnreadable } from "./ports.ts";

const FORMAT = 1;
const HEADER = Uint8Array.of(FORMAT);

/** Each write is the packed array of one step's records. */
export function encodeEntry(writes: readonly Uint8Array[]): Uint8Array {
  return Buffer.concat([HEADER, ...writes]);
}

export function decodeEntry(entry: Uint8Array, place: string): unknown[] {
  return decodeValues(entry, place).flat();
}

export function encodeSnapshot(snapshot: unknown): Uint8Array {
  return Buffer.concat([HEADER, pack(snapshot)]);
}

export function decodeSnapshot(bytes: Uint8Array): unknown {
  return decodeValues(bytes, "the journal's snapshot")[0];
}

function decodeValues(bytes: Uint8Array, place: string): unknown[] {
  if (bytes[0] !== FORMAT) {
    throw new StorageUnreadable(
      `${place} has format ${bytes[0]}, and this version of allot reads format ${FORMAT}`,
    );
  }
  try {
    return [...decodeMulti(bounded(bytes.subarray(1)))];
  } catch (error) {
    throw new StorageUnreadable(`${place} is damaged: ${messageOf(error)}`);
  }
}
