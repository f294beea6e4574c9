import type { Command } from "commander";
import { define, type Invocation } from "./common.ts";

export function addSlurmCommands(program: Command, invocation: Invocation): void {
  const slurm = program.command("slurm").description("use this cluster through Slurm's commands");
  const install = slurm
    .command("install")
    .description("put sbatch, srun, squeue and the rest of Slurm's commands in a folder")
    .argument("<dir>", "a folder to put on your PATH");
  define(invocation, install, {
    examples: ["allot slurm install slurm-bin"],
    local: true,
    load: async () => (await import("../commands/slurm.ts")).install,
  });
}
