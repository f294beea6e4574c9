/** Edits that turn one word into the other; swapping two neighbours is one edit. */
function distance(from: string, to: string): number {
  let twoBack: number[] = [];
  let previous = Array.from({ length: to.length + 1 }, (_, at) => at);
  for (let i = 1; i <= from.length; i++) {
    const row = [i];
    for (let j = 1; j <= to.length; j++) {
      const swapped = from[i - 1] === to[j - 2] && from[i - 2] === to[j - 1];
      row[j] = Math.min(
        (previous[j] ?? Infinity) + 1,
        (row[j - 1] ?? Infinity) + 1,
        (previous[j - 1] ?? Infinity) + (from[i - 1] === to[j - 1] ? 0 : 1),
        swapped ? (twoBack[j - 2] ?? Infinity) + 1 : Infinity,
      );
    }
    [twoBack, previous] = [previous, row];
  }
  return previous[to.length] ?? 0;
}

const MAX_COMPARED_CHARS = 64;

export function nearest(word: string, known: readonly string[]): string | undefined {
  const typed = word.slice(0, MAX_COMPARED_CHARS).toLowerCase();
  let best: { word: string; edits: number } | undefined;
  for (const candidate of known) {
    if (best && Math.abs(typed.length - candidate.length) >= best.edits) continue;
    const edits = distance(typed, candidate.toLowerCase());
    if (!best || edits < best.edits) best = { word: candidate, edits };
  }
  return best?.word;
}
