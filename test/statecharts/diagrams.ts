/** The text of docs/lifecycles.md. */
import { readFileSync } from "node:fs";
import { type FoundChart, findCharts } from "./charts.ts";

export const PAGE = new URL("../../docs/lifecycles.md", import.meta.url);

const INTRODUCTION = `# Lifecycles

<!-- Written by \`npm run diagrams\` from src/statecharts. Change the charts, not this page. -->

This page is for contributors. It shows the states that each thing in allot can be in, and what moves it from one to
the next. Each diagram is drawn from the statechart that the code runs. [The architecture](architecture.md#glossary)
explains the terms.

An arrow is labelled \`event [guard] / actions\`. When that event comes and the guard holds, the thing follows the arrow,
and its owner performs the actions.

- If two arrows have the same event, the one with a guard is tried first.
- A state ignores any event for which it has no arrow.
- The table under a diagram lists the actions that run whenever a state is entered or left. An arrow from a state to
  itself runs those only if it says \`(re-enters)\`.
- The event \`tick\` comes when a deadline may have passed.
`;

export async function drawPage(): Promise<string> {
  return [INTRODUCTION, ...(await findCharts()).map(drawSection)].join("\n");
}

function drawSection(chart: FoundChart): string {
  const { id, root } = chart.machine;
  const name = chart.file.pathname.split("/").at(-1);
  const [, summary = ""] = /^\/\*\*(.*?)\*\//s.exec(readFileSync(chart.file, "utf8")) ?? [];
  const list = (actions) => actions.map((action) => `\`${action}\``).join(", ");
  const rows = Object.values(root.states)
    .filter(({ entry, exit }) => entry.length + exit.length > 0)
    .map(({ key, entry, exit }) => [key, list(entry), list(exit)]);
  return [
    `## ${id[0].toUpperCase()}${id.slice(1)}\n`,
    `${summary.replace(/^ \* ?/gm, "").trim()}\nSource: [${name}](../src/statecharts/${name}).\n`,
    "```mermaid",
    "stateDiagram-v2",
    ...drawArrows(chart).map((arrow) => `  ${arrow}`),
    "```\n",
    ...(rows.length > 0 ? [drawTable(["State", "On entry", "On exit"], rows)] : []),
  ].join("\n");
}

/** Aligned, as the formatter would leave it. */
function drawTable(heads: string[], rows: string[][]): string {
  const widths = heads.map((head, at) =>
    Math.max(head.length, ...rows.map((row) => row[at].length)),
  );
  return [heads, widths.map((width) => "-".repeat(width)), ...rows]
    .map((row) => `| ${row.map((cell, at) => cell.padEnd(widths[at])).join(" | ")} |\n`)
    .join("");
}

/** One arrow for each pair of states, with a line for each way from one to the other. */
function drawArrows({ machine: { root }, initial }: FoundChart): string[] {
  const arrows = [`[*] --> ${initial}`];
  for (const node of Object.values(root.states)) {
    if (node.type === "final") {
      arrows.push(`${node.key} --> [*]`);
      continue;
    }
    const labels = new Map<string, string[]>();
    for (const [event, transitions] of [...node.transitions, ...root.transitions]) {
      for (const { guard, actions, reenter, target: [target] = [] } of transitions) {
        const words = [
          event,
          guard && `[${guard}]`,
          actions.length > 0 && `/ ${actions.join(", ")}`,
          target === node && reenter && "(re-enters)",
        ];
        const { key } = target ?? node;
        labels.set(key, [...(labels.get(key) ?? []), words.filter(Boolean).join(" ")]);
      }
    }
    for (const [key, lines] of labels) arrows.push(`${node.key} --> ${key}: ${lines.join("<br>")}`);
  }
  return arrows;
}
