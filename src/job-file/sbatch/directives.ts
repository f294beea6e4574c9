/** Finds a script's `#SBATCH` lines, and reads their options as sbatch does. */
import { InputError, quote } from "../errors.ts";
import { nearest } from "../nearest.ts";
import { lineAt } from "../text.ts";
import { type Misspelling, readWords } from "./getopt.ts";
import { type Directive, type Directives, optionsOf } from "./table.ts";

const MARK = "#SBATCH";
const MAX_LINE_CHARS = 1_000_000;
/** Of each of the two kinds. */
export const MAX_COMPLAINTS = 100;

export interface Header {
  readonly directives: Directives;
  /** Lines that sbatch would refuse too, and those that it would pass over in silence. */
  readonly refusals: readonly string[];
  readonly notices: readonly string[];
  /** Whether any `#SBATCH` line counts. */
  readonly isMarked: boolean;
}

export function readHeader(script: string, label: string): Header {
  const options = optionsOf("sbatch");
  const directives = new Map<string, Directive>();
  const [refusals, notices]: [string[], string[]] = [[], []];
  let [isMarked, isOver] = [false, false];
  // sbatch refuses these on any line, since a shell takes the CR for part of the last word.
  const crlfAt = script.indexOf("\r\n");
  if (crlfAt >= 0)
    refusals.push(`${label}:${lineAt(script, crlfAt)}: has Windows line ends; convert it to LF`);
  for (const [at, line] of script.split("\n").entries()) {
    const where = `${label}:${at + 1}`;
    const trimmed = line.trimStart();
    isOver ||= trimmed !== "" && !trimmed.startsWith("#");
    if (!trimmed.startsWith(MARK)) continue;
    if (isOver || trimmed !== line) {
      const why = isOver ? "follows the first command" : "is indented";
      if (notices.length < MAX_COMPLAINTS)
        notices.push(`${where}: this ${MARK} line ${why}, so it is only a comment, as in Slurm`);
      continue;
    }
    isMarked = true;
    try {
      for (const word of readWords(splitWords(line), options)) {
        if (word.type === "operand") throw new InputError(describeOperand(word.text));
        if (word.type !== "option") throw new InputError(describe(word));
        directives.delete(word.name);
        directives.set(word.name, { value: word.value, place: `${where}: --${word.name}` });
      }
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      if (refusals.push(`${where}: ${error.message}`) >= MAX_COMPLAINTS) break;
    }
  }
  return { directives, refusals, notices, isMarked };
}

function describeOperand(word: string): string {
  const isPart = word === "hetjob" || word === "packjob";
  return `${quote(word)} ${isPart ? "is not supported: use a job file's components" : "is not an option"}`;
}

function describe({ type, typed, meant = [] }: Misspelling): string {
  const [name = ""] = typed.split("=", 1);
  switch (type) {
    case "needs-value":
      return `${typed} needs a value`;
    case "takes-no-value":
      return `${typed} takes no value`;
    case "ambiguous":
      return `${quote(name)} could be --${meant.slice(0, 4).join(" or --")}`;
    case "unknown": {
      if (!name.startsWith("--")) return `sbatch has no option ${quote(name)}`;
      const names = optionsOf("sbatch").map((option) => option.name);
      return `${quote(name)} is not an option of sbatch; the nearest is --${nearest(name.slice(2), names)}`;
    }
  }
}

/** Quotes keep spaces, a backslash keeps a quote or a `#`, and a bare `#` starts a comment. */
function splitWords(line: string): string[] {
  if (line.length > MAX_LINE_CHARS) throw new InputError(`the line is too long`);
  const words: string[] = [];
  let word: string | undefined;
  let openQuote: string | undefined;
  let isEscaped = false;
  for (const char of line.slice(MARK.length)) {
    if (openQuote === undefined && /[ \t\r]/.test(char)) {
      if (word !== undefined) words.push(word);
      [word, isEscaped] = [undefined, false];
      continue;
    }
    if (!isEscaped && openQuote === undefined && char === "#") break;
    word ??= "";
    if (isEscaped) [word, isEscaped] = [word + char, false];
    else if (char === "\\") isEscaped = true;
    else if (char === openQuote) openQuote = undefined;
    else if (openQuote === undefined && (char === '"' || char === "'")) openQuote = char;
    else word += char;
  }
  if (openQuote !== undefined) throw new InputError(`a ${openQuote} is never closed`);
  return word === undefined ? words : [...words, word];
}
