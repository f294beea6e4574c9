/** What the pages of docs/reference are made of. */

export const code = (text: string) => `\`${text}\``;
export const codes = (texts: readonly string[]) => texts.map(code).join(", ");
export const block = (language: string, text: string) => `\`\`\`${language}\n${text}\n\`\`\``;

/** A list of values, like "auto, suspend, …", and allot's name keep their case. */
const capital = (text: string) =>
  /^(\w+, \w+, |allot )/.test(text) ? text : text.replace(/^./, (first) => first.toUpperCase());

export function title(text: string, source: string): string {
  return `# ${text}\n\n<!-- Written by \`npm run reference\` from ${source}. Change the code, not this page. -->`;
}

/** Help for a terminal, as Markdown: flags, variables and markers become code. */
export function prose(help: string): string {
  const literal = /`[^`]*`|--[a-z][\w-]*|\$?\b[A-Z]+_[A-Z_]+|\{\w*\}|\S*\[:\S*\]/g;
  return capital(help).replace(literal, (text) => (text.startsWith("`") ? text : code(text)));
}

/** Empty if it has no rows. A column that is empty in every row is left out. */
export function table(heads: readonly string[], rows: readonly (readonly string[])[]): string {
  if (rows.length === 0) return "";
  const line = (cells: readonly string[]) => {
    const shown = cells.filter((_, at) => rows.some((row) => row[at]));
    return `| ${shown.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  };
  return [heads, heads.map(() => "---"), ...rows].map(line).join("\n");
}
