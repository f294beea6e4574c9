import type { VNode } from "preact";
import type { MonthlyUsage } from "../../src/gateway/dashboard/wire.ts";
import { useAddress, withQuery } from "../lib/address.ts";
import { useCluster } from "../lib/cluster.ts";
import { toCsv } from "../lib/csv.ts";
import { counted } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { save } from "../lib/save.ts";
import { Choice, Empty, Loaded, PageHead, Panel } from "../parts/basics.tsx";
import { Filter, Select } from "../parts/filter.tsx";
import { type Column, PagedTable } from "../parts/table.tsx";

const EVERY_MS = 30_000;
const HOURS = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const GROUPS = [
  ["user", "By user"],
  ["role", "By role"],
] as const;

type Row = MonthlyUsage["rows"][number];
type Figure = readonly [title: string, read: (row: Row) => number | null];

const inGiB = (mib: number | null): number | null => mib && mib / 1024;

const FIGURES: readonly Figure[] = [
  ["CPU hours", ({ cpuHours }) => cpuHours.allocated],
  ["CPU hours used", ({ cpuHours }) => cpuHours.used],
  ["GiB hours", ({ memHours }) => inGiB(memHours.allocated)],
  ["GiB hours used", ({ memHours }) => inGiB(memHours.used)],
  ["GPU hours", ({ gpuHours }) => gpuHours.allocated],
  ["GPU hours used", ({ gpuHours }) => gpuHours.used],
];

function hours(value: number | null): string {
  if (value === null) return "–";
  return value > 0 && value < 0.005 ? "<0.01" : HOURS.format(value);
}

function columnsOf(group: string, hasGpus: boolean): Column<Row>[] {
  return [
    { title: "Month", look: "bare note", cell: ({ month }) => month },
    { title: group, look: "lead grow", cell: ({ name }) => <bdi>{name}</bdi> },
    ...FIGURES.slice(0, hasGpus ? 6 : 4).map(([title, read]) => {
      return { title, look: "number", cell: (row: Row) => hours(read(row)) };
    }),
  ];
}

function saveTable(name: string, group: string, rows: readonly Row[]): void {
  const rounded = (value: number | null): number | null => value && Number(value.toFixed(6));
  const table = rows.map((row) => [
    ...row.month.split("-").map(Number),
    row.name,
    ...FIGURES.map(([, read]) => rounded(read(row))),
  ]);
  const titles = ["Year", "Month", group, ...FIGURES.map(([title]) => title)];
  save(name, new Blob([toCsv([titles, ...table])], { type: "text/csv" }));
}

export function UsageView(): VNode {
  const { params } = useAddress();
  const thisYear = new Date(useCluster().now).getUTCFullYear();
  const { year = `${thisYear}`, q: part = "" } = params;
  const [by, group] = params.by === "role" ? ["role", "Role"] : ["user", "User"];
  const live = useLive<MonthlyUsage>(withQuery("dashboard/usage", { by, year }), EVERY_MS);
  const firstDay = live.data?.firstDay;
  const yearsBefore = firstDay ? thisYear - Number(firstDay.slice(0, 4)) : 0;
  const years = Array.from({ length: yearsBefore }, (_, ago) => `${thisYear - 1 - ago}`);
  const all = live.data?.rows ?? [];
  const rows = all.filter(({ name }) => name.toLowerCase().includes(part.toLowerCase()));
  const saver = rows.length > 0 && !live.isStale && (
    <button
      type="button"
      class="button"
      onClick={() => saveTable(`usage-${year}-by-${by}.csv`, group, rows)}
    >
      Save {counted(rows.length, "row")} as CSV
    </button>
  );
  return (
    <>
      <PageHead title="Usage">
        <Choice label="Group" param="by" value={by} options={GROUPS} resets={{ cursor: null }} />
        <Select param="year" label="Year" none={`${thisYear}`} options={years} />
        <Filter param="q" label={group} />
      </PageHead>
      <Panel
        title="By month"
        note={firstDay && `in UTC, with records since ${firstDay}`}
        tools={saver}
      >
        <Loaded live={live}>
          {() =>
            rows.length === 0 ? (
              <Empty
                title={all.length > 0 ? `No ${by} matches.` : `No use is recorded in ${year}.`}
              />
            ) : (
              <>
                <PagedTable
                  rows={rows}
                  columns={columnsOf(
                    group,
                    all.some(({ gpuHours }) => gpuHours.allocated > 0),
                  )}
                  keyOf={({ month, name }) => `${month} ${name}`}
                />
                <p class="toolbar note">
                  Hours count what tasks were given. Hours used count what they were measured to
                  use, once they have ended.
                </p>
              </>
            )
          }
        </Loaded>
      </Panel>
    </>
  );
}
