import { createReadStream } from "node:fs";
import { gunzipSync } from "node:zlib";
import { InputError } from "../../job-file/errors.ts";
import { parseSwf, type Trace } from "./swf.ts";

/** Unpacked: about five million jobs. */
const MAX_TRACE_BYTES = 500 * 2 ** 20;
const TOO_LARGE = `larger than the limit of ${MAX_TRACE_BYTES / 2 ** 20} MiB`;

const PROBLEMS: Readonly<Record<string, string>> = {
  ENOENT: "no such file",
  EISDIR: "is a folder, not a file",
  EACCES: "you may not read it",
  ERR_BUFFER_TOO_LARGE: TOO_LARGE,
  Z_BUF_ERROR: "the gzip data is cut short",
  Z_DATA_ERROR: "the gzip data is damaged",
};

/** Reads a file, or stdin for `-`. Whether it is gzipped is told by its content, not its name. */
export async function readTrace(path: string, procs?: number): Promise<Trace> {
  const label = path === "-" ? "stdin" : path;
  let bytes: Buffer;
  try {
    bytes = await readAll(path === "-" ? process.stdin : createReadStream(path));
    if (magicOf(bytes) === "1f8b") bytes = gunzipSync(bytes, { maxOutputLength: MAX_TRACE_BYTES });
  } catch (error) {
    const { code = "", message } = error as NodeJS.ErrnoException;
    throw new InputError(`${label}: ${PROBLEMS[code] ?? message}`);
  }
  // Not strict: rows are ASCII, and old headers name people in Latin-1.
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[magicOf(bytes)] ?? "utf-8";
  return parseSwf(new TextDecoder(encoding).decode(bytes), label, procs);
}

function magicOf(bytes: Buffer): string {
  return bytes.toString("hex", 0, 2);
}

async function readAll(stream: AsyncIterable<Buffer>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > MAX_TRACE_BYTES) throw new Error(TOO_LARGE);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
