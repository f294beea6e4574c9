/** Finds a script's `#SBATCH` lines, and reads their options as sbatch does. */
import { InputError, quote } from "../errors.ts";
import { nearest } from "../nearest.ts";
import { INSTEAD, LONG_OPTIONS, type Option, SHORT_OPTIONS } from "./options.ts";

const MARK = "#SBATCH";
const MAX_LINE_CHARS = 1_000_000;
const MAX_WARNINGS = 20;

interface Directive {
  readonly value: string;
  /** Like `job.sbatch:3: --time`. */
  readonly place: string;
}

export interface Header {
  /** Those that allot honours, by long name. Of two with one name, the later counts. */
  readonly directives: ReadonlyMap<string, Directive>;
  readonly warnings: readonly string[];
  /** Whether any `#SBATCH` line counts. */
  readonly isMarked: boolean;
}

export function readHeader(script: string, label: string): Header {
  const directives = new Map<string, Directive>();
  const warnings: string[] = [];
  let [isMarked, isOver] = [false, false];
  for (const [at, line] of script.split("\n").entries()) {
    const where = `${label}:${at + 1}`;
    const trimmed = line.trimStart();
    isOver ||= trimmed !== "" && !trimmed.startsWith("#");
    if (!trimmed.startsWith(MARK)) continue;
    if (isOver || trimmed !== line) {
      const why = isOver ? "follows the first command" : "is indented";
      warnings.push(`${where}: this ${MARK} line ${why}, so it is only a comment, as in Slurm`);
      continue;
    }
    isMarked = true;
    for (const [{ name, fate }, value] of optionsIn(splitWords(line, where), where)) {
      const place = `${where}: --${name}`;
      const advice = INSTEAD.has(name) ? `; ${INSTEAD.get(name)}` : "";
      if (fate === "refused") throw new InputError(`${place} is not supported: remove it${advice}`);
      if (fate === "harmless") warnings.push(`${place} is ignored${advice}`);
      if (fate === "honoured") directives.set(name, { value, place });
    }
  }
  return { directives, warnings: warnings.slice(0, MAX_WARNINGS), isMarked };
}

/** Quotes keep spaces, a backslash keeps a quote or a `#`, and a bare `#` starts a comment. */
function splitWords(line: string, where: string): string[] {
  if (line.length > MAX_LINE_CHARS) throw new InputError(`${where}: the line is too long`);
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
  if (openQuote !== undefined) throw new InputError(`${where}: a ${openQuote} is never closed`);
  return word === undefined ? words : [...words, word];
}

function* optionsIn(words: readonly string[], where: string): Generator<[Option, string]> {
  const rest = words.values();
  const valueFor = ({ name, value }: Option, attached: string | undefined): string => {
    if (value === "none" && attached !== undefined) {
      throw new InputError(`${where}: --${name} takes no value`);
    }
    const given = attached ?? (value === "needed" ? rest.next().value : "");
    if (given === undefined) throw new InputError(`${where}: --${name} needs a value`);
    return given;
  };
  for (const word of rest) {
    if (/^--[^=]/.test(word)) {
      const end = word.indexOf("=");
      const option = longOption(word.slice(2, end < 0 ? undefined : end), where);
      yield [option, valueFor(option, end < 0 ? undefined : word.slice(end + 1))];
      continue;
    }
    if (!/^-[^-]/.test(word)) {
      const isPart = word === "hetjob" || word === "packjob";
      const problem = isPart ? "is not supported: use a job file's components" : "is not an option";
      throw new InputError(`${where}: ${quote(word)} ${problem}`);
    }
    for (let at = 1; at < word.length; at++) {
      const option = SHORT_OPTIONS.get(word.charAt(at));
      if (!option) throw new InputError(`${where}: sbatch has no option ${quote(`-${word[at]}`)}`);
      const takesRest = option.value !== "none";
      yield [option, valueFor(option, (takesRest && word.slice(at + 1)) || undefined)];
      if (takesRest) break;
    }
  }
}

/** The start of a name will do, if it is only one's. */
function longOption(typed: string, where: string): Option {
  const names = [...LONG_OPTIONS.keys()];
  const meant = LONG_OPTIONS.has(typed) ? [typed] : names.filter((name) => name.startsWith(typed));
  const option = LONG_OPTIONS.get(meant[0] ?? "");
  if (option && meant.length === 1) return option;
  const problem = option
    ? `could be --${meant.slice(0, 4).join(" or --")}`
    : `is not an option of sbatch; the nearest is --${nearest(typed, names)}`;
  throw new InputError(`${where}: ${quote(`--${typed}`)} ${problem}`);
}
