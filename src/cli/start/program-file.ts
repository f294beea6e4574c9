/**
 * A program in one file: a line of JSON, and then for each part its source and the code that V8 made
 * of that in the build. Together they cannot be of different releases, which V8 would notice only by
 * their length. The part `main` requires the others, which are packages that few commands need.
 */
import { openSync, readSync } from "node:fs";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import { Script } from "node:vm";

interface Header {
  readonly engine: string;
  readonly parts: Record<string, { start: number; sourceBytes: number; codeBytes: number }>;
}

/** Any other compiles the source for itself. */
const ENGINE = `${process.versions.v8} ${process.arch}`;
const HEADER_BYTES = 1024;

/** Undefined for a name that is no part. */
type ScriptOf = (part: string) => Script | undefined;

export function encodeProgram(parts: { name: string; source: Buffer; code: Buffer }[]): Buffer {
  const header: Header = { engine: ENGINE, parts: {} };
  let start = HEADER_BYTES;
  for (const { name, source, code } of parts) {
    header.parts[name] = { start, sourceBytes: source.length, codeBytes: code.length };
    start += source.length + code.length;
  }
  const line = Buffer.from(`${JSON.stringify(header).padEnd(HEADER_BYTES - 1)}\n`);
  return Buffer.concat([line, ...parts.flatMap(({ source, code }) => [source, code])]);
}

/** Each source is a function, which `scripts/build/commands.mjs` wraps around a bundle. */
export function evaluate<Exports>(scriptOf: ScriptOf, path: string): Exports {
  const url = pathToFileURL(path).href;
  const importApart = (name: string): Promise<unknown> => import(new URL(name, url).href);
  const requireOther = createRequire(path);
  const loaded = new Map<string, unknown>();
  function load(name: string): unknown {
    if (loaded.has(name)) return loaded.get(name);
    const script = scriptOf(name);
    if (script === undefined) return requireOther(name);
    const module = { exports: {} };
    script.runInThisContext()(module, load, url, importApart, module.exports);
    loaded.set(name, module.exports);
    return module.exports;
  }
  return load("main") as Exports;
}

/** The file stays open, so that its parts outlast an upgrade. */
export function openProgram(path: string): ScriptOf {
  const fd = openSync(path, "r");
  const read = (start: number, length: number): Buffer => {
    const bytes = Buffer.allocUnsafeSlow(length);
    return bytes.subarray(0, readSync(fd, bytes, 0, length, start));
  };
  const { engine, parts }: Header = JSON.parse(read(0, HEADER_BYTES).toString());
  return (name) => {
    const part = Object.hasOwn(parts, name) ? parts[name] : undefined;
    if (part === undefined) return undefined;
    const { start, sourceBytes, codeBytes } = part;
    const cachedData = engine === ENGINE ? read(start + sourceBytes, codeBytes) : undefined;
    const filename = name === "main" ? path : `${path}/${name}`;
    return new Script(read(start, sourceBytes).toString(), { filename, cachedData });
  };
}

export function loadProgram<Exports>(path: string): Exports {
  return evaluate(openProgram(path), path);
}
