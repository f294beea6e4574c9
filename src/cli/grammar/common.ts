import { type Command, Option } from "commander";
import { InputError } from "../../job-file/errors.ts";
import { type ServiceCommand, settingsOf } from "../../services/settings/table.ts";

/** What one run of the program knows beyond its parsed flags. */
export interface Invocation {
  /** The words after `--`, if it was typed. */
  readonly verbatim: readonly string[] | undefined;
  /** Those before it, as typed. */
  readonly words?: readonly string[];
  /** As far as it was understood, like `job list`. */
  command: string;
  exitCode: number;
}

/** A command's code, loaded only when it runs. It may resolve with an exit code. */
type Handler<Flags> = (
  operands: string[],
  flags: Flags,
  invocation: Invocation,
) => Promise<number | undefined> | Promise<void>;

export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join("\n")}`;
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function withSettings(command: Command, of: ServiceCommand): Command {
  command.option("--config <file>", "settings, in YAML (default: allot.yaml in the state folder)");
  for (const { key, flag, value, about, repeats, section, default: usual } of settingsOf(of)) {
    const help = usual ? `${about} (default: ${usual})` : about;
    const option = new Option(value ? `${flag} <${value}>` : flag, help).helpGroup(`${section}:`);
    if (repeats) option.argParser(collect);
    command.addOption(key === "embedded" ? option.conflicts("nats") : option);
  }
  return command;
}

interface Behaviour<Flags> {
  readonly examples: readonly string[];
  /** False for commands that report nothing. */
  readonly json?: false;
  /** True for commands that act on this machine, and so have no use for `--url`. */
  readonly local?: true;
  load(): Promise<Handler<Flags>>;
}

/** Gives a command what all have: examples, `--json`, `--url`, and its code. */
export function define<Flags>(
  invocation: Invocation,
  command: Command,
  behaviour: Behaviour<Flags>,
): void {
  if (behaviour.json !== false) command.option("--json", "print JSON");
  if (!behaviour.local) command.configureHelp({ showGlobalOptions: true });
  command.addHelpText("after", examples(...behaviour.examples)).action(async () => {
    const flags = command.optsWithGlobals();
    if (behaviour.local && flags.url !== undefined) {
      throw new InputError("--url: does not apply, as this command acts on this machine alone");
    }
    const handler = await behaviour.load();
    invocation.exitCode = (await handler(command.args, flags as Flags, invocation)) ?? 0;
  });
}
