import { gunzipSync } from "node:zlib";
import { InputError } from "../../job-file/errors.ts";
import { labelOf, readBytes, toText } from "../../job-file/text.ts";
import { codeOf } from "../../protocol/errors.ts";
import { isSacct, parseSacct } from "./sacct.ts";
import { parseSwf } from "./swf.ts";
import type { Trace } from "./trace.ts";

/** Unpacked: about five million jobs. */
const MAX_TRACE_BYTES = 500 * 2 ** 20;

const GZIP_PROBLEMS: Readonly<Record<string, string>> = {
  ERR_BUFFER_TOO_LARGE: `larger than the limit of ${MAX_TRACE_BYTES / 2 ** 20} MiB`,
  Z_BUF_ERROR: "the gzip data is cut short",
  Z_DATA_ERROR: "the gzip data is damaged",
};

/** Reads a file, or stdin for `-`. Whether it is gzipped is told by its content, not its name. */
export async function readTrace(path: string, procs?: number): Promise<Trace> {
  const label = labelOf(path);
  let bytes = await readBytes(path, MAX_TRACE_BYTES);
  try {
    const isGzipped = bytes.toString("hex", 0, 2) === "1f8b";
    if (isGzipped) bytes = gunzipSync(bytes, { maxOutputLength: MAX_TRACE_BYTES });
  } catch (error) {
    const problem = GZIP_PROBLEMS[codeOf(error) ?? ""] ?? (error as Error).message;
    throw new InputError(`${label}: ${problem}`);
  }
  // Not strict: rows are ASCII, and old headers name people in Latin-1.
  const text = toText(bytes);
  if (isSacct(text)) return { ...parseSacct(text, label, procs), isSlurm: true };
  return parseSwf(text, label, procs);
}
