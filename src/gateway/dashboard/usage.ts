import type { Usage } from "../../protocol/views.ts";
import type { Cluster } from "../cluster/cluster.ts";
import type { MonthlyUsage } from "./wire.ts";

/** A month at a time, so that the scheduler goes on scheduling in between. */
export async function usageByMonth(
  cluster: Cluster,
  { by, year }: { by: Usage["by"]; year: number },
): Promise<MonthlyUsage> {
  const { from } = await cluster.batch({ type: "usage", by });
  const rows: MonthlyUsage["rows"] = [];
  for (let month = 11; from !== null && month >= 0; month--) {
    const [sinceMs, untilMs] = [Date.UTC(year, month), Date.UTC(year, month + 1)];
    if (sinceMs > Date.now() || untilMs <= Date.parse(from)) continue;
    const usage = await cluster.batch({ type: "usage", by, sinceMs, untilMs });
    const name = new Date(sinceMs).toISOString().slice(0, "2025-03".length);
    for (const row of usage.rows) rows.push({ ...row, month: name });
  }
  return { firstDay: from?.slice(0, "2025-03-01".length) ?? null, rows };
}
