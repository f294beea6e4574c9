import { chmodSync, lstatSync, mkdirSync, readFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { InputError } from "../../job-file/errors.ts";
import { unlessItThrows } from "../../protocol/errors.ts";
import { replaceFileSync } from "../../runtime/files.ts";
import { notice, printJson, printLines } from "../display/streams.ts";
import type { CommonFlags } from "../flags.ts";

const NAMES = "sbatch srun salloc squeue sacct scancel sinfo scontrol sacctmgr".split(" ");
const MARK = "// Written by `allot slurm install`.";
/** Older kernels read no more of a `#!` line. */
const MAX_INTERPRETER_BYTES = 125;

/** No shell script, as `sh` would drop exported functions from the environment that a job gets. */
function launcher(name: string): string {
  const node = process.execPath;
  const fits = !/\s/.test(node) && Buffer.byteLength(node) <= MAX_INTERPRETER_BYTES;
  const entry = JSON.stringify(new URL("./slurm.js", import.meta.url).href);
  const start = `import(${entry}).then(({ main }) => main("${name}"));`;
  return `#!${fits ? node : "/usr/bin/env node"}\n${MARK}\n${start}\n`;
}

function isForeign(path: string): boolean {
  if (!lstatSync(path, { throwIfNoEntry: false })) return false;
  return !unlessItThrows(() => readFileSync(path).includes(MARK));
}

export async function install([typed = ""]: string[], flags: CommonFlags): Promise<void> {
  if (typed === "") throw new InputError("give a folder, as in: allot slurm install ~/.local/bin");
  const dir = resolve(typed);
  mkdirSync(dir, { recursive: true });
  const foreign = NAMES.filter((name) => isForeign(join(dir, name)));
  if (foreign.length > 0) {
    throw new InputError(`${dir} has another ${foreign.join(", ")}: choose another folder`);
  }
  for (const name of NAMES) {
    replaceFileSync(join(dir, name), launcher(name), { sync: "nothing" });
    chmodSync(join(dir, name), 0o755);
  }
  if (flags.json) return printJson({ dir, commands: NAMES });
  await printLines(`installed ${NAMES.join(", ")} in ${dir}`);
  const first = process.env.PATH?.split(delimiter).find((one) =>
    unlessItThrows(() => lstatSync(join(one, "sbatch"))),
  );
  if (first === undefined || resolve(first) !== dir) notice(`put ${dir} first on your PATH`);
}
