/** A job flag after a script's name could be meant for either, so allot does not guess. */
import { Command } from "commander";
import { InputError } from "../job-file/errors.ts";
import { commandLine } from "./display/words.ts";
import type { Invocation } from "./grammar/common.ts";
import { addJobFlags } from "./grammar/job-flags.ts";

const OTHERS_WITH_VALUES = ["--url", "--tz", "--overlap"];

/** An operand, or a flag with its value. */
interface Phrase {
  readonly words: readonly string[];
  readonly kind: "operand" | "job flag" | "other flag";
}

function phrasesOf(typed: readonly string[]): Phrase[] {
  const { options } = addJobFlags(new Command());
  const phrases: Phrase[] = [];
  for (const left = [...typed]; left.length > 0; ) {
    const word = left[0] as string;
    const option = options.find(({ long }) => long === word.split("=")[0]);
    const hasValue =
      OTHERS_WITH_VALUES.includes(word) || (option?.required && option.long === word);
    const kind = option ? "job flag" : word.startsWith("--") ? "other flag" : "operand";
    phrases.push({ words: left.splice(0, hasValue ? 2 : 1), kind });
  }
  return phrases;
}

const wordsOf = (phrases: readonly Phrase[]): string[] => phrases.flatMap(({ words }) => words);

export function refuseFlagsAfterScript({ command, words = [], verbatim = [] }: Invocation): void {
  const phrases = phrasesOf(words);
  // The first operands are allot's own, as in `schedule add NAME CRON`.
  const script = phrases.filter(({ kind }) => kind === "operand")[command.split(" ").length];
  if (script === undefined) return;
  const at = phrases.indexOf(script);
  const [before, after] = [wordsOf(phrases.slice(0, at)), phrases.slice(at + 1)];
  const [flag] = after.find(({ kind }) => kind === "job flag")?.words ?? [];
  if (flag === undefined) return;
  const flags = wordsOf(after.filter(({ kind }) => kind !== "operand"));
  const args = wordsOf(after.filter(({ kind }) => kind === "operand"));
  if (verbatim.length > 0) args.push("--", ...verbatim);
  const forJob = [...before, ...flags, ...script.words, ...args];
  const forScript = [...before, ...script.words, "--", ...wordsOf(after), ...verbatim];
  throw new InputError(
    `${flag.split("=")[0]} follows the script's name, so it could be meant for either\n` +
      `For the job:    allot ${commandLine(forJob)}\n` +
      `For the script: allot ${commandLine(forScript)}`,
  );
}
