import { accessSync, constants, existsSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { Policy } from "../../actors/settings.ts";
import { InputError } from "../../job-file/errors.ts";
import { parseInteger } from "../../job-file/units.ts";
import { replayTrace } from "../../simulator/replay/replay.ts";
import { describeSkipped, renderReport } from "../../simulator/replay/report.ts";
import { ProgressBar } from "../display/progress.ts";
import { notice, printJson } from "../display/streams.ts";
import { printFacts } from "../display/table.ts";
import { span } from "../display/words.ts";
import { type CommonFlags, readFlag } from "../flags.ts";

interface ReplayFlags extends CommonFlags {
  readonly policy?: Policy;
  readonly procs?: string;
  readonly limit?: string;
  readonly gangs?: boolean;
  readonly report?: string;
}

export async function replay([path = ""]: string[], flags: ReplayFlags): Promise<void> {
  const count = (text: string) => parseInteger(text, 1, Number.MAX_SAFE_INTEGER);
  const reportPath = readFlag("--report", flags.report, checkWritable);
  const bar = new ProgressBar();
  const result = await replayTrace({
    path,
    policy: flags.policy,
    procs: readFlag("--procs", flags.procs, count),
    limit: readFlag("--limit", flags.limit, count),
    gangs: flags.gangs,
    onProgress: (done, total) => bar.update({ label: "replay", done, total, detail: "" }),
  }).finally(() => bar.close());

  const { series: _, ...summary } = result;
  const skipped = describeSkipped(result.skipped);
  if (skipped !== "") notice(`skipped rows: ${skipped}`);
  if (flags.json) {
    await printJson(summary);
  } else {
    const waitOf = (name: "meanWaitSeconds" | "maxWaitSeconds"): string => {
      const recorded = result.recorded && ` (${span(result.recorded[name] * 1000)} in the trace)`;
      return span(result[name] * 1000) + (recorded ?? "");
    };
    await printFacts([
      ["Jobs", `${result.jobs} on ${result.procs} processors`],
      ["Policy", result.policy],
      ["Mean wait", waitOf("meanWaitSeconds")],
      ["Longest wait", waitOf("maxWaitSeconds")],
      ["Mean bounded slowdown", result.meanBoundedSlowdown.toFixed(2)],
      ["Utilisation", `${(result.utilization * 100).toFixed(1)}%`],
    ]);
  }
  if (reportPath !== undefined) writeFileSync(reportPath, renderReport(result));
}

/** Found out now, and not after a long replay. */
function checkWritable(path: string): string {
  const target = existsSync(path) ? path : dirname(path);
  try {
    accessSync(target, constants.W_OK);
  } catch {
    throw new InputError(`cannot write ${target === path ? "to" : "in"} ${target}`);
  }
  if (target === path && statSync(path).isDirectory()) {
    throw new InputError(`${path} is a folder; name a file, like report.html`);
  }
  return path;
}
