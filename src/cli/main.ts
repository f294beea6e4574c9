/** The entry point of `allot`, which start/allot.ts loads. */
import { runAndExit } from "./exiting.ts";
import { runProgram } from "./program.ts";

export const run = runProgram;

export function main(): Promise<never> {
  return runAndExit(() => run(process.argv.slice(2)));
}
