/** What an experiment is, and how it becomes a command. */
import { writeFileSync } from "node:fs";
import { Command, InvalidArgumentError, Option } from "commander";
import { InputError } from "../../src/job-file/errors.ts";
import { formatTable, type Table } from "./table.ts";

export interface Experiment<Options, Result> {
  readonly name: string;
  readonly about: string;
  /** Besides `--json` and `--plot`. They make up `Options`. */
  readonly flags: readonly Option[];
  /** The result is what `--json` prints. Throws `InputError` for input that cannot be used. */
  run(options: Options): Result | Promise<Result>;
  tables(result: Result): Table[];
  /** As SVG. */
  plot(result: Result): string;
}

export function wholeFlag(flags: string, about: string, usual: number, least = 1): Option {
  return new Option(flags, about).default(usual).argParser((text) => {
    if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${least} to 999999999.`);
  });
}

export const SEED_FLAG = wholeFlag("--seed <n>", "the same seed gives the same result", 1, 0);

export function commandFor<Options, Result>(experiment: Experiment<Options, Result>): Command {
  const command = new Command(experiment.name).description(experiment.about);
  for (const flag of experiment.flags) command.addOption(flag);
  return command
    .option("--json", "print the result as JSON")
    .option("--plot <file>", "also draw it, as SVG")
    .action(async (options: Options & { json?: true; plot?: string }) => {
      const result = await experiment.run(options);
      if (options.json) console.log(JSON.stringify(result, null, 2));
      else console.log(experiment.tables(result).map(formatTable).join("\n\n"));
      if (options.plot !== undefined) save(options.plot, experiment.plot(result));
    });
}

function save(path: string, svg: string): void {
  try {
    writeFileSync(path, `${svg}\n`);
  } catch (error) {
    throw new InputError(`the plot was not saved: ${(error as Error).message}`);
  }
}
