import { CmpStr } from "cmpstr";

const MAX_COMPARED_CHARS = 64;

/** The known word that `word` is most like, in any letter case. A swap of two letters is one slip. */
export function nearest(word: string, known: readonly string[]): string | undefined {
  const comparer = CmpStr.create({ metric: "damerau", flags: "i" });
  return comparer.closest(word.slice(0, MAX_COMPARED_CHARS), [...known])[0]?.target;
}
