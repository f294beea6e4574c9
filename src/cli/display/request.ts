/** What a component asked for, beside what it used. */
import { formatSize } from "../../job-file/units.ts";
import { formatDuration } from "../../protocol/time.ts";
import type { Component } from "../../protocol/views.ts";
import { plural, size, span } from "./words.ts";

/** `0.98 of 4 CPUs, 310M of 8G, 12m of 2h`. Null until its job has ended. */
export function describeUse({ used, resources, timeLimitMs, tasks }: Component): string | null {
  if (used === undefined) return null;
  const { cpus, mem } = resources;
  const parts = [
    used.cpus !== null && `${used.cpus} of ${plural(cpus ?? 0, "CPU")}`,
    used.mem !== null && `${size(used.mem * 2 ** 20)} of ${mem ? formatSize(mem) : "memory"}`,
    used.timeMs !== null &&
      `${span(used.timeMs)}${timeLimitMs === null ? "" : ` of ${formatDuration(timeLimitMs)}`}`,
  ];
  return `${tasks > 1 ? "at most " : ""}${parts.filter(Boolean).join(", ")}`;
}

/** As flags. Null if there is nothing to go by. */
export function describeSuggestion({ suggested }: Component): string | null {
  const flags = [
    suggested?.cpus && `--cpus ${suggested.cpus}`,
    suggested?.mem && `--mem ${formatSize(suggested.mem)}`,
    suggested?.timeMs && `--time-limit ${formatDuration(suggested.timeMs)}`,
  ];
  return flags.filter(Boolean).join(" ") || null;
}
