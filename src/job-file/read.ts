import { basename } from "node:path";
import { InputError, type KeyPath } from "./errors.ts";
import { parseLargeJson } from "./large-json.ts";
import type { Header } from "./sbatch/directives.ts";
import { decodeText, labelOf, readBytes } from "./text.ts";

/** Beyond this, speed is worth more than line numbers. */
const LARGE_FILE_CHARS = 2 ** 20;

/** A job that is yet to be checked, and the way back from its keys to the file. */
export interface JobSource {
  readonly value: unknown;
  readonly isScript: boolean;
  /** Only of a Slurm script. Its options are not in `value`, as some depend on the cluster. */
  readonly header?: Header | undefined;
  /** Like `job.yaml:12`. */
  placeOf(path: KeyPath): string;
}

/** Reads a job file, or a script that starts with `#!`. `-` is stdin. */
export async function readJobFile(path: string): Promise<JobSource> {
  const label = labelOf(path);
  const bytes = await readBytes(path);
  if (bytes.toString("latin1", 0, 2) === "#!") {
    const { readHeader } = await import("./sbatch/directives.ts");
    const header = readHeader(bytes.toString(), label);
    const isSlurm = header.isMarked || /\.(sbatch|slurm)$/i.test(label);
    const value = { name: basename(label), script: { base64: bytes.toString("base64") } };
    return { value, isScript: true, header: isSlurm ? header : undefined, placeOf: () => label };
  }
  if (bytes.toString("latin1", 0, 4) === "\x7fELF") {
    throw new InputError(`${label}: is a program, not a job file; to run it, put -- before it`);
  }
  const text = decodeText(bytes, label);
  if (text.startsWith("#!")) {
    throw new InputError(`${label}:1: a byte-order mark hides the #! line; save it as plain UTF-8`);
  }
  if (/^#SBATCH/m.test(text)) {
    throw new InputError(`${label}:1: a Slurm script must start with a line like #!/bin/bash`);
  }
  const json = text.length > LARGE_FILE_CHARS ? parseLargeJson(text, label) : undefined;
  if (json !== undefined) return { value: json, isScript: false, placeOf: () => label };
  const { parseYaml } = await import("./yaml.ts");
  const { value, lineOf } = parseYaml(text, label);
  return { value, isScript: false, placeOf: (keys) => `${label}:${lineOf(keys)}` };
}
