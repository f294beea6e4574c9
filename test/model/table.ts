/** The table of scenarios in docs/model-checking.md. */
import { readFileSync, writeFileSync } from "node:fs";
import { describeBounds, type Scenario } from "./scenario.ts";

const PAGE = new URL("../../docs/model-checking.md", import.meta.url);
const TABLE = /^\| Scenario .*\n(\|.*\n)+/m;
const HEAD = ["Scenario", "Faults in the tests", "States", "Deep faults"];

/** `counts` has the states of each scenario, within the bounds of the tests. */
export function writeTable(counts: ReadonlyMap<Scenario, number>): void {
  const rows = [...counts].map(([{ name, bounds, deepBounds }, states]) => [
    name[0].toUpperCase() + name.slice(1),
    describeBounds(bounds),
    states.toLocaleString("en-US"),
    describeBounds(deepBounds),
  ]);
  const total = [...counts.values()].reduce((sum, states) => sum + states);
  const table = draw([HEAD, ...rows, ["All", "", total.toLocaleString("en-US"), ""]]);
  writeFileSync(PAGE, readFileSync(PAGE, "utf8").replace(TABLE, table));
}

function draw(rows: string[][]): string {
  const widths = HEAD.map((_, at) => Math.max(...rows.map((row) => row[at].length)));
  const isCount = (at: number): boolean => HEAD[at] === "States";
  const pad = (cell: string, at: number) =>
    isCount(at) ? cell.padStart(widths[at]) : cell.padEnd(widths[at]);
  const rule = widths.map((width, at) => (isCount(at) ? ":" : "").padStart(width, "-"));
  return rows
    .toSpliced(1, 0, rule)
    .map((row) => `| ${row.map(pad).join(" | ")} |\n`)
    .join("");
}
