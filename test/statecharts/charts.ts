/** Finds the charts, so that a new one is tested and drawn without being listed anywhere. */
import { readdirSync } from "node:fs";
import type { Chart } from "../../src/statecharts/chart.ts";

const FOLDER = new URL("../../src/statecharts/", import.meta.url);

export interface FoundChart extends Chart<unknown, string, unknown, string> {
  readonly file: URL;
}

/** Every file of the folder but the compiler must export at least one. */
export async function findCharts(): Promise<FoundChart[]> {
  const found: FoundChart[] = [];
  for (const name of readdirSync(FOLDER).sort()) {
    if (name === "chart.ts") continue;
    const file = new URL(name, FOLDER);
    const charts = Object.values<FoundChart>(await import(file.href)).filter((one) => one?.table);
    if (charts.length === 0) throw new Error(`src/statecharts/${name} exports no chart`);
    found.push(...charts.map((chart) => ({ ...chart, file })));
  }
  return found;
}
