/** What a shell puts in a journal: a format byte, then msgpack values back to back. */

import { decodeMulti, Encoder } from "@msgpack/msgpack";
import { bounded } from "../../protocol/msgpack-bounds.ts";
import { checkVersion, StorageUnreadable } from "../../protocol/stored-format.ts";
import { messageOf } from "../log.ts";

const FORMAT = 1;
const HEADER = Uint8Array.of(FORMAT);

/** Each write is the packed array of one step's records. */
export function encodeEntry(writes: readonly Uint8Array[]): Uint8Array {
  return Buffer.concat([HEADER, ...writes]);
}

export function decodeEntry(entry: Uint8Array, place: string): unknown[] {
  return decodeValues(entry, place).flat();
}

/** A snapshot may be huge, so it is never copied. Room that it leaves untouched costs nothing. */
export function encodeSnapshot(snapshot: unknown, roomBytes = 0): Uint8Array {
  const encoder = new Encoder({ ignoreUndefined: true, initialBufferSize: roomBytes + 4096 });
  // A small number is its own byte, and the array's head is one more.
  return encoder.encodeSharedRef([FORMAT, snapshot]).subarray(1);
}

export function decodeSnapshot(bytes: Uint8Array): unknown {
  return decodeValues(bytes, "the journal's snapshot")[0];
}

function decodeValues(bytes: Uint8Array, place: string): unknown[] {
  checkVersion(place, bytes[0], FORMAT);
  try {
    return [...decodeMulti(bounded(bytes.subarray(1)))];
  } catch (error) {
    throw new StorageUnreadable(`${place} is damaged: ${messageOf(error)}`);
  }
}
