/** What may come next on a command line, read off the grammar itself. */
import type { Argument, Command, Option } from "commander";
import { printable, write } from "../display/streams.ts";
import { type Candidate, namesIn } from "./names.ts";

type Completions = readonly Candidate[] | "files";

const PATH = /^(file(\.\w+)?|path|dir|folder|trace)$|=file$/;
/** bash puts a candidate on the line as it is, and names are other users' text. */
const SAFE_IN_A_SHELL = /^[\p{L}\p{N}_@%+,./-]+$/u;

interface Position {
  command: Command;
  readonly operands: string[];
  /** The flag whose value comes next. */
  option: Option | undefined;
  url: string | undefined;
}

/** The last of `words` is the one being typed. */
export async function printCompletions(program: Command, words: readonly string[]): Promise<void> {
  const found = await complete(program, words.slice(0, -1), words.at(-1) ?? "");
  const lines =
    found === "files"
      ? [":files"]
      : found
          .filter(({ word }) => SAFE_IN_A_SHELL.test(word))
          .map(({ word, about }) => (about ? `${word}\t${printable(about)}` : word));
  await write(process.stdout, lines.map((line) => `${line}\n`).join(""));
}

async function complete(program: Command, before: string[], typed: string): Promise<Completions> {
  if (before.includes("--")) return "files";
  const [, flag, value] = /^(--[^=]+)=(.*)$/.exec(typed) ?? [];
  const start = value ?? typed;
  const found = await candidatesAt(walk(program, flag ? [...before, flag] : before), start);
  return found === "files" ? found : found.filter(({ word }) => word.startsWith(start));
}

function walk(program: Command, words: readonly string[]): Position {
  const at: Position = { command: program, operands: [], option: undefined, url: undefined };
  for (const word of words) {
    const next = at.command.commands.find((command) => command.name() === word);
    if (at.option) {
      if (at.option.long === "--url") at.url = word;
      at.option = undefined;
    } else if (word.startsWith("-")) {
      at.option = [...at.command.options, ...program.options].find(
        ({ long, short, required }) => required && (long === word || short === word),
      );
    } else if (word !== "help") {
      if (next) at.command = next;
      else at.operands.push(word);
    }
  }
  return at;
}

async function candidatesAt(at: Position, start: string): Promise<Completions> {
  const { command, option, operands } = at;
  if (option) {
    const placeholder = /<(.*)>/.exec(option.flags)?.[1] ?? "";
    return valuesOf(option, PATH.test(placeholder), option.name(), at);
  }
  const help = command.createHelp();
  if (start.startsWith("-")) {
    const options = [...help.visibleOptions(command), ...help.visibleGlobalOptions(command)];
    return options.map(({ long = "", description }) => ({ word: long, about: description }));
  }
  if (command.commands.length > 0) {
    const commands = operands.length === 0 ? help.visibleCommands(command) : [];
    return commands.map((each) => ({ word: each.name(), about: each.description() }));
  }
  const last = command.registeredArguments.at(-1);
  const argument =
    command.registeredArguments[operands.length] ?? (last?.variadic ? last : undefined);
  if (!argument) return [];
  const isPath = PATH.test(argument.name()) || (argument.variadic && !argument.required);
  const kind = /^(name|id)$/.test(argument.name()) ? command.parent?.name() : argument.name();
  return valuesOf(argument, isPath, kind ?? "", at);
}

async function valuesOf(
  { argChoices, description }: Option | Argument,
  isPath: boolean,
  kind: string,
  { url, operands }: Position,
): Promise<Completions> {
  // A flag that takes one of a few words is described by them: "auto, suspend or requeue".
  const listed = /^((?:[a-z]+, )+[a-z]+ or [a-z]+)(?:$| \()/.exec(description)?.[1];
  const choices = argChoices ?? listed?.split(/, | or /);
  if (choices) return choices.map((word) => ({ word }));
  return isPath ? "files" : namesIn(kind, url, operands);
}
