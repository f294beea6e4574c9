import { InputError } from "./errors.ts";
import { readFields } from "./keys.ts";
import { decodeText, labelOf, readBytes } from "./text.ts";

/** An entry for each line that is not blank. Spaces within and around it are part of it. */
export async function readEachLine(path: string): Promise<string[]> {
  const label = labelOf(path);
  const lines = decodeText(await readBytes(path), label).split("\n");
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
