import { parseDate } from "../../job-file/date.ts";
import type { Hours, Usage } from "../../protocol/views.ts";
import { connect } from "../connect.ts";
import { notice, printJson } from "../display/streams.ts";
import { type Column, printList } from "../display/table.ts";
import { type CommonFlags, readFlag } from "../flags.ts";

type Row = Usage["rows"][number];

interface UsageFlags extends CommonFlags {
  readonly since?: string;
  readonly by: Usage["by"];
}

function figure(hours: number | null, unit = 1): string | null {
  if (hours === null) return null;
  return hours > 0 && hours / unit < 0.005 ? "<0.01" : (hours / unit).toFixed(2);
}

/** Against what was measured, or tasks that still run would seem idle. */
function efficiency({ used, measured }: Hours): string | null {
  return used === null || measured === 0 ? null : `${Math.round((100 * used) / measured)}%`;
}

const FIGURES: readonly Column<Row>[] = [
  { title: "CPU-H", cell: (row) => figure(row.cpuHours.allocated) },
  { title: "CPU-USED", cell: (row) => figure(row.cpuHours.used) },
  { title: "CPU%", cell: (row) => efficiency(row.cpuHours) },
  { title: "MEM-GIB-H", cell: (row) => figure(row.memHours.allocated, 1024) },
  { title: "MEM-USED", cell: (row) => figure(row.memHours.used, 1024) },
];

const GPU_FIGURES: readonly Column<Row>[] = [
  { title: "GPU-H", cell: (row) => figure(row.gpuHours.allocated || null) },
  { title: "GPU-USED", cell: (row) => figure(row.gpuHours.used) },
  { title: "GPU%", cell: (row) => efficiency(row.gpuHours) },
  { title: "GPU-MEM%", cell: ({ gpuMemHours }) => (gpuMemHours ? efficiency(gpuMemHours) : null) },
];

export async function showUsage(_: string[], flags: UsageFlags): Promise<void> {
  const { since, by } = flags;
  readFlag("--since", since, parseDate);
  const usage = await (await connect(flags)).usage({ since, by });
  if (flags.json) return void (await printJson(usage));
  const name: Column<Row> = { title: by.toUpperCase(), cell: (row) => row.name, shrinks: true };
  const none = since === undefined ? "no task has run yet" : `no task has run since ${since}`;
  if (usage.from !== null) notice(`from ${usage.from.slice(0, 10)} (UTC) until now`);
  const hasGpus = usage.rows.some(({ gpuHours }) => gpuHours.allocated > 0);
  await printList(usage.rows, [name, ...FIGURES, ...(hasGpus ? GPU_FIGURES : [])], { none });
}
