import { lstatSync, mkdirSync, readFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { InputError } from "../../job-file/errors.ts";
import { unlessItThrows } from "../../protocol/errors.ts";
import { LAUNCHER_MARK, SLURM_COMMANDS, writeSlurmCommands } from "../../runtime/slurm-commands.ts";
import { notice, printJson, printLines } from "../display/streams.ts";
import type { CommonFlags } from "../flags.ts";

function isForeign(path: string): boolean {
  if (!lstatSync(path, { throwIfNoEntry: false })) return false;
  return !unlessItThrows(() => readFileSync(path).includes(LAUNCHER_MARK));
}

export async function install([typed = ""]: string[], flags: CommonFlags): Promise<void> {
  if (typed === "") throw new InputError("give a folder, as in: allot slurm install ~/.local/bin");
  const dir = resolve(typed);
  mkdirSync(dir, { recursive: true });
  const foreign = SLURM_COMMANDS.filter((name) => isForeign(join(dir, name)));
  if (foreign.length > 0) {
    throw new InputError(`${dir} has another ${foreign.join(", ")}: choose another folder`);
  }
  writeSlurmCommands(dir);
  if (flags.json) return printJson({ dir, commands: SLURM_COMMANDS });
  await printLines(`installed ${SLURM_COMMANDS.join(", ")} in ${dir}`);
  const first = process.env.PATH?.split(delimiter).find((one) =>
    unlessItThrows(() => lstatSync(join(one, "sbatch"))),
  );
  if (first === undefined || resolve(first) !== dir) notice(`put ${dir} first on your PATH`);
}
