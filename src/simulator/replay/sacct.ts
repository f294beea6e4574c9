/** Reads what Slurm's `sacct` prints: with `--parsable2` or `--parsable`, or in its columns. */
import { InputError, quote } from "../../job-file/errors.ts";
import { type Trace, type TraceJob, traceOf } from "./trace.ts";

const MAX_HEADING_CHARS = 10_000;
const ADVICE = "run sacct -a -X -P -o JobID,User,Submit,Eligible,Start,End,Timelimit,NCPUS";

/** Any one of each will do. */
const COLUMNS = {
  submit: ["submit"],
  eligible: ["eligible"],
  start: ["start"],
  end: ["end"],
  elapsed: ["elapsedraw", "elapsed"],
  size: ["ncpus", "alloccpus", "reqcpus", "alloctres", "reqtres"],
  limit: ["timelimit", "timelimitraw"],
  user: ["user", "uid", "account"],
  id: ["jobid", "jobidraw"],
  state: ["state"],
} as const;

type Cells = (column: keyof typeof COLUMNS) => string | undefined;

/** An SWF file starts with a comment or a number, and this with the names of its fields. */
export function isSacct(text: string): boolean {
  return /^\s*(?=[a-z])[^\r\n]*\b(jobid(raw)?|submit)\b/i.test(text.slice(0, MAX_HEADING_CHARS));
}

/** Without `procs`, the machine is as large as the most that the jobs ever used at once. */
export function parseSacct(text: string, label: string, procs?: number): Trace {
  const lines = [...text.split(/\r\n?|\n/).entries()].filter(([, line]) => line.trim() !== "");
  const heading = lines[0]?.[1] ?? "";
  const split = splitterFor(heading, lines[1]?.[1] ?? "");
  const names = split(heading).map((name) => name.toLowerCase());
  const positions = positionsIn(names, label);
  const rows: TraceJob[] = [];
  const runs: [startMs: number, row: TraceJob][] = [];
  for (const [at, line] of lines) {
    if (line === heading || /^[- ]+$/.test(line)) continue;
    try {
      const fields = rejoin(split(line), names);
      const cell: Cells = (column) => fields[positions[column]];
      // A step is part of its job.
      if (cell("id")?.includes(".")) continue;
      const row = rowOf(cell, names[positions.limit] === "timelimitraw");
      const startMs = timeIn(cell("start"));
      rows.push(row);
      if (startMs !== undefined && row.runMs > 0) runs.push([startMs, row]);
    } catch (error) {
      throw error instanceof InputError
        ? new InputError(`${label}:${at + 1}: ${error.problem}`)
        : error;
    }
  }
  const firstMs = rows.reduce(
    (first, { submitMs }) => (submitMs < 0 ? first : Math.min(first, submitMs)),
    Infinity,
  );
  const jobs = rows.map((row) => ({ ...row, submitMs: row.submitMs - firstMs }));
  const unknown = "without the field Start, the machine's size is not known";
  return traceOf(jobs, { label, procs, ownProcs: peakOf(runs), unknown });
}

function splitterFor(heading: string, second: string): (line: string) => string[] {
  if (!/^[- ]+$/.test(second)) {
    const delimiter = /\W+/.exec(heading.trim())?.[0] ?? "|";
    return (line) => line.split(delimiter).map((field) => field.trim());
  }
  const spans = Array.from(second.matchAll(/-+/g), ({ index, 0: dashes }) => [
    index,
    index + dashes.length,
  ]);
  return (line) => spans.map((span) => line.slice(...span).trim());
}

function positionsIn(
  names: readonly string[],
  label: string,
): Record<keyof typeof COLUMNS, number> {
  const positions = Object.fromEntries(
    Object.entries(COLUMNS).map(([column, choices]) => [
      column,
      names.indexOf(choices.find((one) => names.includes(one)) ?? "?"),
    ]),
  ) as Record<keyof typeof COLUMNS, number>;
  const { submit, size, elapsed, start, end } = positions;
  const lacked = [
    submit < 0 ? "Submit" : [],
    elapsed < 0 && (start < 0 || end < 0) ? "Elapsed" : [],
    size < 0 ? "NCPUS" : [],
  ].flat();
  if (lacked.length > 0) throw new InputError(`${label}: lacks ${lacked.join(" and ")}; ${ADVICE}`);
  return positions;
}

