/** Every stored format in src, found by its declaration. docs/formats.md says how to change one. */
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { NewerFormat, StoredFormat } from "../../src/protocol/stored-format.ts";
import { ROOT } from "../support/cluster.ts";
import { breakingChanges, fieldsOf } from "./fields.ts";

/** No format has a later version in any release. */
const RELEASED_VERSION = 1;
const PINNED = join(ROOT, "test/upgrade/pinned");

const formats = new Map<string, StoredFormat<unknown>>();
for (const file of readdirSync(join(ROOT, "src"), { recursive: true, encoding: "utf8" })) {
  const path = join(ROOT, "src", file);
  if (!file.endsWith(".ts") || !/StoredFormat\.of\b/.test(readFileSync(path, "utf8"))) continue;
  const own = Object.entries(await import(path)).filter(([, one]) => one instanceof StoredFormat);
  if (own.length === 0) throw new Error(`src/${file} must export the formats that it declares`);
  for (const [name, format] of own) {
    if (formats.has(name)) throw new Error(`two formats are called ${name}`);
    formats.set(name, format as StoredFormat<unknown>);
  }
}

describe.each([...formats])("%s", (name, format) => {
  test.each(format.versions.map((_, at) => at + 1))("version %i is as pinned", async (version) => {
    const path = join(PINNED, `${name}.${version}.txt`);
    const fields = fieldsOf(format.versions[version - 1].schema);
    if (version <= RELEASED_VERSION && existsSync(path)) {
      const pinned = readFileSync(path, "utf8").trimEnd().split("\n");
      expect(breakingChanges(pinned, fields), "this needs a new version").toEqual([]);
    }
    await expect(`${fields.join("\n")}\n`).toMatchFileSnapshot(path);
  });

  test("a newer version is refused", () => {
    expect(() => format.read({ [format.versionField]: format.version + 1 })).toThrow(NewerFormat);
  });
});

test("no format or version that was pinned has gone", () => {
  const declared = [...formats].flatMap(([name, { versions }]) =>
    versions.map((_, at) => `${name}.${at + 1}.txt`),
  );
  expect(readdirSync(PINNED).filter((file) => !declared.includes(file))).toEqual([]);
});

describe("the checks themselves", () => {
  const item = { type: z.literal("item"), note: z.string().optional(), size: z.number() };
  const listOf = (shape) => z.object({ items: z.array(z.union([z.object(shape), z.null()])) });
  const changes = (shape) => breakingChanges(fieldsOf(listOf(item)), fieldsOf(listOf(shape)));

  test.each([
    ["a renamed optional field", { type: item.type, remark: item.note, size: item.size }],
    ["a new required field", { ...item, owner: z.string() }],
    ["another type", { ...item, size: z.string() }],
    ["a field that becomes optional", { ...item, size: z.number().optional() }],
    ["a new value", { ...item, note: z.string().nullable().optional() }],
  ])("%s needs a new version", (_, shape) => expect(changes(shape)).not.toEqual([]));

  test("a new optional field does not", () => {
    expect(changes({ ...item, owner: z.object({ id: z.int() }).optional() })).toEqual([]);
  });

  test("a write with a field that the schema lacks, or without one that it has, fails", () => {
    const format = StoredFormat.of("a list", listOf(item));
    const write = (one) => () => format.write({ items: [{ type: "item", ...one }] });
    expect(write({ size: 1, remark: "" })).toThrow("a list has no field .items.0.remark");
    expect(write({ length: 1 })).toThrow("would not be read again");
    expect(write({ size: 1 })).not.toThrow();
  });
});
