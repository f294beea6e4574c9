/**
 * In every test, what the code stores is held to its format's schema, with no field to spare. So a
 * field that is renamed in memory, and copied on unawares, fails whichever test first writes it.
 */
import * as z from "zod";
import { StoredFormat } from "../../src/protocol/stored-format.ts";

const compiled = new Map<z.ZodType, z.ZodType>();

/** The parser's copy has only the fields that the schema names. */
function findSpare(value, known): string | undefined {
  if (typeof value !== "object" || value === null || value === known) return undefined;
  for (const key in value) {
    if (value[key] === undefined) continue;
    const spare = key in known ? findSpare(value[key], known[key]) : "";
    if (spare !== undefined) return `.${key}${spare}`;
  }
  return undefined;
}

export function checkStrictly(format: StoredFormat<unknown>, value: unknown): void {
  const { schema } = format.versions.at(-1);
  if (!compiled.has(schema)) compiled.set(schema, z.compile(schema));
  const { data, error } = compiled.get(schema).safeParse(value);
  if (error) throw new Error(`${format.name} would not be read again:\n${z.prettifyError(error)}`);
  const spare = findSpare(value, data);
  if (spare) throw new Error(`${format.name} has no field ${spare}: see docs/formats.md`);
}

// This file runs before each test file, and some of those share the class.
const UNCHECKED = Symbol.for("unchecked write");
StoredFormat.prototype[UNCHECKED] ??= StoredFormat.prototype.write;
StoredFormat.prototype.write = function (value) {
  checkStrictly(this, value);
  return this[UNCHECKED](value);
};
