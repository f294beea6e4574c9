/**
 * A program in one file: a line of JSON, its source, and the code that V8 made of that in the build.
 * Together they cannot be of different releases, which V8 would notice only by their length.
 */
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import { Script } from "node:vm";

interface Header {
  readonly engine: string;
  readonly sourceBytes: number;
}

/** Any other compiles the source for itself. */
const ENGINE = `${process.versions.v8} ${process.arch}`;

export function encodeProgram(source: string, code: Buffer): Buffer {
  const header: Header = { engine: ENGINE, sourceBytes: Buffer.byteLength(source) };
  return Buffer.concat([Buffer.from(`${JSON.stringify(header)}\n${source}`), code]);
}

/** The source is a function, which `scripts/build/commands.mjs` wraps around a bundle. */
export function evaluate<Exports>(script: Script, path: string): Exports {
  const module = { exports: {} as Exports };
  const url = pathToFileURL(path).href;
  const importApart = (name: string): Promise<unknown> => import(new URL(name, url).href);
  script.runInThisContext()(module, createRequire(path), url, importApart);
  return module.exports;
}

export function compileProgram(path: string): Script {
  const bytes = readFileSync(path);
  const start = bytes.indexOf("\n") + 1;
  const { engine, sourceBytes }: Header = JSON.parse(bytes.toString("utf8", 0, start));
  const end = start + sourceBytes;
  const cachedData = engine === ENGINE ? bytes.subarray(end) : undefined;
  return new Script(bytes.toString("utf8", start, end), { filename: path, cachedData });
}

export function loadProgram<Exports>(path: string): Exports {
  return evaluate(compileProgram(path), path);
}
