/**
 * The files of this release, which an upgrade may replace while the process runs. The build also
 * packs them all into one file. That is held open from the start, so it outlasts its name, and is
 * read only once it has been replaced. Run from source, there is no such file.
 */
import { existsSync, fstatSync, openSync, readFileSync, statSync } from "node:fs";
import { createRequire } from "node:module";

const FOLDER = new URL(".", import.meta.url);
const PACK = new URL("files.pack", FOLDER);

/** Answers for the packed modules under their own URLs, so that none is ever loaded twice. */
const HOOKS = `
let folder, files;
const find = (url) => (url.startsWith(folder) ? files[url.slice(folder.length)] : undefined);
export const initialize = (data) => void ({ folder, files } = data);
export function resolve(specifier, context, next) {
  const url = specifier.startsWith("./") ? new URL(specifier, context.parentURL).href : "";
  return find(url) ? { url, shortCircuit: true } : next(specifier, context);
}
export function load(url, context, next) {
  if (!find(url)) return next(url, context);
  return { format: "module", source: Buffer.from(find(url), "latin1"), shortCircuit: true };
}`;

const pack = existsSync(PACK) ? openSync(PACK, "r") : undefined;
let packed: Record<string, string> | undefined;

/** The packed files, as Latin-1 by name, once those on disk are another release's or gone. */
function filesIfReplaced(): Record<string, string> | undefined {
  if (pack === undefined || packed !== undefined) return packed;
  if (statSync(PACK, { throwIfNoEntry: false })?.ino === fstatSync(pack).ino) return undefined;
  // Loaded only now, as every command comes through here.
  const require = createRequire(import.meta.url);
  const { gunzipSync } = require("node:zlib") as typeof import("node:zlib");
  const { register } = require("node:module") as typeof import("node:module");
  packed = JSON.parse(gunzipSync(readFileSync(pack)).toString()) as Record<string, string>;
  const data = { folder: FOLDER.href, files: packed };
  register(`data:text/javascript,${encodeURIComponent(HOOKS)}`, { data });
  return packed;
}

/** The build puts a call to this before every `import()` of our own code. */
export function beforeImport(): void {
  filesIfReplaced();
}

/** A file that the build made, as it was when this process started. Undefined if there is none. */
export function readInstalled(name: string): Buffer | undefined {
  const files = filesIfReplaced();
  const path = new URL(name, FOLDER);
  if (files === undefined) return existsSync(path) ? readFileSync(path) : undefined;
  return files[name] === undefined ? undefined : Buffer.from(files[name], "latin1");
}
