/** Reading what people save: files with a size limit, in the encodings that editors write. */

import { isUtf8 } from "node:buffer";
import { createReadStream } from "node:fs";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { codeOf } from "../protocol/errors.ts";
import { InputError } from "./errors.ts";
import { MAX_JOB_BYTES } from "./job.ts";

const FILE_PROBLEMS: Readonly<Record<string, string>> = {
  ENOENT: "no such file",
  EISDIR: "is a folder, not a file",
  EACCES: "you may not read it",
};

/** How a path is called in messages. */
export const labelOf = (path: string): string => (path === "-" ? "stdin" : path);

/** Reads a file, or stdin for `-`, and stops as soon as it proves too large. */
export async function readBytes(path: string, maxBytes = MAX_JOB_BYTES): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of path === "-" ? process.stdin : createReadStream(path)) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > maxBytes) break;
    }
  } catch (error) {
    const problem = FILE_PROBLEMS[codeOf(error) ?? ""] ?? (error as Error).message;
    throw new InputError(`${labelOf(path)}: ${problem}`);
  }
  if (size <= maxBytes) return Buffer.concat(chunks);
  throw new InputError(`${labelOf(path)}: larger than the limit of ${maxBytes / 2 ** 20} MiB`);
}

/** UTF-8, or UTF-16 after a byte-order mark. Bytes that are neither become U+FFFD. */
export function toText(bytes: Buffer): string {
  return legacyHookDecode(bytes, "utf-8");
}

/** As `toText`, with every line ending in LF. It refuses a file that is not text throughout. */
export function decodeText(bytes: Buffer, label: string): string {
  const text = toText(bytes).replace(/\r\n?/g, "\n");
  // A U+FFFD marks damage, unless the file itself holds that character, in UTF-8 or UTF-16.
  const isOwnMark = isUtf8(bytes) || bytes.includes("fdff", "hex") || bytes.includes("fffd", "hex");
  const at = isOwnMark ? text.indexOf("\0") : text.search(/[\0\ufffd]/);
  if (at < 0) return text;
  throw new InputError(`${label}:${lineAt(text, at)}: not UTF-8 text; save the file as UTF-8`);
}

export function lineAt(text: string, offset: number): number {
  let line = 1;
  for (let at = text.indexOf("\n"); at >= 0 && at < offset; at = text.indexOf("\n", at + 1)) line++;
  return line;
}

/** For YAML that does not parse: what pasting may have left in it, which is hard to see. */
export function pasteAdvice(text: string): string | undefined {
  if (/^```/m.test(text)) return "remove the lines of ```";
  if (/^ *\u00a0|:\u00a0/m.test(text)) return "replace its no-break spaces with plain ones";
  return undefined;
}
