/** The entry point of Slurm's commands, which start.ts loads. */
import { write } from "../cli/display/streams.ts";
import { runAndExit } from "../cli/exiting.ts";
import {
  complain,
  Failure,
  HelpRequest,
  SLURM_VERSION,
  type SlurmCommand,
  UsageError,
} from "./invocation.ts";

/** People call these in loops, so each loads only its own code. */
export const COMMANDS: Readonly<Record<string, () => Promise<SlurmCommand>>> = {
  sacct: () => import("./commands/sacct.ts"),
  sacctmgr: () => import("./commands/sacctmgr.ts"),
  salloc: () => import("./commands/salloc.ts"),
  sbatch: () => import("./commands/sbatch.ts"),
  scancel: () => import("./commands/scancel.ts"),
  scontrol: () => import("./commands/scontrol.ts"),
  sinfo: () => import("./commands/sinfo.ts"),
  squeue: () => import("./commands/squeue.ts"),
  srun: () => import("./commands/srun.ts"),
};

/** These exit with 255 for an option that they do not know, and the others with 1. */
const JOB_COMMANDS = ["sbatch", "srun", "salloc"];

export async function run([name = "", ...args]: readonly string[]): Promise<number> {
  const command = await COMMANDS[name]?.();
  try {
    if (command === undefined) throw new Error("this allot has no such command");
    return await command.run(args);
  } catch (error) {
    if (error instanceof HelpRequest) {
      const text = error.about === "version" ? `slurm ${SLURM_VERSION}` : command?.usage;
      await write(process.stdout, `${text}\n`);
      return 0;
    }
    if (error instanceof UsageError) {
      complain("", `${name}: ${error.message}\nTry "${name} --help" for more information`);
      return JOB_COMMANDS.includes(name) ? 255 : 1;
    }
    if (error instanceof Failure) {
      complain("", error.message);
      return error.exitCode;
    }
    complain(`${name}: error: `, error instanceof Error ? error.message : String(error));
    return 1;
  }
}

export function main(name: string): Promise<never> {
  return runAndExit(() => run([name, ...process.argv.slice(2)]));
}
