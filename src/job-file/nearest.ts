import compare from "damerau-levenshtein";

const MAX_COMPARED_CHARS = 64;

/** The known word that `word` is most like, in any letter case. A swap of two letters is one slip. */
export function nearest(word: string, known: readonly string[]): string | undefined {
  const typed = word.slice(0, MAX_COMPARED_CHARS).toLowerCase();
  const likeness = known.map((one) => compare(typed, one.toLowerCase()).similarity);
  return known[likeness.indexOf(Math.max(...likeness))];
}

/** Makes `timeLimit`, `time-limit` and `TIME_LIMIT` the same word. */
export function foldKey(key: string): string {
  return key.toLowerCase().replace(/[-_ ]/g, "");
}
