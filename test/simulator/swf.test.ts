import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { afterAll, expect, test } from "vitest";
import { InputError } from "../../src/job-file/errors.ts";
import { readTrace } from "../../src/simulator/replay/read.ts";
import { parseSwf } from "../../src/simulator/replay/swf.ts";

const folder = mkdtempSync(join(tmpdir(), "allot-swf-"));
afterAll(() => rmSync(folder, { recursive: true }));

function saved(content: string | Uint8Array): string {
  const path = join(folder, "trace");
  writeFileSync(path, content);
  return path;
}

const row = (submit: unknown, run: unknown, given: unknown, asked = -1, estimate = -1) =>
  `1 ${submit} -1 ${run} ${given} 12.50 -1 ${asked} ${estimate} -1 1 7 1 -1 -1 -1 -1 -1`;

const TEXT = [
  "; Acknowledge: José",
  "; MaxNodes: 4",
  "; MaxProcs: 8",
  row(20, 30, 2),
  row(10, 99.5, 1, 4, 60),
  row(20, 5, 8),
  row(-1, 5, 1),
  row(0, 0, 1),
  row(0, -1, 1),
  row(0, 5, -1),
  row(0, 5, 9),
  "",
].join("\n");

const EXPECTED = {
  procs: 8,
  jobs: [
    { submitMs: 10_000, runMs: 99_500, estimateMs: 60_000, size: 4, user: "user-7" },
    { submitMs: 20_000, runMs: 30_000, estimateMs: 30_000, size: 2, user: "user-7" },
    { submitMs: 20_000, runMs: 5000, estimateMs: 5000, size: 8, user: "user-7" },
  ],
  skipped: { noSubmitTime: 1, noRunTime: 2, noSize: 1, largerThanMachine: 1 },
};

test.each([
  ["plain", TEXT],
  ["gzipped, whatever its name", gzipSync(TEXT)],
  ["with CRLF and a byte-order mark", `\ufeff${TEXT.replaceAll("\n", "\r\n")}`],
  ["with tabs, indents and blank lines", TEXT.replaceAll(" ", "\t").replaceAll("\n", "\n\n  ")],
  ["with comments after rows, and no last newline", TEXT.replace(/-1$/gm, "-1 ; x").trim()],
  ["in Latin-1", Buffer.from(TEXT, "latin1")],
  ["in UTF-16", Buffer.from(`\ufeff${TEXT}`, "utf16le")],
])("a trace is sorted, and its skipped rows counted: %s", async (_, content) => {
  expect(await readTrace(saved(content))).toEqual(EXPECTED);
});

test("the machine's size is the one given, else MaxProcs, else MaxNodes", () => {
  expect(parseSwf(TEXT, "t", 9).jobs).toHaveLength(4);
  expect(parseSwf(TEXT.replace("MaxProcs: 8", "MaxProcs: -1"), "t").procs).toBe(4);
});

test.each([
  [`${TEXT}1 2 3`, /trace:12: an SWF row has 18 fields, but this has 3/],
  [`${TEXT}\n${row(1, "1,5", 1)}`, /trace:13: field 4 is not a number: "1,5"/],
  [row(1, "0x10", 1), /trace:1: field 4 is not a number/],
  [row("1e99", 1, 1), /trace:1: field 2 is too long a time/],
  [row(1, 1, 1.5), /trace:1: 1.5 processors/],
  [row(1, 1, 1), /machine's size; use --procs/],
  [`; MaxProcs: 1,024\n${row(1, 1, 1)}`, /machine's size; use --procs/],
  [`; MaxProcs: 1\n${row(1, 1, 2)}`, /no job fits on 1 processors/],
  ["", /no row has a job/],
  [gzipSync(TEXT).subarray(0, 40), /gzip data is cut short/],
])("bad input is refused with its cause (%#)", async (content, message) => {
  const reading = readTrace(saved(content));
  await expect(reading).rejects.toThrow(message);
  await expect(reading).rejects.toBeInstanceOf(InputError);
});

test("a missing file is named", async () => {
  await expect(readTrace(join(folder, "none"))).rejects.toThrow(/none: no such file/);
});