/** sacct does not escape a `|` in a job's name or constraints. */
function rejoin(fields: string[], names: readonly string[]): string[] {
  const extra = fields.length - names.length;
  const at = names.findIndex((name) =>
    ["jobname", "constraints", "comment", "submitline"].includes(name),
  );
  if (extra > 0 && at >= 0) return fields.toSpliced(at + 1, extra);
  if (extra === 0) return fields;
  throw new InputError(`the heading has ${names.length} fields, but this has ${fields.length}`);
}

/** A job that has not ended has no run time. */
function rowOf(cell: Cells, isLimitInMinutes: boolean): TraceJob {
  const [start, end] = [timeIn(cell("start")), timeIn(cell("end"))];
  const isUnended =
    cell("end") === "Unknown" || /^(RUNNING|PENDING|SUSPENDED)/.test(cell("state") ?? "");
  const elapsed = cell("elapsed");
  const ranMs = elapsed === undefined ? (end ?? 0) - (start ?? end ?? 0) : durationIn(elapsed);
  const limit = cell("limit") ?? "";
  const limitMs = /^\d/.test(limit) ? durationIn(limit) * (isLimitInMinutes ? 60 : 1) : 0;
  // Holds and dependencies are not replayed, so the wait for them must not count as a gain.
  const submitMs = timeIn(cell("eligible")) ?? timeIn(cell("submit")) ?? -1;
  return {
    submitMs,
    waitedMs: start && Math.max(0, start - submitMs),
    runMs: isUnended ? 0 : ranMs,
    estimateMs: limitMs || ranMs,
    size: sizeIn(cell("size") ?? ""),
    user: cell("user")?.replace(/[^\w.-]/g, "_") || "unknown",
  };
}

/** sacct prints no zone, and only differences matter, so times are taken to be in UTC. */
function timeIn(text: string | undefined): number | undefined {
  if (text === undefined || /^(Unknown|None|)$/.test(text)) return undefined;
  const isIso = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d$/.test(text);
  const ms = isIso
    ? Date.parse(`${text}Z`)
    : /^\d{9,10}$/.test(text)
      ? Number(text) * 1000
      : Number.NaN;
  if (!Number.isNaN(ms)) return ms;
  throw new InputError(
    `${quote(text)} is not a time like 2025-03-01T12:00:00; unset SLURM_TIME_FORMAT`,
  );
}

/** Of `[[D-]HH:]MM:SS`, or a count of seconds. */
function durationIn(text: string): number {
  const [, days = 0, clock] = /^(?:(\d{1,5})-)?(\d{1,9}(?::\d\d){0,2})$/.exec(text) ?? [];
  if (text === "INVALID") return 0;
  if (clock === undefined) throw new InputError(`${quote(text)} is not a duration like 1-02:03:04`);
  return (
    1000 *
    (Number(days) * 86_400 + clock.split(":").reduce((sum, part) => sum * 60 + Number(part), 0))
  );
}

/** Of `16`, `2K` or `billing=16,cpu=16,node=1`. */
function sizeIn(text: string): number {
  const count = text.includes("=") ? (/\bcpu=([^,]*)/.exec(text)?.[1] ?? "") : text;
  const [found, digits = "0", thousands] = /^(\d{1,9}(?:\.\d+(?=K))?)?(K)?$/.exec(count) ?? [];
  if (found === undefined) throw new InputError(`${quote(text)} is not a number of CPUs`);
  return Math.round(Number(digits) * (thousands ? 1024 : 1));
}

function peakOf(runs: readonly [startMs: number, row: TraceJob][]): number | undefined {
  const changes = runs
    .flatMap(([startMs, { runMs, size }]) => [
      { atMs: startMs, by: size },
      { atMs: startMs + runMs, by: -size },
    ])
    .sort((a, b) => a.atMs - b.atMs || a.by - b.by);
  let [used, peak] = [0, 0];
  for (const { by } of changes) {
    used += by;
    peak = Math.max(peak, used);
  }
  return peak || undefined;
}
