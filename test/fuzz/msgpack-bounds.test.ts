import { ExtData, encode } from "@msgpack/msgpack";
import fc from "fast-check";
import { expect, test } from "vitest";
import { bounded } from "../../src/protocol/msgpack-bounds.ts";
import { seed } from "../support/wait.ts";

const hex = (text) => Buffer.from(text, "hex");

test("whatever the encoder writes is within bounds, and a long array after it is still seen", () => {
  const lengths = fc.constantFrom(0, 1, 2, 4, 8, 16, 40, 300, 70_000);
  const filled = lengths.map((length) => new Uint8Array(length).fill(0xdd));
  const wide = fc.oneof(
    filled,
    filled.map((bytes) => new ExtData(1, bytes)),
    lengths.map((length) => "ݝ".repeat(length)),
    lengths.map((length) => Array(length).fill(0xdd)),
    fc.integer({ min: -53, max: 52 }).map((bits) => Math.sign(bits) * 2 ** Math.abs(bits)),
  );
  const check = (value) => {
    const bytes = encode(value);
    expect(() => bounded(Buffer.concat([bytes, bytes]))).not.toThrow();
    expect(() => bounded(Buffer.concat([bytes, hex("dcffff")]))).toThrow("more values");
  };
  fc.assert(fc.property(fc.array(fc.oneof(fc.jsonValue(), wide)), check), { seed: seed() });
});

test("depth is limited, and breadth is not", () => {
  expect(() => bounded(hex(`${"91".repeat(129)}00`))).toThrow("too deeply");
  expect(() => bounded(hex(`${"91".repeat(128)}00`))).not.toThrow();
  expect(() => bounded(encode(Array(1000).fill([[1]])))).not.toThrow();
  expect(() => bounded(hex("919100".repeat(1000)))).not.toThrow();
});
