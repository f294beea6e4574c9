/** Reading what people save: files with a size limit, in the encodings that editors write. */
import { createReadStream } from "node:fs";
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
export async function readBytes(path: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of path === "-" ? process.stdin : createReadStream(path)) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > MAX_JOB_BYTES) break;
    }
  } catch (error) {
    const { code = "", message } = error as NodeJS.ErrnoException;
    throw new InputError(`${labelOf(path)}: ${FILE_PROBLEMS[code] ?? message}`);
  }
  if (size <= MAX_JOB_BYTES) return Buffer.concat(chunks);
  throw new InputError(`${labelOf(path)}: larger than the limit of ${MAX_JOB_BYTES / 2 ** 20} MiB`);
}

/** UTF-8, or UTF-16 after a byte-order mark, with every line ending in LF. */
export function decodeText(bytes: Buffer, label: string): string {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
  const decode = (fatal: boolean) =>
    new TextDecoder(encoding, { fatal }).decode(bytes).replace(/\r\n?/g, "\n");
  const notText = (text: string, at: number) =>
    new InputError(`${label}:${lineAt(text, at)}: not UTF-8 text; save the file as UTF-8`);
  let text: string;
  try {
    text = decode(true);
  } catch {
    const damaged = decode(false);
    throw notText(damaged, damaged.indexOf("\ufffd"));
  }
  if (text.includes("\0")) throw notText(text, text.indexOf("\0"));
  return text;
}

export function lineAt(text: string, offset: number): number {
  let line = 1;
  for (let at = text.indexOf("\n"); at >= 0 && at < offset; at = text.indexOf("\n", at + 1)) line++;
  return line;
}
