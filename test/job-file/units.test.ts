import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { formatArray, parseArray } from "../../src/job-file/array.ts";
import {
  formatResourceList,
  parseAmount,
  parseDuration,
  parseResourceList,
  parseSize,
  spellAmount,
} from "../../src/job-file/units.ts";
import { formatDuration } from "../../src/protocol/time.ts";

describe("durations", () => {
  test.each([
    ["500ms", 500],
    ["90s", 90_000],
    ["1h30m", 5_400_000],
    ["1H 30Min", 5_400_000],
    ["1.5h", 5_400_000],
    ["2d", 172_800_000],
    ["01:30:00", 5_400_000],
    ["2-00:00:00", 172_800_000],
    ["0", 0],
  ])("%s is %i ms", (text, ms) => expect(parseDuration(text)).toBe(ms));

  test.each([
    ["90", /no unit.*90s or 90m/],
    ["1h30", /not a duration/],
    ["10:00", /not a duration/],
    ["00:61:00", /not a duration/],
    ["-5s", /negative/],
    ["5 parsecs", /not a duration/],
    ["", /not a duration/],
    ["99999d", /limit/],
  ])("%j is refused", (text, message) => expect(() => parseDuration(text)).toThrow(message));

  test("what is formatted reads back exactly", () => {
    const ms = fc.integer({ min: 0, max: 3e11 });
    fc.assert(fc.property(ms, (n) => parseDuration(formatDuration(n)) === n));
  });
});

describe("amounts", () => {
  test.each([
    ["512M", 512],
    ["2G", 2048],
    ["2gb", 2048],
    ["1.5GiB", 1536],
    ["1 T", 2 ** 20],
    ["512k", 0.5],
  ])("%s is %d MiB", (text, mib) => expect(parseSize(text)).toBe(mib * 1000));

  test.each([
    ["mem", "512", /no unit.*512M or 512G/],
    ["mem", "1G512M", /not a size/],
    ["mem", "1,5G", /not a size/],
    ["mem", "-1G", /negative/],
    ["mem", "9999P", /too large/],
    ["cpus", "many", /not a number/],
    ["cpus", "0x10", /not a number/],
    ["cpus", "Infinity", /not a number/],
    ["cpus", "", /not a number/],
    ["cpus", "0.0001", /smallest/],
    ["gpus", "1.5", /whole/],
    ["gpus", "0.9999", /whole/],
  ])("%s of %j is refused", (name, text, message) => {
    expect(() => parseAmount(name, text)).toThrow(message);
  });

  test("what is spelled reads back exactly", () => {
    const amounts = fc.integer({ min: 1, max: 1e13 });
    const names = fc.constantFrom("cpus", "mem");
    fc.assert(
      fc.property(names, amounts, (name, n) => parseAmount(name, spellAmount(name, n)) === n),
    );
  });

  test("a list names each resource once, and keeps zeros", () => {
    expect(parseResourceList("CPU=0.5, memory=8G,gpus=0,licence=2")).toEqual({
      cpus: 500,
      mem: 8_192_000,
      gpus: 0,
      licence: 2000,
    });
    expect(() => parseResourceList("cpus=1,cpu=2")).toThrow(/twice/);
    expect(() => parseResourceList("4")).toThrow(/cpus=4,mem=8G/);
    expect(() => parseResourceList("constructor=1")).toThrow(/cannot be a name/);
    expect(formatResourceList({ cpus: 4, mem: 1536 })).toBe("cpus=4,mem=1.5G");
  });
});

describe("arrays", () => {
  test("ranges stay ranges", () => {
    expect(parseArray("200, 1-100:2%8")).toEqual({
      indices: [
        [1, 99, 2],
        [200, 200, 1],
      ],
      maxRunning: 8,
    });
    expect(parseArray("1-10000000").indices).toEqual([[1, 10_000_000, 1]]);
  });

  test.each([
    ["10-1", /reversed/],
    ["1-10:0", /step of zero/],
    ["1-10%0", /1 or more/],
    ["1-", /not an index/],
    ["-3", /not an index/],
    ["1,,2", /not an index/],
    ["0-10000000", /limit of 10,000,000/],
    ["1-999999999999999", /limit of 10,000,000/],
  ])("%j is refused", (text, message) => expect(() => parseArray(text)).toThrow(message));

  test("any ranges give each of their indices once, in order", () => {
    const expand = (ranges) =>
      ranges.flatMap(([first, last, step]) =>
        Array.from({ length: Math.floor((last - first) / step) + 1 }, (_, n) => first + n * step),
      );
    const range = fc
      .tuple(fc.nat(60), fc.nat(30), fc.integer({ min: 1, max: 5 }))
      .map(([first, length, step]) => [first, first + length, step]);
    fc.assert(
      fc.property(fc.array(range, { minLength: 1, maxLength: 5 }), (indices) => {
        const wanted = [...new Set(expand(indices))].sort((a, b) => a - b);
        expect(expand(parseArray(formatArray({ indices })).indices)).toEqual(wanted);
      }),
    );
  });
});
