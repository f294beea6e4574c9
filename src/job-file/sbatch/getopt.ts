/** Options as GNU's `getopt_long` reads them, which is how all of Slurm's commands do. */

export interface OptionSyntax {
  readonly name: string;
  readonly short: string | undefined;
  readonly value: "none" | "needed" | "optional";
  /** Further long names. */
  readonly aliases: readonly string[];
}

/**
 * From spellings with white space between, such as `t,time=`. A final `=` takes a value and `?` may,
 * and `|` adds another long name.
 */
export function syntaxOf(spellings: string): OptionSyntax[] {
  return spellings
    .trim()
    .split(/\s+/)
    .map((spelling) => {
      const [, short, names = "", end] = /^(?:(.),)?([^=?]+)([=?]?)$/.exec(spelling) ?? [];
      const [name = "", ...aliases] = names.split("|");
      const value = end === "=" ? "needed" : end === "?" ? "optional" : "none";
      return { name, short, value, aliases };
    });
}

export type Word =
  /** `value` is empty if none was given. */
  | { readonly type: "option"; readonly name: string; readonly value: string }
  | { readonly type: "operand"; readonly text: string }
  | Misspelling;

export interface Misspelling {
  readonly type: "unknown" | "ambiguous" | "needs-value" | "takes-no-value";
  /** Like `--tim` or `-z`; of a known long option, its whole name. */
  readonly typed: string;
  /** The long names that an ambiguous one could mean. */
  readonly meant?: readonly string[];
}

/** With `stopsAtOperand`, all words from the first operand on are operands, as for a command. */
export function* readWords(
  words: readonly string[],
  options: readonly OptionSyntax[],
  stopsAtOperand = false,
): Generator<Word> {
  const rest = words.values();
  let areOptionsOver = false;
  for (const word of rest) {
    if (areOptionsOver || !/^-./s.test(word)) {
      areOptionsOver ||= stopsAtOperand;
      yield { type: "operand", text: word };
    } else if (word === "--") areOptionsOver = true;
    else if (word.startsWith("--")) yield readLong(word, options, rest);
    else yield* readShort(word, options, rest);
  }
}

function withValue(
  { name, value }: OptionSyntax,
  typed: string,
  attached: string | undefined,
  rest: Iterator<string, undefined>,
): Word {
  if (value === "none" && attached !== undefined) return { type: "takes-no-value", typed };
  const given = attached ?? (value === "needed" ? rest.next().value : "");
  if (given === undefined) return { type: "needs-value", typed };
  return { type: "option", name, value: given };
}

/** The start of a name will do, if it is only one option's. */
function readLong(
  word: string,
  options: readonly OptionSyntax[],
  rest: Iterator<string, undefined>,
): Word {
  const end = word.indexOf("=");
  const start = word.slice(2, end < 0 ? undefined : end);
  const having = (fits: (name: string) => boolean): OptionSyntax[] =>
    options.filter(({ name, aliases }) => fits(name) || aliases.some(fits));
  const exact = having((name) => name === start);
  const meant = exact.length > 0 ? exact : having((name) => name.startsWith(start));
  const [option] = meant;
  if (option === undefined) return { type: "unknown", typed: word };
  if (meant.length > 1) {
    return { type: "ambiguous", typed: word, meant: meant.map(({ name }) => name) };
  }
  return withValue(option, `--${option.name}`, end < 0 ? undefined : word.slice(end + 1), rest);
}

function* readShort(
  word: string,
  options: readonly OptionSyntax[],
  rest: Iterator<string, undefined>,
): Generator<Word> {
  for (let at = 1; at < word.length; at++) {
    const typed = `-${word[at]}`;
    const option = options.find(({ short }) => short === word[at]);
    if (option === undefined) return yield { type: "unknown", typed };
    const takesRest = option.value !== "none";
    yield withValue(option, typed, (takesRest && word.slice(at + 1)) || undefined, rest);
    if (takesRest) return;
  }
}

/** In the C library's words. */
export function describeMisspelling({ type, typed, meant = [] }: Misspelling): string {
  const isLong = typed.startsWith("--");
  switch (type) {
    case "unknown":
      return isLong ? `unrecognized option '${typed}'` : `invalid option -- '${typed.slice(1)}'`;
    case "ambiguous":
      return `option '${typed}' is ambiguous; possibilities: '--${meant.join("' '--")}'`;
    case "needs-value":
      return isLong
        ? `option '${typed}' requires an argument`
        : `option requires an argument -- '${typed.slice(1)}'`;
    case "takes-no-value":
      return `option '${typed}' doesn't allow an argument`;
  }
}
