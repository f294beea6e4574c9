import { parseDate } from "../../job-file/date.ts";
import { InputError } from "../../job-file/errors.ts";
import { isoTime } from "../../protocol/time.ts";
import type { Hours, Usage } from "../../protocol/views.ts";
import { connect } from "../connect.ts";
import { notice, printJson } from "../display/streams.ts";
import { type Column, printList } from "../display/table.ts";
import { type CommonFlags, readFlag } from "../flags.ts";

type Row = Usage["rows"][number];

interface UsageFlags extends CommonFlags {
  readonly since?: string;
  readonly until?: string;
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
  const { since, until, by } = flags;
  const sinceMs = readFlag("--since", since, parseDate) ?? -Infinity;
  const untilMs = readFlag("--until", until, parseDate);
  if (untilMs !== undefined && untilMs <= sinceMs)
    throw new InputError("--until: is the first day that is left out, so it must be after --since");
  const usage = await (await connect(flags)).usage({ since, until, by });
  if (flags.json) return void (await printJson(usage));
  const name: Column<Row> = { title: by.toUpperCase(), cell: (row) => row.name, shrinks: true };
  const period = [since && `since ${since}`, until && `before ${until}`].filter(Boolean);
  const none = `no task has run ${period.join(" and ") || "yet"}`;
  const end =
    untilMs === undefined ? "until now" : `to the end of ${isoTime(untilMs - 1).slice(0, 10)}`;
  if (usage.from !== null) notice(`from ${usage.from.slice(0, 10)} (UTC) ${end}`);
  const hasGpus = usage.rows.some(({ gpuHours }) => gpuHours.allocated > 0);
  await printList(usage.rows, [name, ...FIGURES, ...(hasGpus ? GPU_FIGURES : [])], { none });
}
