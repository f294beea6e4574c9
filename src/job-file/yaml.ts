/**
 * YAML, and so JSON, as a plain value whose scalars are the text as typed: `010`, `1.10` and `no`
 * reach a task unchanged, and the keys that want numbers read them from text.
 */

import type { YAMLError, YAMLMap } from "yaml";
import { isAlias, isMap, isScalar, isSeq, Lexer, type ParsedNode, parseAllDocuments } from "yaml";
import { InputError, type KeyPath, quote } from "./errors.ts";
import { MAX_JOB_BYTES } from "./job.ts";
import { foldKey } from "./nearest.ts";
import { lineAt, pasteAdvice } from "./text.ts";
import { isMapping } from "./values.ts";

/** A job nests five deep. */
const MAX_DEPTH = 32;
/** The library keeps an object for every word, space and comma. A line of a list has five. */
const MAX_TOKENS = 2_500_000;
const NULL_WORDS = new Set(["", "~", "null", "Null", "NULL"]);
const STARTS_AS_JSON = /^\s*(\{\s*["/]|\/[/*])/;
const STRING_OR_COMMENT = /"[^"\\]*(?:\\.[^"\\]*)*"?|'[^']*'?|#.*|(?<!:)(\/[/*])/g;

interface YamlFile {
  readonly value: unknown;
  /** The line of the deepest part of this path that the file has. */
  lineOf(path: KeyPath): number;
}

/** A value, and roughly the bytes that it would take with every alias written out. */
interface Expanded {
  readonly value: unknown;
  readonly size: number;
}

interface Walk {
  readonly anchors: Map<string, Expanded>;
  fail(offset: number, problem: string): never;
}

export function parseYaml(text: string, label: string): YamlFile {
  const fail = (offset: number, problem: string): never => {
    throw new InputError(`${label}:${lineAt(text, offset)}: ${problem}`);
  };
  const comment = jsonCommentIn(text);
  if (comment !== undefined) {
    fail(comment, "JSON has no comments; remove this one, or start it with # as in YAML");
  }
  checkTokenCount(text, label);
  // The library's own check for repeated keys takes quadratic time.
  const options = { schema: "failsafe", uniqueKeys: false, prettyErrors: false } as const;
  const documents = parseAllDocuments(text, options);
  const [error] = documents.flatMap(({ errors }) => errors);
  if (error) fail(error.pos[0], [describe(error), pasteAdvice(text) ?? []].flat().join("; "));
  const [root, second] = documents.flatMap(({ contents }) => (isBlank(contents) ? [] : [contents]));
  if (!root) throw new InputError(`${label}: is empty; a job needs at least a "command"`);
  if (second) fail(second.range[0], "a second document; put each job in a file of its own");
  return {
    value: expand(root, [], { anchors: new Map(), fail }).value,
    lineOf: (path) => lineAt(text, offsetOf(root, path)),
  };
}

/** Its offset. YAML would take it for a part of the next key or argument. */
function jsonCommentIn(text: string): number | undefined {
  if (!STARTS_AS_JSON.test(text)) return undefined;
  for (const { 1: opening, index } of text.matchAll(STRING_OR_COMMENT)) if (opening) return index;
  return undefined;
}

function checkTokenCount(text: string, label: string): void {
  if (2 * text.length < MAX_TOKENS) return;
  let tokens = 0;
  for (const _ of new Lexer().lex(text)) {
    if (++tokens <= MAX_TOKENS) continue;
    throw new InputError(`${label}: has too many values for YAML; use JSON, or --each-line`);
  }
}

function describe({ code, message }: YAMLError): string {
  if (code === "RESOURCE_EXHAUSTION") return "nested too deeply";
  if (code === "MULTILINE_IMPLICIT_KEY")
    return 'not valid YAML or JSON: expected "key: value" here';
  const hint = code === "BLOCK_AS_IMPLICIT_KEY" ? '; put quotes around a value that has ": "' : "";
  return `not valid YAML or JSON: ${message.split("\n")[0]}${hint}`;
}

function isBlank(node: ParsedNode | null): boolean {
  if (node === null) return true;
  return isScalar(node) && node.type === "PLAIN" && !node.tag && NULL_WORDS.has(node.source);
}

function expand(node: ParsedNode | null, keys: readonly string[], walk: Walk): Expanded {
  if (node === null) return { value: "", size: 1 };
  const [offset] = node.range;
  if (keys.length > MAX_DEPTH) walk.fail(offset, "nested too deeply");
  if (isAlias(node)) {
    const problem = `no anchor is named ${quote(node.source)}; put quotes around text that starts with *`;
    return walk.anchors.get(node.source) ?? walk.fail(offset, problem);
  }
  // Read as YAML, `! grep -q x f` would lose its `!` and mean the opposite.
  if (node.tag && !node.tag.startsWith("tag:yaml.org")) {
    walk.fail(offset, "in YAML, ! starts a tag; put quotes around text that starts with it");
  }
  let expanded: Expanded;
  if (isScalar(node)) {
    expanded = { value: node.source, size: node.source.length + 1 };
  } else if (isSeq(node)) {
    const inner = [...keys, ""];
    const items = node.items.map((item) => expand(item, inner, walk));
    const size = items.reduce((sum, item) => sum + item.size, 1);
    expanded = { value: items.map(({ value }) => value), size };
  } else {
    expanded = expandMap(node, keys, walk);
  }
  if (expanded.size > MAX_JOB_BYTES) {
    walk.fail(offset, `aliases expand to over the limit of ${MAX_JOB_BYTES / 2 ** 20} MiB`);
  }
  if (node.anchor) walk.anchors.set(node.anchor, expanded);
  return expanded;
}

function expandMap(node: YAMLMap.Parsed, keys: readonly string[], walk: Walk): Expanded {
  const own = new Map<string, unknown>();
  const merged: [string, unknown][][] = [];
  // A variable's value is text even when it reads `null`; elsewhere that leaves the key out.
  const holdsText = foldKey(keys.at(-1) ?? "") === "env" && keys.at(-2) !== "components";
  let size = 1;
  for (const pair of node.items) {
    const offset = pair.key?.range[0] ?? node.range[0];
    const key = expand(pair.key, [...keys, ""], walk).value;
    if (typeof key !== "string") walk.fail(offset, "a key must be a word; put quotes around it");
    if (own.has(key)) walk.fail(offset, `the key ${quote(key)} is given twice`);
    const item = expand(pair.value, [...keys, key], walk);
    size += key.length + item.size;
    if (size > MAX_JOB_BYTES) return { value: undefined, size };
    if (key !== "<<") {
      // JSON has no way to leave a value out but `null`.
      const isJson = node.flow && isScalar(pair.key) && pair.key.type === "QUOTE_DOUBLE";
      if (!isBlank(pair.value)) own.set(key, item.value);
      else own.set(key, !holdsText ? null : isJson ? "" : item.value);
      continue;
    }
    for (const source of [item.value].flat()) {
      if (!isMapping(source)) walk.fail(offset, "<< takes a map, or a list of maps");
      merged.push(Object.entries(source));
    }
  }
  return { value: Object.fromEntries([...merged.reverse().flat(), ...own]), size };
}

function offsetOf(node: ParsedNode, [step, ...rest]: KeyPath): number {
  if (typeof step === "number" && isSeq(node)) {
    const item = node.items[step];
    if (item) return offsetOf(item, rest);
  }
  if (typeof step === "string" && isMap(node)) {
    const keyed = (same: (key: string) => boolean) =>
      node.items.find(({ key }) => isScalar(key) && same(key.source));
    const pair = keyed((key) => key === step) ?? keyed((key) => foldKey(key) === foldKey(step));
    if (pair) return rest.length > 0 && pair.value ? offsetOf(pair.value, rest) : pair.key.range[0];
  }
  return node.range[0];
}
