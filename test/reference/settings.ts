/** docs/reference/settings.md, from the table of settings. */
import { SECTIONS, SETTINGS } from "../../src/services/settings/table.ts";
import { code, codes, prose, table, title } from "./markdown.ts";

const INTRODUCTION = `This page lists every setting of allot's services. You can give each as a flag, as a variable, or as a key of
\`allot.yaml\`. [Settings](../settings.md) explains how, and has the settings of the command line and the library.`;

function section({ title, of }: (typeof SECTIONS)[number]): string[] {
  const commands = of.map((name) => (name === "up" ? "allot up" : `allot ${name} start`));
  const rows = SETTINGS.filter((row) => row.section === title).map((row) => [
    code(row.key),
    code(row.value ? `${row.flag} ${row.value.toUpperCase()}` : row.flag),
    code(row.variable),
    row.default ?? "",
    prose(row.about),
  ]);
  return [
    `## ${title}`,
    `For ${codes(commands)}.`,
    table(["Key", "Flag", "Variable", "Default", "Meaning"], rows),
  ];
}

export function drawSettings(): string[] {
  return [
    title("Every setting", "src/services/settings/table.ts"),
    INTRODUCTION,
    ...SECTIONS.flatMap(section),
  ];
}
