import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { replayTrace } from "../../src/simulator/replay/replay.ts";
import { isSacct, parseSacct } from "../../src/simulator/replay/sacct.ts";
import { tempDir } from "../support/wait.ts";

const at = (clock: string) => `2025-03-01T${clock}`;

const HISTORY = `JobID|JobName|User|Submit|Eligible|Start|End|Timelimit|NCPUS|State
7|a|b|ada|${at("10:00:00")}|${at("10:00:00")}|${at("10:00:30")}|${at("11:00:30")}|1-00:00:00|8|COMPLETED
7.batch|batch||${at("10:00:30")}|${at("10:00:30")}|${at("10:00:30")}|${at("11:00:30")}||8|COMPLETED
8_1|c|bob|${at("10:01:00")}|${at("10:05:00")}|${at("10:06:30")}|${at("10:16:30")}|UNLIMITED|4|FAILED
8_[2-9]|c|bob|${at("10:01:00")}|Unknown|None|${at("10:20:00")}|Partition_Limit|4|CANCELLED by 0
9|d|ada|${at("10:02:00")}|${at("10:02:00")}|${at("10:03:00")}|Unknown|30:00|1|RUNNING
`;

test("jobs are read from when they could start, without their steps or those that never ended", () => {
  expect(parseSacct(HISTORY, "history")).toEqual({
    jobs: [
      {
        submitMs: 0,
        runMs: 3_600_000,
        estimateMs: 86_400_000,
        size: 8,
        user: "ada",
        waitedMs: 30_000,
      },
      {
        submitMs: 300_000,
        runMs: 600_000,
        estimateMs: 600_000,
        size: 4,
        user: "bob",
        waitedMs: 90_000,
      },
    ],
    procs: 12,
    skipped: { noSubmitTime: 0, noRunTime: 2, noSize: 0, largerThanMachine: 0 },
  });
});

test.each([
  `Submit|ElapsedRaw|TimelimitRaw|AllocTRES|\r\n${at("10:00:00")}|90|5|billing=2,cpu=2,node=1|\r\n`,
  `submit,elapsed,timelimit,alloccpus\n1740823200,01:30,00:05:00,2`,
  `             Submit    Elapsed  Timelimit  AllocCPUS 
------------------- ---------- ---------- ---------- 
${at("10:00:00")}   00:01:30   00:05:00          2 
`,
])("another choice of fields and layout means the same: %j", (text) => {
  expect(isSacct(text)).toBe(true);
  expect(parseSacct(text, "history", 2).jobs).toEqual([
    { submitMs: 0, runMs: 90_000, estimateMs: 300_000, size: 2, user: "unknown" },
  ]);
});

test.each([
  ["JobID|State\n1|FAILED", "history: lacks Submit and Elapsed and NCPUS; run sacct"],
  ["Submit|Elapsed|NCPUS\n\nYstday 10:00|1:00|1", 'history:3: "Ystday 10:00" is not a time'],
  [
    `Submit|Elapsed|NCPUS\n${at("10:00:00")}|1:00`,
    "history:2: the heading has 3 fields, but this has 2",
  ],
  [`Submit|Elapsed|NCPUS\n${at("10:00:00")}|1:00|1`, "size is not known; use --procs"],
])("%j is refused", (text, problem) => {
  expect(() => parseSacct(text, "history")).toThrow(problem);
});

test("a replay sets its waits beside those that the jobs really had", async () => {
  const path = join(tempDir(), "history.txt");
  writeFileSync(path, HISTORY);
  expect(await replayTrace({ path, procs: 8 })).toMatchObject({
    jobs: 2,
    meanWaitSeconds: 1650,
    recorded: { meanWaitSeconds: 60, maxWaitSeconds: 90 },
  });
});
