/** The keys `send`, `collect` and `mounts`. */
import { posix } from "node:path";
import { isDigest } from "../protocol/digest.ts";
import type { Mount } from "../protocol/files.ts";
import { globToRegex } from "../protocol/glob.ts";
import type { ComponentSpec } from "../protocol/job-spec.ts";
import { InputError, quote, within } from "./errors.ts";
import { readFilledText, readList } from "./values.ts";

const MAX_ITEMS = 100;
const MAX_PATH_CHARS = 4096;
const MAX_PATTERN_CHARS = 256;
/** A container has its own of these. */
const RESERVED = ["/proc", "/sys", "/dev", "/sandbox"];

/** One, or a list. Names of files may hold commas, so nothing is split. */
function readItems(value: unknown, maxChars: number): string[] {
  const items = readList(Array.isArray(value) ? value : [value], (item) =>
    readFilledText(item, maxChars),
  );
  if (items.length > MAX_ITEMS) throw new InputError(`may have at most ${MAX_ITEMS} items`);
  return items;
}

export const FILE_KEYS = {
  send: (value: unknown) => readItems(value, MAX_PATH_CHARS),
  collect: (value: unknown) => readItems(value, MAX_PATTERN_CHARS).map(checkPattern),
  mounts: (value: unknown) => readItems(value, 2 * MAX_PATH_CHARS),
};

function checkPattern(typed: string): string {
  if (typed.startsWith("/") || typed.split(/[/{,}]/).includes("..")) {
    throw new InputError(`${quote(typed)} leads out of the sandbox: give a path within it`);
  }
  const pattern = posix.normalize(typed).replace(/\/$/, "");
  if (globToRegex(pattern) !== undefined) return pattern === "." ? "*" : pattern;
  throw new InputError(`${quote(typed)} has a [ or a { that is not closed, or a wrong range`);
}

type Files = Pick<ComponentSpec, "send" | "collect" | "mounts">;

type Fields = { [Key in keyof Files]?: string[] } & { image?: string; service?: boolean };

/** Flags add to what a file says. `cwd` is the submitter's. */
export function filesOf(own: Fields, overrides: Fields, cwd: string | undefined): Files {
  const all = (key: keyof Files): string[] => [...(own[key] ?? []), ...(overrides[key] ?? [])];
  const { image, service } = { ...own, ...overrides };
  const send = within("send", () => sentOf(all("send"), cwd));
  const mounts = within("mounts", () => mountsOf(all("mounts"), cwd));
  const collect = [...new Set(all("collect"))];
  if (mounts.length > 0 && !image) {
    const problem = "needs an image: a task outside a container sees its agent's folders already";
    throw new InputError(problem, ["mounts"]);
  }
  if (collect.length > 0 && service) {
    throw new InputError("is for tasks that end: give a service a volume", ["collect"]);
  }
  return {
    ...(send.length > 0 && { send }),
    ...(collect.length > 0 && { collect }),
    ...(mounts.length > 0 && { mounts }),
  };
}

function absolute(path: string, cwd: string | undefined): string {
  if (posix.isAbsolute(path) || cwd !== undefined) return posix.resolve(cwd ?? "/", path);
  throw new InputError(`${quote(path)} must be an absolute path`);
}

function sentOf(typed: readonly string[], cwd: string | undefined): string[] {
  // Over HTTP a path means nothing, and the gateway says what to give instead.
  const resolved = (item: string) => (isDigest(item) || !cwd ? item : absolute(item, cwd));
  const byName = new Map<string, string>();
  for (const path of typed.map(resolved)) {
    const name = posix.basename(path);
    const other = byName.get(name) ?? path;
    if (name === "") throw new InputError("cannot send the whole machine");
    if (other !== path) {
      throw new InputError(`${other} and ${path} would both be ${quote(name)} in the sandbox`);
    }
    byName.set(name, path);
  }
  return [...byName.values()];
}

export function isWithin(path: string, folder: string): boolean {
  return `${path}/`.startsWith(folder === "/" ? folder : `${folder}/`);
}

function mountsOf(typed: readonly string[], cwd: string | undefined): Mount[] {
  const mounts = [...new Set(typed)].map((text) => mountOf(text, cwd));
  for (const one of mounts) {
    const outer = mounts.find((other) => other !== one && isWithin(one.target, other.target));
    if (outer) throw new InputError(`${one.target} would lie within the mount at ${outer.target}`);
  }
  return mounts;
}

function mountOf(text: string, cwd: string | undefined): Mount {
  const parts = text.split(":");
  const mode = parts.length > 1 && /^r[ow]$/.test(parts.at(-1) ?? "") ? parts.pop() : "rw";
  const [from = "", to, extra] = parts;
  if (from === "" || extra !== undefined || (to !== undefined && !posix.isAbsolute(to))) {
    const examples = "like /data, /data:ro or /data:/input:ro";
    throw new InputError(`${quote(text)} is not SRC[:DST][:ro], ${examples}`);
  }
  const source = absolute(from, cwd);
  const target = posix.resolve(to ?? source);
  if (target === "/" || RESERVED.some((folder) => isWithin(target, folder))) {
    throw new InputError(`${target} is the container's own: give another place, as ${from}:/mnt`);
  }
  return { source, target, isReadOnly: mode === "ro" };
}

export function spellMount({ source, target, isReadOnly }: Mount): string {
  return `${source}:${target}${isReadOnly ? ":ro" : ""}`;
}
