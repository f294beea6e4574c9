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

/**
 * A hash of 64 bits that tells apart what `spell` does. It builds no text, which would take most of
 * a search's time. Among a million states, two are confused with a chance of 3 in 100 million.
 */
export function fingerprint(root: unknown): string {
  const met = new Map<object, { high: number; low: number; isNumbered: boolean }>();
  let [high, low, numbers, links] = [0, 0, 0, 0];
  const add = (one: number, other: number): void => {
    high = Math.imul(high ^ one, 0x85ebca6b) + low;
    high ^= high >>> 15;
    low = Math.imul(low ^ other, 0xc2b2ae35) + high;
    low ^= low >>> 13;
  };
  const visit = (value: unknown): void => {
    if (typeof value === "function") throw new Error("a state holds a function");
    if (typeof value !== "object" || value === null) {
      const code = codeOf(value);
      return add(code[0], code[1]);
    }
    let entry = met.get(value);
    if (entry === undefined) {
      entry = { high: ++numbers, low: 0, isNumbered: true };
      met.set(value, entry);
      const [outerHigh, outerLow, linksBefore] = [high, low, links];
      [high, low] = [0, 0];
      visitParts(value);
      const [ownHigh, ownLow] = [high, low];
      [high, low] = [outerHigh, outerLow];
      if (links > linksBefore) return add(ownHigh, ownLow);
      numbers--;
      entry.high = ownHigh;
      entry.low = ownLow;
      entry.isNumbered = false;
    } else if (entry.isNumbered) links++;
    add(entry.high, entry.low);
  };
  const visitParts = (value: object): void => {
    if (Array.isArray(value)) {
      visit("array");
      for (const item of value) visit(item);
    } else if (value instanceof Uint8Array) {
      visit("bytes");
      for (const byte of value) add(byte, byte + 1);
    } else if (value instanceof Map || value instanceof Set) {
      links++;
      visit("collection");
      value.forEach((item, key) => {
        visit(key);
        visit(item);
      });
    } else {
      visit("object");
      for (const key of Object.keys(value).sort()) {
        if (value[key] === undefined) continue;
        visit(key);
        visit(value[key]);
      }
    }
  };
  visit(root);
  return `${high} ${low}`;
}

const codes = new Map<unknown, Int32Array>();

/** As good as random, for each string, number and the like. */
function codeOf(value: unknown): Int32Array {
  let code = codes.get(value);
  if (code === undefined) {
    const digest = hash("sha1", `${typeof value} ${value}`, "buffer");
    code = Int32Array.of(digest.readInt32LE(0), digest.readInt32LE(4));
    codes.set(value, code);
  }
  return code;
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
