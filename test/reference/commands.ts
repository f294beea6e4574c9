/** docs/reference/commands.md, from the grammar that also gives `--help`. */
import { Command, type Option } from "commander";
import { addJobFlags } from "../../src/cli/grammar/job-flags.ts";
import { createProgram } from "../../src/cli/program.ts";
import { block, code, codes, prose, table, title } from "./markdown.ts";

const INTRODUCTION = `This page lists every command of \`allot\`, with its arguments and flags. \`allot help job retry\` prints the same for
one command. To learn what the commands are for, start with [the guides](../README.md).

Most commands act on a cluster, which they [find by themselves](../settings.md#clients). Give \`--url URLS\` to name its
gateways, with commas between. A command that acts on this machine alone refuses that flag. \`allot --version\` prints
the version. The [exit codes](../jobs.md#exit-codes) are listed with jobs, and [Slurm's commands](slurm.md) have their own page.`;

const JOB_FLAGS = addJobFlags(new Command()).options;

const nameOf = (command: Command): string =>
  command.parent ? `${nameOf(command.parent)} ${command.name()}` : command.name();

/** The commands that do something, and not those that only group others. */
function leavesOf(command: Command): Command[] {
  const visible = command.createHelp().visibleCommands(command);
  const inner = command.commands.filter((each) => visible.includes(each));
  return inner.length === 0 ? [command] : inner.flatMap(leavesOf);
}

function examplesOf(command: Command): string {
  let help = "";
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  const [, examples] = help.split("\nExamples:\n");
  return examples.replace(/^ {2}/gm, "").trim();
}

function flagTable(options: readonly Option[]): string {
  const rows = options.map((option) => [
    code(option.flags),
    [
      prose(option.description),
      option.argChoices && `One of ${codes(option.argChoices)}`,
      option.defaultValue && `The default is ${code(option.defaultValue)}`,
      option.mandatory && "It is required",
      option.parseArg?.name === "collect" && "It may be repeated",
    ]
      .filter(Boolean)
      .join(". "),
  ]);
  return table(["Flag", "Meaning"], rows);
}

/** Five commands have the flags of a job, so the page lists those once. */
function flagsOf({ options }: Command): string[] {
  const same = (one: Option) => (other: Option) =>
    one.flags === other.flags && one.description === other.description;
  const missing = JOB_FLAGS.filter((flag) => !options.some(same(flag))).map(({ long }) => long);
  if (missing.length > JOB_FLAGS.length / 2) return [flagTable(options)];
  const but = missing.length > 0 ? `, except ${codes(missing)}` : "";
  return [
    flagTable(options.filter((option) => !JOB_FLAGS.some(same(option)))),
    `It also takes [the flags of a job](#the-flags-of-a-job)${but}.`,
  ];
}

function section(command: Command): string[] {
  const operands = command.registeredArguments
    .filter(({ description }) => description)
    .map((operand) => [code(operand.name()), prose(operand.description)]);
  return [
    `## ${nameOf(command)}`,
    `${prose(command.description())}.`,
    block("text", `${nameOf(command)} ${command.usage().replace(/\n +/g, "\n")}`),
    "For example:",
    block("sh", examplesOf(command)),
    table(["Argument", "Meaning"], operands),
    ...flagsOf(command),
  ];
}

export function drawCommands(): string[] {
  const commands = leavesOf(createProgram({ verbatim: undefined, command: "", exitCode: 0 }));
  const contents = commands.map((command) => [
    `[${code(nameOf(command))}](#${nameOf(command).replaceAll(" ", "-")})`,
    prose(command.description()),
  ]);
  return [
    title("Commands", "src/cli/grammar"),
    INTRODUCTION,
    table(["Command", "What it does"], contents),
    "## The flags of a job",
    "The commands that make a job share these flags. Each stands for a [key of a job file](job-files.md).",
    flagTable(JOB_FLAGS),
    ...commands.flatMap(section),
  ];
}
