/** Reads the marks of capabilities.ts: what a value needs, and what an older peer gets of it. */
import * as z from "zod";
import { MARKS, reaches } from "./capabilities.ts";

type Schema = z.core.$ZodType;

/** The schemas directly within one, by field name or position. */
export function partsOf(schema: Schema): Record<string, Schema> {
  const { def } = (schema as z.core.$ZodTypes)._zod;
  if (def.type === "object") return def.shape;
  if (def.type === "array") return { 0: def.element };
  if (def.type === "record") return { 0: def.valueType };
  if (def.type === "tuple") return Object.fromEntries(def.items.entries());
  if (def.type === "union") return Object.fromEntries(def.options.entries());
  return "innerType" in def ? { 0: def.innerType } : {};
}

const holdsMark = new Map<Schema, boolean>();

function hasMarks(schema: Schema): boolean {
  let isMarked = holdsMark.get(schema);
  if (isMarked === undefined) {
    isMarked = MARKS.has(schema) || Object.values(partsOf(schema)).some(hasMarks);
    holdsMark.set(schema, isMarked);
  }
  return isMarked;
}

export interface Adapted {
  /** Less the extras that the peer lacks. The very same value if there are none. */
  readonly value: unknown;
  /** What the peer lacks and the value needs. Unless this is empty, it must not be sent. */
  readonly missing: string[];
}

/** It looks only where the schema has marks, so the size of the rest costs nothing. */
export function adapt(schema: Schema, value: unknown, has: readonly string[]): Adapted {
  const missing = new Set<string>();

  function visit(schema: Schema | undefined, value: unknown): unknown {
    if (schema === undefined || value === undefined || !hasMarks(schema)) return value;
    for (const { uses, isExtra } of MARKS.get(schema) ?? []) {
      const lacked = uses(value as never).filter((name) => !has.includes(name));
      if (isExtra && lacked.length > 0) return undefined;
      for (const name of lacked) missing.add(name);
    }
    const { def } = (schema as z.core.$ZodTypes)._zod;
    if (value === null) return value;
    if ("innerType" in def) return visit(def.innerType, value);
    if (def.type === "union") return visit(optionFor(def, value), value);
    const parts = partsOf(schema);
    const isAlike = def.type === "array" || def.type === "record";
    let copy: Record<string, unknown> | undefined;
    for (const key of typeof value === "object" ? Object.keys(value) : []) {
      const part = (value as Record<string, unknown>)[key];
      const adapted = visit(parts[isAlike ? 0 : key], part);
      if (adapted === part) continue;
      copy ??= Object.assign(Array.isArray(value) ? [] : {}, value as Record<string, unknown>);
      copy[key] = adapted;
    }
    if (def.type === "array" && Array.isArray(copy)) return copy.filter((one) => one !== undefined);
    return copy ?? value;
  }

  return { value: visit(schema, value), missing: [...missing] };
}

function optionFor(def: z.core.$ZodUnionDef, value: unknown): Schema | undefined {
  if (!("discriminator" in def)) return def.options.find((one) => z.safeParse(one, value).success);
  const key = def.discriminator as string;
  const tag = (value as Record<string, z.core.util.Primitive>)[key];
  return def.options.find((one) => one._zod.propValues?.[key]?.has(tag));
}

/** For a demand: what the master and those beyond it need, to run work with these descriptions. */
export function needsOfWork(...described: [Schema, unknown][]): string[] | undefined {
  const all = new Set(described.flatMap(([schema, value]) => adapt(schema, value, []).missing));
  return all.size === 0 ? undefined : [...all].filter((name) => reaches(name, "master"));
}
