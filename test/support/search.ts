import { readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { gunzipSync } from "node:zlib";

/** The files under a folder that hold the text. */
export function filesWith(dir: string, text: string): string[] {
  return readdirSync(dir, { withFileTypes: true }).flatMap(function search(entry): string[] {
    const path = join(entry.parentPath, entry.name);
    try {
      if (entry.isDirectory()) return readdirSync(path, { withFileTypes: true }).flatMap(search);
      return entry.isFile() && readFileSync(path).includes(text) ? [relative(dir, path)] : [];
    } catch (error) {
      // The cluster may be running.
      if (error.code === "ENOENT") return [];
      throw error;
    }
  });
}

export function backupHas(path: string, text: string): boolean {
  return gunzipSync(readFileSync(path)).includes(text);
}
