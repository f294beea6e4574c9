/** Reads the Standard Workload Format of the Parallel Workloads Archive. */
import { InputError, quote } from "../../job-file/errors.ts";
import { type Trace, type TraceJob, traceOf } from "./trace.ts";

const FIELDS = 18;
const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
/** About 3,000 years: in milliseconds, sums of such times are still exact. */
const MAX_SECONDS = 1e11;

/** `label` names the file in errors. `procs` takes the place of the header's machine size. */
export function parseSwf(text: string, label: string, procs?: number): Trace {
  const header = new Map<string, number>();
  const rows: TraceJob[] = [];
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const [, key, value] = /^\s*;[;\s]*(MaxProcs|MaxNodes)\s*:\s*([1-9]\S*)/i.exec(line) ?? [];
    if (key && !header.has(key.toLowerCase())) header.set(key.toLowerCase(), Number(value));
    const data = line.replace(/;.*/s, "").trim();
    if (data === "") continue;
    rows.push(parseRow(data, (problem) => new InputError(`${label}:${index + 1}: ${problem}`)));
  }
  const ownProcs = header.get("maxprocs") ?? header.get("maxnodes");
  const unknown = `no header like "; MaxProcs: 128" gives the machine's size`;
  return traceOf(rows, { label, procs, ownProcs, unknown });
}

function parseRow(data: string, refusal: (problem: string) => Error): TraceJob {
  const fields = data.split(/\s+/);
  if (fields.length !== FIELDS) {
    throw refusal(`an SWF row has ${FIELDS} fields, but this has ${fields.length}: ${quote(data)}`);
  }
  for (const [index, text] of fields.entries()) {
    if (!NUMBER.test(text)) throw refusal(`field ${index + 1} is not a number: ${quote(text)}`);
  }
  // The format counts fields from 1.
  const field = (position: number): number => Number(fields[position - 1]);
  const timeMs = (position: number): number => {
    const seconds = field(position);
    if (seconds > MAX_SECONDS) throw refusal(`field ${position} is too long a time: ${seconds} s`);
    return Math.sign(seconds) * Math.max(1, Math.round(Math.abs(seconds) * 1000));
  };
  const size = field(8) > 0 ? field(8) : field(5);
  if (size > 0 && !Number.isInteger(size)) throw refusal(`${size} processors is no whole number`);
  return {
    submitMs: timeMs(2),
    runMs: timeMs(4),
    estimateMs: timeMs(field(9) > 0 ? 9 : 4),
    size,
    user: field(12) < 0 ? "unknown" : `user-${field(12)}`,
  };
}
