import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { metricsOf } from "../../src/simulator/replay/metrics.ts";
import { replayTrace } from "../../src/simulator/replay/replay.ts";
import { renderReport } from "../../src/simulator/replay/report.ts";
import { schedule } from "../../src/simulator/replay/schedule.ts";
import { generatedJobs, plainStarts } from "./plain-policies.ts";

const PROCS = 16;

describe.each(["fcfs", "easy"] as const)(
  "%s starts each job when its definition does",
  (policy) => {
    test.each([
      { seed: 1, gangs: false },
      { seed: 2, gangs: false },
      { seed: 3, gangs: true },
    ])("seed $seed, as gangs: $gangs", ({ seed, gangs }) => {
      const jobs = generatedJobs(seed, 300, PROCS);
      const scheduled = schedule(jobs, { procs: PROCS, policy, gangs });
      expect(scheduled.map((job) => job.startMs)).toEqual(plainStarts(jobs, PROCS, policy));
      expect(scheduled.map((job) => job.endMs - job.startMs)).toEqual(
        jobs.map((job) => Math.min(job.runMs, job.estimateMs)),
      );
    });
  },
);

test("on a busy machine, EASY slows jobs less than FCFS, and the default policy less again", () => {
  const jobs = generatedJobs(4, 600, PROCS);
  const [fcfs, easy, ours] = (["fcfs", "easy", "default"] as const).map(
    (policy) => metricsOf(schedule(jobs, { procs: PROCS, policy }), PROCS).meanBoundedSlowdown,
  );
  expect(easy).toBeLessThan(fcfs);
  expect(ours).toBeLessThan(easy);
});

describe("a job that borrows", () => {
  const folder = mkdtempSync(join(tmpdir(), "allot-replay-"));
  afterAll(() => rmSync(folder, { recursive: true }));
  // The third could not end before the second is due, at 100 s.
  const jobs = [
    { at: 0, run: 100, size: 3, limit: 100 },
    { at: 10, run: 50, size: 4, limit: 50 },
    { at: 20, run: 120, size: 1, limit: 1000 },
  ];
  const replayOf = (name: string, lines: string[]) => {
    writeFileSync(join(folder, name), lines.join("\n"));
    return replayTrace({ path: join(folder, name), procs: 4 });
  };

  test("waits while it is frozen, and uses no processor meanwhile", async () => {
    const rows = jobs.map(
      ({ at, run, size, limit }) => `1 ${at} 0 ${run} ${size} 0 0 0 ${limit}${" 1".repeat(9)}`,
    );
    const result = await replayOf("a.swf", rows);
    expect(result.meanWaitSeconds).toBeCloseTo((0 + 90 + 50) / 3);
    expect(result.meanBoundedSlowdown).toBeCloseTo((1 + 140 / 50 + 170 / 120) / 3);
    expect(result.utilization).toBeCloseTo((300 + 200 + 120) / (4 * 190));
    expect(Math.max(...result.series.utilization)).toBeCloseTo(1);
  });

  test("waits for its turn instead, in a replay of what sacct printed", async () => {
    const rows = jobs.map(
      ({ at, run, size, limit }) => `${1_740_823_200 + at}|${run}|${limit}|${size}`,
    );
    const result = await replayOf("sacct.txt", ["Submit|Elapsed|Timelimit|NCPUS", ...rows]);
    expect(result.meanWaitSeconds).toBeCloseTo((0 + 90 + 130) / 3);
  });
});

describe("a small trace, worked by hand", () => {
  const folder = mkdtempSync(join(tmpdir(), "allot-replay-"));
  afterAll(() => rmSync(folder, { recursive: true }));
  const path = join(folder, "<b>.swf");
  const rows = [
    [1000, 100, 3, 100],
    [1010, 500, 4, 50],
    [1020, 5, 1, 20],
    [1030, 0, 1, 20],
  ].map(([at, run, size, limit]) => `1 ${at} 0 ${run} ${size} 0 0 0 ${limit}${" 1".repeat(9)}`);
  writeFileSync(path, ["; MaxProcs: 4", ...rows].join("\n"));

  test("FCFS keeps the small job behind the large one, which is killed at its estimate", async () => {
    const progress: number[][] = [];
    const onProgress = (...counts: number[]) => progress.push(counts);
    const result = await replayTrace({ path, policy: "fcfs", onProgress });
    expect(result).toMatchObject({ jobs: 3, maxWaitSeconds: 130, skipped: { noRunTime: 1 } });
    expect(result.meanWaitSeconds).toBeCloseTo((0 + 90 + 130) / 3);
    expect(result.meanBoundedSlowdown).toBeCloseTo((1 + 140 / 50 + 135 / 10) / 3);
    expect(result.utilization).toBeCloseTo((300 + 200 + 5) / (4 * 155));
    expect(progress.at(-1)).toEqual([3, 3]);

    const { utilization, queuedJobs, waitsBySize } = result.series;
    const mean = (values: number[]) => values.reduce((a, b) => a + b) / values.length;
    expect(mean(utilization)).toBeCloseTo(result.utilization);
    expect(mean(queuedJobs)).toBeCloseTo((90 + 130) / 155);
    expect(waitsBySize).toMatchObject([
      { least: 1, most: 1, jobs: 1, meanWaitSeconds: 130 },
      { least: 3, most: 4, jobs: 2, medianWaitSeconds: 45, maxWaitSeconds: 90 },
    ]);
  });

  test.each([
    [{ policy: "easy" }, { jobs: 3, meanWaitSeconds: 30 }],
    [{ procs: 8 }, { jobs: 3, meanWaitSeconds: 0, policy: "default" }],
    [{ limit: 2 }, { jobs: 2, meanWaitSeconds: 45 }],
  ] as const)("with %o", async (options, expected) => {
    expect(await replayTrace({ path, ...options })).toMatchObject(expected);
  });

  test("the report has three charts, needs nothing else, and keeps a file's name as text", async () => {
    const page = renderReport(await replayTrace({ path, policy: "fcfs" }));
    const charts = [...page.matchAll(/aria-label="(.*?)"/g)].map((match) => match[1]);
    expect(charts).toEqual(["Utilisation", "Queue", "Waits by job size"]);
    expect(page).toContain("<h1>Replay of &#60;b&#62;.swf</h1>");
    expect(page).toContain("81.5%");
    expect(page).toContain("1 with no run time");
    expect(page).not.toMatch(/NaN|undefined|Infinity|<script|src=|href=/);
  });
});
