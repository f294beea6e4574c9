/** `dist/slurm.js`, which the files that `allot slurm install` writes call. */
import { loadProgram } from "../cli/start/program-file.ts";

export const { main } = loadProgram<typeof import("./main.ts")>(`${__dirname}/slurm.program`);
