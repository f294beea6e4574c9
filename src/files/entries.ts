/** Checks that a tar's entries all land within the folder that it is unpacked in. */
import type { TarEntry } from "../images/tar.ts";
import { InputError, quote } from "../job-file/errors.ts";

export const MAX_ENTRIES = 1_000_000;

/** The names along an entry's path. None, for the folder itself. */
export function stepsOf(name: string): string[] {
  const steps = name.split("/").filter((step) => step !== "" && step !== ".");
  if (!name.startsWith("/") && !steps.includes("..")) return steps;
  throw new InputError(`${quote(name)} would land outside its folder`);
}

/** A `..` after a name may climb from anywhere, as that name may be a link too. */
export function leadsOut({ name, target }: TarEntry): boolean {
  const steps = target.split("/").filter((step) => step !== "" && step !== ".");
  const climbs = steps.filter((step) => step === "..").length;
  const isPlain = !target.startsWith("/") && !steps.slice(climbs).includes("..");
  return !isPlain || climbs >= stepsOf(name).length;
}

/** Returns a function that takes each entry in turn, and throws InputError for a bad one. */
export function entryChecker(): (entry: TarEntry) => void {
  const links = new Set<string>();
  let count = 0;
  const inside = (name: string): string => {
    let path = "";
    for (const step of stepsOf(name)) {
      path += `/${step}`;
      if (links.has(path)) throw new InputError(`${quote(name)} leads through a link`);
    }
    return path;
  };
  return ({ name, type, target }) => {
    if (++count > MAX_ENTRIES) throw new InputError(`it has more than ${MAX_ENTRIES} files`);
    if (type === "special" || type === "unknown") {
      throw new InputError(`${quote(name)} is no plain file, folder or link`);
    }
    const path = inside(name);
    if (type === "link") inside(target);
    if (type === "symlink") links.add(path);
  };
}
