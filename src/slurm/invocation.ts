/** What all of Slurm's commands share: how they read options, complain, and find the cluster. */
import { printable } from "../cli/display/streams.ts";
import type { Api } from "../client/api.ts";
import { describeMisspelling, type OptionSyntax, readWords } from "../job-file/sbatch/getopt.ts";

/** Tools choose their options by this number, so it is that of the Slurm which allot follows. */
export const SLURM_VERSION = "22.05.8";

/** What each file of `commands` exports. */
export interface SlurmCommand {
  /** For `--help` and `--usage`. */
  readonly usage: string;
  /** Resolves with the exit code. Any error that it throws is printed as `NAME: error: MESSAGE`. */
  run(args: readonly string[]): Promise<number>;
}

/** Ends a command with these exact words on stderr. */
export class Failure extends Error {
  override readonly name = "Failure";
  readonly exitCode: number;

  constructor(message: string, exitCode = 1) {
    super(message);
    this.exitCode = exitCode;
  }
}

/** The words are no options of the command. */
export class UsageError extends Error {
  override readonly name = "UsageError";
}

/** Ends a command at once, as it was asked about itself. */
export class HelpRequest extends Error {
  override readonly name = "HelpRequest";
  readonly about: "usage" | "version";

  constructor(about: "usage" | "version") {
    super(about);
    this.about = about;
  }
}

export interface CommandLine {
  /** By long name, in the order of their last use. One with no value has an empty text. */
  readonly options: Map<string, string>;
  /** Every use of an option, for those that add up. */
  readonly uses: readonly (readonly [name: string, value: string])[];
  readonly operands: string[];
}

export function readCommandLine(
  args: readonly string[],
  syntax: readonly OptionSyntax[],
  stopsAtOperand = false,
): CommandLine {
  const options = new Map<string, string>();
  const uses: [string, string][] = [];
  const operands: string[] = [];
  for (const word of readWords(args, syntax, stopsAtOperand)) {
    if (word.type === "operand") operands.push(word.text);
    else if (word.type !== "option") throw new UsageError(describeMisspelling(word));
    else if (word.name === "help" || word.name === "usage") throw new HelpRequest("usage");
    else if (word.name === "version") throw new HelpRequest("version");
    else {
      options.delete(word.name);
      options.set(word.name, word.value);
      uses.push([word.name, word.value]);
    }
  }
  return { options, uses, operands };
}

/** Writes each line on stderr, after `prefix`, which is like `sbatch: error: `. */
export function complain(prefix: string, message: string): void {
  const lines = message.split("\n").map((line) => `${prefix}${printable(line)}\n`);
  process.stderr.write(lines.join(""));
}

/** Loads the client only now, as some uses of a command need no cluster. */
export async function connect(): Promise<Api> {
  return (await import("../cli/connect.ts")).connect({});
}
