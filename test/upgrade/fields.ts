/** A schema as a line for each of its fields, so that two can be compared, by a test or by eye. */
import * as z from "zod";

/** Like `.info.lanes[].maxDurationMs: number`. A `?` marks a field that may be left out. */
export function fieldsOf(schema: z.ZodType): string[] {
  const json = z.toJSONSchema(schema, { unrepresentable: "any", cycles: "throw" });
  return [...new Set(linesOf(json, ""))].sort();
}

function linesOf(node, path: string): string[] {
  const variants = node.anyOf ?? node.oneOf ?? node.allOf;
  if (variants) return variants.flatMap((variant) => linesOf(variant, path + tagOf(variant)));
  const values = "const" in node ? [node.const] : node.enum;
  if (values) return values.map((value) => `${path}: ${JSON.stringify(value)}`);
  const mark = (name: string) => (node.required?.includes(name) ? name : `${name}?`);
  const parts = [
    ...Object.entries(node.properties ?? {}).map(([name, part]) => [`.${mark(name)}`, part]),
    ...(node.prefixItems ?? []).map((part, at) => [`[${at}]`, part]),
    ["[]", node.items],
    [".*", node.additionalProperties],
  ];
  return [
    `${path}: ${node.type ?? "bytes or anything"}`,
    ...parts.flatMap(([step, part]) => (part ? linesOf(part, path + step) : [])),
  ];
}

/** A variant of a union goes by its first constant field. */
function tagOf({ properties = {} }): string {
  const tag = Object.values<{ const?: unknown }>(properties).find((field) => "const" in field);
  return tag ? `(${tag.const})` : "";
}

/** What a reader or a writer of `pinned` would trip over: all but new optional fields. */
export function breakingChanges(pinned: readonly string[], fields: readonly string[]): string[] {
  const paths = new Set(pinned.map((line) => line.slice(0, line.indexOf(": "))));
  const isInNewOptional = (line: string) =>
    [...line.matchAll(/\?/g)].some(({ index }) => {
      const field = line.slice(0, index + 1);
      return ![...paths].some((path) => path.startsWith(field));
    });
  return [
    ...pinned.filter((line) => !fields.includes(line)).map((line) => `gone ${line}`),
    ...fields
      .filter((line) => !pinned.includes(line) && !isInNewOptional(line))
      .map((line) => `new ${line}`),
  ];
}
