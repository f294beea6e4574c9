import { InputError } from "./errors.ts";
import { readFields } from "./keys.ts";
import { decodeText, labelOf, readBytes } from "./text.ts";

export async function readEachLine(path: string): Promise<string[]> {
  return parseEachLine(await readBytes(path), labelOf(path));
}

/** An entry for each line that is not blank. Spaces within and around it are part of it. */
export function parseEachLine(bytes: Buffer, label: string): string[] {
  const lines = decodeText(bytes, label).split("\n");
  const entries = lines.filter((line) => line.trim() !== "");
  try {
    readFields({ entries });
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    const [, at] = error.path;
    const line = typeof at === "number" ? `:${lines.indexOf(entries[at] ?? "") + 1}` : "";
    throw new InputError(`${label}${line}: ${error.problem}`);
  }
  return entries;
}
