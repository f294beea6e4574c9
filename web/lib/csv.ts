/** Tables as RFC 4180 has them, for spreadsheets. */

type Cell = string | number | null;

/** A spreadsheet takes a cell that starts with a letter for text, unless it is one of these. */
const VALUE_WORDS = /^(true|false|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*\W*\d.*)$/is;

/** Quotes alone do not stop a spreadsheet from running `=1+1` or rounding `007`. An apostrophe does. */
function asText(text: string): string {
  const isPlain = /^\p{L}/u.test(text) && !VALUE_WORDS.test(text);
  // Where the separator is a semicolon or a tab, what follows one would start a cell.
  const safe = text.replace(/([;\t\r\n])(?=\s*[=+\-@"])/g, "$1'");
  return `"${isPlain ? "" : "'"}${safe.replaceAll('"', '""')}"`;
}

/** The mark at its start tells a spreadsheet that it is UTF-8. */
export function toCsv(rows: readonly (readonly Cell[])[]): string {
  const lines = rows.map((row) => row.map((it) => (typeof it === "string" ? asText(it) : it)));
  return `\uFEFF${lines.map((line) => `${line.join(",")}\r\n`).join("")}`;
}
