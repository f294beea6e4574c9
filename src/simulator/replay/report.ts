import { barChart, escapeMarkup, lineChart } from "../charts.ts";
import type { Series, SizeClass } from "./metrics.ts";
import type { ReplayResult } from "./replay.ts";
import type { Skipped } from "./trace.ts";

const STYLE = `
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2328; background: #fff;
  max-width: 760px; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; margin-bottom: 0; overflow-wrap: anywhere }
svg { display: block; width: 100%; height: auto; margin: 1.5rem 0 }
dl { display: flex; flex-wrap: wrap; gap: .5rem 2rem }
dt, p, th { color: #59636e; font-weight: normal }
dd { margin: 0; font-size: 1.4rem; font-weight: 600 }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: right; padding: .2rem .5rem; border-bottom: 1px solid #d8dee4 }`;

const SKIP_REASONS: Record<keyof Skipped, string> = {
  noSubmitTime: "with no submit time",
  noRunTime: "with no run time",
  noSize: "with no size",
  largerThanMachine: "larger than the machine",
};

const UNITS = [
  { name: "days", seconds: 86_400 },
  { name: "hours", seconds: 3600 },
  { name: "minutes", seconds: 60 },
];

function unitFor(seconds: number): { name: string; seconds: number } {
  return UNITS.find((unit) => seconds >= 2 * unit.seconds) ?? { name: "seconds", seconds: 1 };
}

function figure(value: number): string {
  return value.toLocaleString("en-US", { maximumFractionDigits: 1 });
}

function duration(seconds: number): string {
  const unit = unitFor(seconds);
  return `${figure(seconds / unit.seconds)} ${unit.name}`;
}

function sizeLabel({ least, most }: SizeClass): string {
  return least === most ? `${least}` : `${least}–${most}`;
}

/** Like `3 with no run time, 1 larger than the machine`; empty if no row was skipped. */
export function describeSkipped(skipped: Skipped): string {
  return Object.entries(SKIP_REASONS)
    .map(([reason, words]) => ({ rows: skipped[reason as keyof Skipped], words }))
    .filter(({ rows }) => rows > 0)
    .map(({ rows, words }) => `${figure(rows)} ${words}`)
    .join(", ");
}

function overTime({ periodSeconds, utilization, queuedJobs }: Series): string {
  const unit = unitFor(periodSeconds * utilization.length);
  const xLabel = `${unit.name} since the first submission`;
  const line = (name: string, values: number[], scale: number) => ({
    name,
    points: values.map(
      (value, period) => [((period + 0.5) * periodSeconds) / unit.seconds, value * scale] as const,
    ),
  });
  const busy = line("Busy", utilization, 100);
  const waiting = line("Waiting", queuedJobs, 1);
  return [
    lineChart({
      title: "Utilisation",
      xLabel,
      yLabel: "% of processors",
      yMax: 100,
      lines: [busy],
    }),
    lineChart({ title: "Queue", xLabel, yLabel: "jobs waiting", lines: [waiting] }),
  ].join("\n");
}

function bySize(classes: readonly SizeClass[]): string {
  const unit = unitFor(Math.max(...classes.map((size) => size.meanWaitSeconds)));
  const chart = barChart({
    title: "Waits by job size",
    xLabel: "processors",
    yLabel: unit.name,
    categories: classes.map(sizeLabel),
    bars: [
      { name: "Mean", values: classes.map((size) => size.meanWaitSeconds / unit.seconds) },
      { name: "Median", values: classes.map((size) => size.medianWaitSeconds / unit.seconds) },
    ],
  });
  const row = (tag: string, cells: string[]): string =>
    `<tr>${cells.map((cell) => `<${tag}>${cell}</${tag}>`).join("")}</tr>`;
  const rows = classes.map((size) => {
    const waits = [size.medianWaitSeconds, size.meanWaitSeconds, size.maxWaitSeconds];
    return row("td", [sizeLabel(size), figure(size.jobs), ...waits.map(duration)]);
  });
  const head = row("th", ["Processors", "Jobs", "Median wait", "Mean wait", "Longest wait"]);
  return `${chart}\n<table>\n${[head, ...rows].join("\n")}\n</table>`;
}

/** One HTML page, with no script and nothing to fetch. */
export function renderReport(result: ReplayResult): string {
  const title = `Replay of ${escapeMarkup(result.trace)}`;
  const skipped = describeSkipped(result.skipped);
  const figures = Object.entries({
    Jobs: figure(result.jobs),
    "Mean wait": duration(result.meanWaitSeconds),
    "Longest wait": duration(result.maxWaitSeconds),
    "Mean bounded slowdown": figure(result.meanBoundedSlowdown),
    Utilisation: `${figure(100 * result.utilization)}%`,
  }).map(([name, value]) => `<div><dt>${name}</dt><dd>${value}</dd></div>`);
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title>
<style>${STYLE}
</style>
<h1>${title}</h1>
<p>Policy <b>${result.policy}</b> on ${figure(result.procs)} processors.
${skipped ? `Rows skipped: ${skipped}.` : "No row was skipped."}</p>
<dl>${figures.join("\n")}</dl>
${overTime(result.series)}
${bySize(result.series.waitsBySize)}
</html>
`;
}
