/** Placements a second by the allocator alone, against the size of the cluster. */
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { nodeFlags } from "../src/services/local/launch.ts";
import { lineChart } from "../src/simulator/charts.ts";
import { bundle } from "./scale/bundle.ts";
import { MIN_AGENTS, ROLES } from "./scale/mix.ts";
import { type Benchmark, median } from "./support/benchmark.ts";
import { compare, type Figures, type Target } from "./support/compare.ts";

const SIZES = [500, 5000, 20_000, 50_000];
/** The CPUs of all tasks, running or waiting, as a part of the cluster's. */
const LOADS = { "95% full": 0.95, "with a backlog": 1.05 };
const PLOT = new URL("../docs/plots/scale.svg", import.meta.url);

const nameOf = (agents: number, load: string): string =>
  `${agents.toLocaleString("en-US")} agents, ${load}`;

const TARGETS: Target[] = [
  { figure: "placementsPerSecond", of: nameOf(5000, "95% full"), atLeast: 50_000 },
  {
    figure: "placementsPerSecond",
    of: nameOf(50_000, "95% full"),
    atLeast: 0.5,
    times: [nameOf(5000, "95% full")],
  },
  { figure: "placementsPerSecond", of: nameOf(50_000, "with a backlog"), atLeast: 40_000 },
];

export const run: Benchmark = async ({ agents, plot }) => {
  if (plot && agents !== undefined)
    throw new Error("--plot draws all sizes, so it excludes --agents.");
  if ((agents ?? Infinity) < MIN_AGENTS)
    throw new Error(`--agents must be at least ${MIN_AGENTS}.`);
  const program = bundle("placements");
  const lines = Object.entries(LOADS).map(([name, load]) => ({
    name,
    sizes: (agents === undefined ? SIZES : [agents]).map((size) => {
      const costs: number[] = [];
      const measure = (): Figures => {
        const args = [...nodeFlags("master"), program, `${size}`, `${load}`];
        const figures = JSON.parse(execFileSync(process.execPath, args, { encoding: "utf8" }));
        costs.push(figures.cpuMicrosEach);
        return figures;
      };
      return { size, costs, measure };
    }),
  }));
  const names: unknown[] = lines.flatMap(({ name, sizes }) =>
    sizes.map(({ size }) => nameOf(size, name)),
  );
  const report = await compare({
    title: `The allocator alone, with ${ROLES} roles and tasks ending at random`,
    columns: {
      placementsPerSecond: "placements/s",
      cpuMicrosEach: "CPU µs each",
      usedPercent: "% of CPUs used",
      running: "running",
      waiting: "waiting",
    },
    contenders: Object.fromEntries(
      lines.flatMap(({ name, sizes }) =>
        sizes.map(({ size, measure }) => [nameOf(size, name), measure]),
      ),
    ),
    targets: TARGETS.filter(({ of, times = [] }) =>
      [of, ...times].every((one) => names.includes(one)),
    ),
  });
  if (!plot) return report;
  const chart = lineChart({
    title: "What a placement costs the allocator",
    xLabel: "agents",
    yLabel: "microseconds of CPU",
    lines: lines.map(({ name, sizes }) => ({
      name,
      points: sizes.map(({ size, costs }) => [size, median(costs)]),
    })),
  });
  writeFileSync(PLOT, `${chart}\n`);
  return report;
};
