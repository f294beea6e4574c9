/** The cluster's facts, in the words and roundings that people read. */
import type { Job, Task } from "../../protocol/views.ts";
import type { Style } from "./streams.ts";

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

const SPAN_UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
] as const;

/** Rounded down to its two largest units: `0.4s`, `3m20s`, `2d4h`. */
export function span(ms: number): string {
  if (ms < 10_000) return `${Math.floor(Math.max(0, ms) / 100) / 10}s`;
  let seconds = Math.floor(ms / 1000);
  const first = SPAN_UNITS.findIndex(([, size]) => seconds >= size);
  let text = "";
  for (const [unit, size] of SPAN_UNITS.slice(first, first + 2)) {
    if (seconds >= size) text += `${Math.floor(seconds / size)}${unit}`;
    seconds %= size;
  }
  return text;
}

/** To about three digits, in powers of 1024: `900B`, `1.5M`, `240G`. */
export function size(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const value = bytes / 1024 ** power;
  return `${Number(value.toFixed(power > 0 && value < 100 ? 1 : 0))}${"BKMGT"[power]}`;
}

export function runTime({
  startedAt,
  endedAt,
}: Pick<Task, "startedAt" | "endedAt">): string | null {
  if (startedAt === null) return null;
  return span((endedAt === null ? Date.now() : Date.parse(endedAt)) - Date.parse(startedAt));
}

/** In this machine's time zone: `2026-01-31 14:05:09`. */
export function localTime(iso: string): string {
  const date = new Date(iso);
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return shifted.toISOString().slice(0, 19).replace("T", " ");
}

export function totalTasks({ counts }: Job): number {
  return Object.values(counts).reduce((sum, count) => sum + count, 0);
}

export function endedTasks({ counts }: Job): number {
  return counts.succeeded + counts.failed + counts.cancelled + counts.lost;
}

/** `97 succeeded, 3 failed`. */
export function tally({ counts }: Job): string {
  return Object.entries(counts)
    .flatMap(([state, count]) => (count > 0 ? `${count} ${state}` : []))
    .join(", ");
}

/** Why a job was cancelled, in brackets, unless someone simply asked. */
export function remark({ reason, failedDependency }: Job): string {
  if (reason === null || reason === "cancelled") return "";
  if (reason !== "dependency-failed") return ` (${reason})`;
  return failedDependency === undefined
    ? " (a job that it was to follow did not succeed)"
    : ` (job ${failedDependency}, which it was to follow, did not end as required)`;
}

/** `job 12 failed: 97 succeeded, 3 failed`. */
export function outcome(job: Job): string {
  const verb = { pending: "is pending", running: "is running", cancelled: "was cancelled" };
  const state = job.state === "succeeded" || job.state === "failed" ? job.state : verb[job.state];
  return `job ${job.id} ${state}${remark(job)}${totalTasks(job) > 1 ? `: ${tally(job)}` : ""}`;
}

/** As it would be typed to a shell. */
export function commandLine(words: readonly string[]): string {
  const quoted = words.map((word) =>
    /^[\p{L}\p{N}_@%+=:,./-]+$/u.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`,
  );
  return quoted.join(" ");
}

const STATE_STYLES: Readonly<Record<string, Style>> = {
  running: "cyan",
  succeeded: "green",
  active: "green",
  failed: "red",
  lost: "red",
  unreachable: "red",
  unhealthy: "red",
  disconnected: "red",
  pending: "yellow",
  suspended: "yellow",
  "on-hold": "yellow",
  draining: "yellow",
  cancelled: "dim",
  drained: "dim",
};

export function stateStyle({ state }: { state: string }): Style | undefined {
  return STATE_STYLES[state];
}
