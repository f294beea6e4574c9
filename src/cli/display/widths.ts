/** How much of a screen text takes. Unicode's tables are slow to load, and most text needs none. */

export type Ruler = (text: string) => number;

const isPlain = (text: string): boolean => /^[ -~\u2026]*$/.test(text);

/** It measures these texts, and any part of them. */
export async function rulerFor(texts: readonly string[]): Promise<Ruler> {
  if (texts.every(isPlain)) return (text) => text.length;
  const { default: stringWidth } = await import("string-width");
  return (text) => (isPlain(text) ? text.length : stringWidth(text));
}

export function cut(text: string, width: number, widthOf: Ruler): string {
  if (widthOf(text) <= width) return text;
  if (isPlain(text)) return `${text.slice(0, Math.max(0, width - 1))}…`;
  let kept = "";
  for (const { segment } of new Intl.Segmenter().segment(text)) {
    if (widthOf(kept + segment) >= width) break;
    kept += segment;
  }
  return `${kept}…`;
}

/** Breaks only at spaces, so that a link or a path stays whole. */
export async function wrap(text: string, width: number): Promise<string[]> {
  if (width === Infinity || (await rulerFor([text]))(text) <= width) return [text];
  const { default: wrapAnsi } = await import("wrap-ansi");
  // Trimmed here, so that the first line keeps its indent.
  return wrapAnsi(text, width, { trim: false })
    .split(/ *\n */)
    .filter(Boolean);
}
