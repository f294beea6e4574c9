/** The files that start Slurm's commands: in a folder of the user's, and in each agent's for its jobs. */
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { replaceFileSync } from "./files.ts";

export const SLURM_COMMANDS =
  "sbatch srun salloc squeue sacct scancel sinfo scontrol sacctmgr".split(" ");
export const LAUNCHER_MARK = "// Written by `allot slurm install`.";
/** Older kernels read no more of a `#!` line. */
const MAX_INTERPRETER_BYTES = 125;

/** No shell script, as `sh` would drop exported functions from the environment that a job gets. */
function launcher(name: string): string {
  const node = process.execPath;
  const fits = !/\s/.test(node) && Buffer.byteLength(node) <= MAX_INTERPRETER_BYTES;
  const entry = JSON.stringify(fileURLToPath(new URL("./slurm.js", import.meta.url)));
  // Under a package.json of that type, this file is a module. Node starts those more slowly.
  const start =
    `if (typeof require === "function") require(${entry}).main("${name}");\n` +
    `else import("node:module").then((m) => m.createRequire(${entry})(${entry}).main("${name}"));`;
  return `#!${fits ? node : "/usr/bin/env node"}\n${LAUNCHER_MARK}\n${start}\n`;
}

export function writeSlurmCommands(dir: string): void {
  for (const name of SLURM_COMMANDS) {
    replaceFileSync(join(dir, name), launcher(name), { sync: "nothing" });
    chmodSync(join(dir, name), 0o755);
  }
}
