import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeFrame, encodeFrame } from "../../src/protocol/codec.ts";
import { isSameData } from "../../src/protocol/collections.ts";
import { seed } from "../support/wait.ts";

test("data is the same just if it reads the same as JSON", () => {
  const leaf = fc.constantFrom(0, 1, "1", null, false);
  const around = (part) =>
    fc.oneof(
      part,
      fc.array(part, { maxLength: 2 }),
      fc.record({ a: part, b: fc.option(part, { nil: undefined }) }, { requiredKeys: [] }),
    );
  const data = around(around(leaf));
  fc.assert(
    fc.property(data, data, (a, b) => {
      expect(isSameData(a, b)).toBe(JSON.stringify(a) === JSON.stringify(b));
      expect(isSameData(a, JSON.parse(JSON.stringify(a)))).toBe(true);
    }),
    { seed: seed(), numRuns: 1000 },
  );
});

test("frames that share a buffer do not overwrite each other", () => {
  const frames = Array.from({ length: 300 }, (_, epoch) => ({
    type: "hello",
    nonce: "n".repeat((epoch * 37) % 3000),
    epoch,
  }));
  expect(frames.map(encodeFrame).map((bytes) => decodeFrame(bytes).frame)).toEqual(frames);
});
