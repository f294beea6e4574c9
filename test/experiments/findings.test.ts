/** A small run of each experiment must show what docs/experiments.md says of the full one. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { lanes } from "../../experiments/lanes.ts";
import { locality } from "../../experiments/locality.ts";
import { lottery } from "../../experiments/lottery.ts";
import { mesosModel } from "../../experiments/mesos-model.ts";
import { sharing } from "../../experiments/sharing.ts";
import { formatTable } from "../../experiments/support/table.ts";
import { traces } from "../../experiments/traces.ts";
import { generatedJobs, plainStarts } from "../simulator/plain-policies.ts";
import { folderForTest, saveOpenb, saveSwf } from "./support.ts";

const seed = 1;

async function outcomeOf(experiment, options) {
  const result = await experiment.run({ seed, ...options });
  const shown = [...experiment.tables(result).map(formatTable), experiment.plot(result)].join("\n");
  expect(shown).not.toMatch(/NaN|undefined|Infinity|∞/);
  return result;
}

describe(`with seed ${seed}`, () => {
  test("the Mesos model holds, but for the tail of an elastic job of long tasks", async () => {
    const { cells } = await outcomeOf(mesosModel, { trials: 6 });
    expect(cells).toHaveLength(15);
    for (const cell of cells) {
      const { framework, durations, tasksPerT, measure, measured, expected } = cell;
      const name = `${framework} ${durations} ${tasksPerT} ${measure}`;
      if (name === "elastic exponential 1 completion") {
        expect(measured / expected).toBeGreaterThan(1.15);
      } else {
        const allowed = Math.max(0.1 * expected, 3 * cell.standardError);
        expect(Math.abs(measured - expected), name).toBeLessThan(allowed);
      }
    }
  });

  test("delay scheduling makes 95% of tasks local, and jobs quicker", async () => {
    const { rows } = await outcomeOf(locality, { jobs: 6, tasks: 50 });
    const rowOf = (way, delayMs) => rows.find((row) => row.way === way && row.delayMs === delayMs);
    expect(rowOf("static", 0).local).toBeLessThan(0.5);
    for (const way of ["offers", "prefer"]) {
      expect(rowOf(way, 0).local, way).toBeLessThan(0.9);
      expect(rowOf(way, 5000).local, way).toBeGreaterThanOrEqual(0.95);
      expect(rowOf(way, 5000).meanJobSeconds).toBeLessThan(rowOf("static", 0).meanJobSeconds);
    }
  });

  test("a shared cluster finishes the same jobs sooner than static partitions", async () => {
    const folder = folderForTest();
    saveOpenb(folder);
    const { comparisons } = await outcomeOf(sharing, { hours: 2, traces: folder });
    const [synthetic, openb] = comparisons;
    expect(synthetic.shared.tenants.at(-1).meanJobSeconds).toBeLessThan(
      0.8 * synthetic.static.tenants.at(-1).meanJobSeconds,
    );
    // Each tenant has four pods of 6 hours at once: on one GPU node of two, half of them wait.
    expect(openb).toMatchObject({ agents: 2, leftOut: 1 });
    expect(openb.static.tenants.at(-1)).toMatchObject({ jobs: 8, meanWaitSeconds: 3 * 3600 });
    expect(openb.shared.tenants.at(-1)).toMatchObject({ jobs: 8, meanWaitSeconds: 0 });
    expect(openb.shared.utilization.gpus).toBeCloseTo(0.5);
  });

  test("a lane cuts short jobs' waits, and costs long tasks no more than its size", async () => {
    const { rows } = await outcomeOf(lanes, { jobs: 120 });
    const [none, , two] = rows;
    expect([none.laneCpus, two.laneCpus]).toEqual([0, 2]);
    expect(none.meanWaitSeconds).toBeGreaterThan(30);
    expect(two.meanWaitSeconds).toBeLessThan(none.meanWaitSeconds / 10);
    expect(two.longUse).toBeCloseTo(30 / 32, 2);
  });

  test("contested agents go by weight, and every role still starts all its tasks", async () => {
    const { rows } = await outcomeOf(lottery, { rounds: 30 });
    expect(rows).toHaveLength(9);
    for (const { entitled, won, started } of rows) {
      const standardError = Math.sqrt((entitled * (1 - entitled)) / (30 * 6));
      expect(Math.abs(won - entitled)).toBeLessThan(3 * standardError);
      expect(started).toBeCloseTo(1 / 3, 6);
    }
  });

  test("replays agree with the definitions of FCFS and EASY, and the default does better", async () => {
    const [folder, jobs] = [folderForTest(), generatedJobs(seed, 150, 8)];
    saveSwf(folder, jobs, 8);
    const result = await outcomeOf(traces, { traces: folder, parts: ["first", "policy", "whole"] });
    for (const policy of ["fcfs", "easy"] as const) {
      const waitsMs = plainStarts(jobs, 8, policy).map((atMs, at) => atMs - jobs[at].submitMs);
      const rows = [...result.first, ...result.whole].filter((row) => row.policy === policy);
      expect(rows.map((row) => row.gangs)).toEqual([false, true, false]);
      for (const row of rows) {
        expect(row.meanWaitSeconds).toBeCloseTo(waitsMs.reduce((a, b) => a + b) / 150_000);
      }
    }
    const [{ easy, default: ours }] = result.policy;
    expect(ours.meanBoundedSlowdown).toBeLessThan(easy.meanBoundedSlowdown);
  });
});

test("a malformed openb row is refused with its line", async () => {
  const folder = folderForTest();
  saveOpenb(folder);
  const rows = "sn,cpu_milli,memory_mib,gpu\na,1000,1024,1\nb,many,1024,1\n";
  writeFileSync(join(folder, "openb_node_list_all_node.csv.gz"), gzipSync(rows));
  expect(() => sharing.run({ seed, hours: 1, traces: folder })).toThrow(
    /csv\.gz:3: cpu_milli is not a number/,
  );
});
