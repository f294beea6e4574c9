import { expect, test } from "vitest";
import * as z from "zod";
import { NewerFormat, StoredFormat } from "../../src/protocol/stored-format.ts";

const first = StoredFormat.of("the list", z.object({ item: z.string() }));
const second = first.next(z.object({ items: z.array(z.string()) }), ({ item }) => ({
  items: [item],
}));
const third = second.next(z.object({ count: z.int() }), ({ items }) => ({ count: items.length }));

test("every version is read through each later upgrade step", () => {
  expect(third.read(first.write({ item: "a" }))).toEqual({ count: 1 });
  expect(third.read(second.write({ items: ["a", "b"] }))).toEqual({ count: 2 });
  expect(third.read(third.write({ count: 3 }))).toEqual({ count: 3 });
});

test("a newer version is refused", () => {
  const read = () => second.read(third.write({ count: 3 }));
  expect(read).toThrow(NewerFormat);
  expect(read).toThrow("the list has format 3, but this release reads up to 2: upgrade allot");
});

test.each([null, 7, {}, { version: 0 }, { version: "1", item: "a" }, { version: 2, item: "a" }])(
  "%j is refused as damaged",
  (stored) => expect(() => second.read(stored, "list.json")).toThrow(/^list.json is damaged: /),
);

test("a long journal is checked to its end, and loses no field", () => {
  const stored = { version: 1, item: "a", extra: 1 };
  for (let read = 0; read < 1000; read++) {
    expect(first.read(stored)).toEqual({ item: "a", extra: 1 });
  }
  expect(() => first.read({ version: 1, item: 1 })).toThrow("the list is damaged: item: ");
});
