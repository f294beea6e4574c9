import {
  type Directive,
  directivesInEnv,
  type JobCommand,
  optionsOf,
} from "../job-file/sbatch/table.ts";
import { readCommandLine } from "./invocation.ts";

export interface JobOptions {
  /** Those of the environment, overridden by those of the command line. */
  readonly directives: Map<string, Directive>;
  /** The script or command, and its arguments. */
  readonly operands: string[];
}

export function readJobOptions(command: JobCommand, args: readonly string[]): JobOptions {
  const { options, operands } = readCommandLine(args, optionsOf(command), true);
  const directives = directivesInEnv(command, process.env);
  for (const [name, value] of options) {
    directives.delete(name);
    directives.set(name, { value, place: `--${name}` });
  }
  return { directives, operands };
}
