import { Command, CommanderError } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { InputError, quote } from "../job-file/errors.ts";
import { notice } from "./display/streams.ts";
import { EXIT, exitCodeOf } from "./exit.ts";
import { addBackupCommands } from "./grammar/backup.ts";
import { addClusterCommands } from "./grammar/cluster.ts";
import { define, examples, type Invocation } from "./grammar/common.ts";
import { addEditingCommands } from "./grammar/editing.ts";
import { addExec } from "./grammar/exec.ts";
import { addFetch } from "./grammar/fetch.ts";
import { addJobCommands, OFTEN_CALLED } from "./grammar/jobs.ts";
import { addRotate } from "./grammar/rotate.ts";
import { addSchedules } from "./grammar/schedules.ts";
import { addSlurmCommands } from "./grammar/slurm.ts";
import { addTokens } from "./grammar/tokens.ts";
import { addUsage } from "./grammar/usage.ts";

const EXIT_CODES = `
Exit codes:
  0 done, 1 the job or request failed, 2 bad usage or input, 3 no cluster or not
  allowed, 124 wait timed out. \`run\`, \`shell\` and \`exec\` exit as their
  command did, or with 125.`;

/** Describing a command loads none of its code, so that every command starts quickly. */
export function createProgram(invocation: Invocation): Command {
  const program = new Command("allot")
    .description("Run jobs on a fairly shared cluster, or on this machine alone.")
    .version(manifest.version, "-V, --version", "print the version")
    .helpOption("-h, --help", "show help, with examples")
    .helpCommand(false)
    .option("--url <urls>", "the cluster's gateways, with commas between (or set ALLOT_URL)")
    .configureOutput({ outputError: () => {} })
    .exitOverride()
    .addHelpText(
      "after",
      examples(
        "allot run -- echo hello",
        "allot up",
        "allot submit --array 1-100 --cpus 2 -- ./simulate",
        "allot why last",
      ),
    )
    .addHelpText("after", EXIT_CODES);
  const add = OFTEN_CALLED.get(invocation.words?.[0] ?? "") ?? addAllCommands;
  add(program, invocation);
  for (const group of [program, ...program.commands]) {
    group.hook("preSubcommand", (_, command) => {
      invocation.command = `${invocation.command} ${command.name()}`.trim();
    });
  }
  return program;
}

function addAllCommands(program: Command, invocation: Invocation): void {
  addJobCommands(program, invocation);
  addExec(program, invocation);
  addFetch(program, invocation);
  addSchedules(program, invocation);
  addUsage(program, invocation);
  addClusterCommands(program, invocation);
  addTokens(program, invocation);
  addRotate(program, invocation);
  addBackupCommands(program, invocation);
  addEditingCommands(program, invocation);
  addSlurmCommands(program, invocation);
  addHelp(program, invocation);
}

/** Commander's own goes only one word deep. */
function addHelp(program: Command, invocation: Invocation): void {
  const help = program.command("help").description("show a command's help").argument("[words...]");
  const show = async (words: string[]): Promise<void> => {
    let command = program;
    for (const word of words) {
      const inner = command.commands.find((each) => each.name() === word);
      if (!inner)
        throw new InputError(`no command is named ${quote(words.join(" "))}: see \`allot --help\``);
      command = inner;
    }
    command.outputHelp();
  };
  define(invocation, help.usage("[COMMAND...]").helpGroup("Help:"), {
    examples: ["allot help job retry"],
    json: false,
    local: true,
    load: async () => show,
  });
}

function usageMessage(error: CommanderError, { command, verbatim }: Invocation): string {
  const message = error.message.replace(/^error: /, "").replace("\n", " ");
  const takesCommand = ["run", "shell", "exec", "submit", "plan", "schedule add"].includes(command);
  if (takesCommand && !verbatim && error.code === "commander.unknownOption") {
    return `${message}\nA command and its own flags go after --, as in: allot ${command === "exec" ? "exec JOB" : command} -- ls -l`;
  }
  return `${message}\nSee \`allot ${command ? `${command} ` : ""}--help\`.`;
}

/** Resolves with the exit code. */
export async function runProgram(args: readonly string[]): Promise<number> {
  const dashes = args.indexOf("--");
  const invocation: Invocation = {
    verbatim: dashes < 0 ? undefined : args.slice(dashes + 1),
    words: dashes < 0 ? args : args.slice(0, dashes),
    command: "",
    exitCode: EXIT.done,
  };
  try {
    await createProgram(invocation).parseAsync(args, { from: "user" });
    return invocation.exitCode;
  } catch (error) {
    if (error instanceof CommanderError) {
      if (error.exitCode === 0) return EXIT.done;
      if (error.code !== "commander.help") notice(usageMessage(error, invocation));
    } else {
      notice(error instanceof Error ? error.message : String(error));
    }
    if (["run", "shell", "exec"].includes(invocation.command)) return EXIT.runError;
    return error instanceof CommanderError ? EXIT.usage : exitCodeOf(error);
  }
}
