/** Tells states apart by content. An actor's state is a graph, with shared parts and cycles. */
import { hash } from "node:crypto";

/** A value that is stored once, so that its id can stand for it. Never change the value. */
export class Part<Value> {
  readonly id: number;
  readonly value: Value;

  constructor(id: number, value: Value) {
    this.id = id;
    this.value = value;
  }
}

export class Pool {
  readonly #parts = new Map<string, Part<unknown>>();

  of<Value>(value: Value): Part<Value> {
    const key = spell(value);
    let part = this.#parts.get(key);
    if (part === undefined) {
      part = new Part(this.#parts.size, value);
      this.#parts.set(key, part);
    }
    return part as Part<Value>;
  }
}

/**
 * Whatever holds a Map, a Set or a cycle is numbered where it is first met, and named by that
 * number afterwards. The rest is spelled out wherever it is met, so it makes no difference whether
 * two equal amounts of resources are one object. The order of a Map counts; that of keys does not.
 */
export function spell(root: unknown): string {
  const met = new Map<object, { text: string; isNumbered: boolean }>();
  let numbers = 0;
  let links = 0;
  const visit = (value: unknown): string => {
    if (typeof value === "string") return `${value.length}"${value}`;
    if (typeof value === "function") throw new Error("a state holds a function");
    if (typeof value !== "object" || value === null) return `${value}`;
    if (value instanceof Part) return `@${value.id}`;
    if (value instanceof Uint8Array) return `<${Buffer.from(value).toString("base64")}>`;
    const known = met.get(value);
    if (known !== undefined) {
      if (known.isNumbered) links++;
      return known.text;
    }
    const entry = { text: `#${numbers++}`, isNumbered: true };
    met.set(value, entry);
    const linksBefore = links;
    let text = "";
    if (Array.isArray(value)) {
      for (const item of value) text += `${visit(item)},`;
      text = `[${text}]`;
    } else if (value instanceof Map || value instanceof Set) {
      links++;
      if (value instanceof Set) for (const item of value) text += `${visit(item)},`;
      else for (const [key, item] of value) text += `${visit(key)}:${visit(item)},`;
      text = `(${text})`;
    } else {
      for (const key of Object.keys(value).sort()) {
        if (value[key] !== undefined) text += `${key}:${visit(value[key])},`;
      }
      text = `{${text}}`;
    }
    if (links > linksBefore) return `${entry.text}=${text}`;
    numbers--;
    entry.text = text;
    entry.isNumbered = false;
    return text;
  };
  return visit(root);
}

export function fingerprint(root: unknown): string {
  return hash("sha1", spell(root), "base64");
}

/** Calls `visit` once for each object in the graph. */
export function walk(value: unknown, visit: (node: object) => void, met = new Set<object>()): void {
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return;
  if (met.has(value)) return;
  met.add(value);
  visit(value);
  const parts =
    value instanceof Map ? [...value].flat() : value instanceof Set ? value : Object.values(value);
  for (const part of parts) walk(part, visit, met);
}
