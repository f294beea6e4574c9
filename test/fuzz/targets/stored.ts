/** What is read back from a disk or from NATS. */

import assert from "node:assert/strict";
import { crc32 } from "node:zlib";
import { pack } from "../../../src/protocol/codec.ts";
import { StorageUnreadable } from "../../../src/protocol/stored-format.ts";
import { decodeFile, encodeFile } from "../../../src/runtime/embedded/journal-format.ts";
import { decodeLease, encodeLease } from "../../../src/runtime/lease-format.ts";
import { encodePart, replay } from "../../../src/runtime/nats/journal-format.ts";
import { decodeEntry, decodeSnapshot, encodeEntry } from "../../../src/runtime/shell/records.ts";
import type { Target } from "../inputs.ts";
import { MSGPACK_WORDS } from "./wire.ts";

const entry = encodeEntry([pack([{ type: "start", id: "1.1" }]), pack([[1, null, 2.5]])]);

const part = { kind: "entry", part: 0, parts: 1, term: 1, base: 0, writer: "ab".repeat(8) };
const PARTS = [
  { ...part, kind: "takeover" },
  { ...part, kind: "snapshot", parts: 2 },
  { ...part, kind: "snapshot", parts: 2, part: 1 },
  { ...part, base: 3 },
  { ...part, base: 4 },
];
const BETWEEN_MESSAGES = "\xfe\xfd";

/** The header's checksum, and those of the records as far as their lengths lead. */
function repairJournal(file: Buffer): Buffer {
  if (file.length >= 28) file.writeUInt32LE(crc32(file.subarray(0, 24)), 24);
  for (let at = 28; at + 12 <= file.length; at += 12 + file.readUInt32LE(at)) {
    file.writeUInt32LE(crc32(file.subarray(at + 12, at + 12 + file.readUInt32LE(at))), at + 4);
    file.writeUInt32LE(crc32(file.subarray(at, at + 8), at), at + 8);
  }
  return file;
}

export const STORED_TARGETS: Record<string, Target> = {
  "journal-files": {
    samples: [
      encodeFile({ term: 3, snapshot: entry, entries: [entry, entry] }),
      Buffer.concat([encodeFile({ term: 1, snapshot: null, entries: [entry] }), Buffer.alloc(40)]),
    ],
    repair: repairJournal,
    refusal: StorageUnreadable,
    parse(input) {
      const contents = decodeFile(input, "journal");
      assert.deepEqual(decodeFile(encodeFile(contents), "journal"), contents);
    },
  },
  "journal-streams": {
    samples: [PARTS],
    encode(parts: object[]) {
      const messages = parts.map((it) => encodePart({ ...it, payload: entry } as never));
      const texts = messages.map((message) => message.toString("latin1"));
      return Buffer.from(texts.join(BETWEEN_MESSAGES), "latin1");
    },
    words: [Buffer.from(BETWEEN_MESSAGES, "latin1")],
    refusal: StorageUnreadable,
    parse(input) {
      const texts = input.toString("latin1").split(BETWEEN_MESSAGES);
      const messages = texts.map((text) => (text === "" ? null : Buffer.from(text, "latin1")));
      replay("stream", 1 + (input.length % 2), messages);
    },
  },
  "journal-entries": {
    samples: [entry],
    words: MSGPACK_WORDS,
    refusal: StorageUnreadable,
    parse: (input) => [decodeEntry(input, "entry"), decodeSnapshot(input)],
  },
  leases: {
    samples: [JSON.parse(encodeLease(7, "master-1"))],
    refusal: StorageUnreadable,
    parse: (input) => assert(decodeLease(input.toString(), "lease").revision > 0),
  },
};
