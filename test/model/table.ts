/** The table of scenarios in docs/model-checking.md. */
import { readFileSync, writeFileSync } from "node:fs";
import { SCENARIOS } from "./catalog.ts";
import { describeBounds } from "./scenario.ts";

const PAGE = new URL("../../docs/model-checking.md", import.meta.url);
const TABLE = /^\| Scenario .*\n(\|.*\n)+/m;
const HEAD = ["Scenario", "Faults in the tests", "States", "Deep faults", "States"];

const cellsOf = (line: string): string[] =>
  line
    .split("|")
    .slice(1, -1)
    .map((cell) => cell.trim());

/** Puts in these counts, by scenario. It keeps every other count whose faults are still the same. */
export function writeCounts(counts: ReadonlyMap<string, number>, isQuick: boolean): void {
  const page = readFileSync(PAGE, "utf8");
  const old = page.match(TABLE)[0].split("\n").map(cellsOf);
  const rows = SCENARIOS.map(({ name, bounds, deepBounds }) => {
    const title = name[0].toUpperCase() + name.slice(1);
    const before = old.find(([first]) => first === title) ?? [];
    const pair = (faults: string, at: number, isRun: boolean): string[] => {
      const count = isRun ? counts.get(name)?.toLocaleString("en-US") : undefined;
      return [faults, count ?? (before[at] === faults ? before[at + 1] : "")];
    };
    return [
      title,
      ...pair(describeBounds(bounds), 1, isQuick),
      ...pair(describeBounds(deepBounds), 3, !isQuick),
    ];
  });
  const total = (at: number): string =>
    rows.some((row) => row[at] === "")
      ? ""
      : rows
          .reduce((sum, row) => sum + Number(row[at].replaceAll(",", "")), 0)
          .toLocaleString("en-US");
  writeFileSync(
    PAGE,
    page.replace(TABLE, draw([HEAD, ...rows, ["All", "", total(2), "", total(4)]])),
  );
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
