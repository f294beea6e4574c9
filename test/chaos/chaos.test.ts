import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { BROKEN } from "./broken-actors.ts";
import { runSeed, WORKLOADS } from "./run.ts";
import { parseSeeds, runSeeds } from "./summary.ts";

/** They take a minute or two of CPU, and far longer on a loaded machine. */
const TIMEOUT_MS = 600_000;
const MAX_SEEDS_TO_CATCH = 200;

test("300 seeds meet every kind of fault, and break no invariant", { timeout: TIMEOUT_MS }, () => {
  const { runs, attempts, faults, snapshots, violations } = runSeeds([[1, 300]]);
  expect(violations).toEqual([]);
  expect(runs).toBe(300);
  expect(attempts.jobs).toBeGreaterThan(10 * runs);
  for (const name of Object.keys(WORKLOADS)) expect(attempts[name], name).toBeGreaterThan(runs);
  expect(snapshots).toBeGreaterThan(runs / 4);
  expect(Object.keys(faults)).toEqual([
    "agent-stop",
    "broken-agent",
    "clock-step",
    "crash-agent",
    "crash-executor",
    "crash-framework",
    "crash-master",
    "delay",
    "disk-hog",
    "duplication",
    "full-disk",
    "loss",
    "memory-hog",
    "partition",
    "pause",
    "power-loss",
    "slow-store",
  ]);
});

test.each(BROKEN)("%s catches %s", { timeout: TIMEOUT_MS }, (invariant, _, options) => {
  const broken = new Set();
  for (let seed = 1; seed <= MAX_SEEDS_TO_CATCH && !broken.has(invariant); seed++) {
    broken.add(runSeed(seed, options).violation?.invariant);
  }
  expect(broken).toContain(invariant);
});

test.each([
  ["a reclaimed share against an interactive offer", 1447],
  ["a guarantee against an interactive array", 3559],
  ["victims whose room is promised elsewhere", 2489],
  ["an exit that crosses a preemption", 7922],
])("%s breaks nothing", (_, seed) => {
  expect(runSeed(seed, { only: "jobs" }).violation).toBeNull();
});

test.each([
  ["an application's task that succeeds as it is preempted", 23482],
  ["a hold that waits for another, which waits for a borrower", 23671],
  ["a step of the clock while a slot is being released", 27141],
])("%s breaks nothing, among all workloads", (_, seed) => {
  expect(runSeed(seed).violation).toBeNull();
});

test("a seed gives the same digest every time, traced or not, and no other seed gives it", () => {
  const digests = [1, 2, 3].map((seed) => runSeed(seed).digest);
  expect([3, 2, 1].map((seed) => runSeed(seed, { trace() {} }).digest).reverse()).toEqual(digests);
  expect(new Set(digests).size).toBe(3);
});

test("seeds are lists of ranges", () => {
  expect(parseSeeds("3, 10-20").flat()).toEqual([3, 3, 10, 20]);
  for (const text of ["", "9-1", "1-", "-1", "x", "1.5", "1-4294967296"]) {
    expect(() => parseSeeds(text)).toThrow(/not a seed/);
  }
});

test("`npm run chaos` reports, traces, and refuses bad usage", { timeout: TIMEOUT_MS }, () => {
  const chaos = (...args: string[]) =>
    spawnSync("npm", ["run", "--silent", "chaos", "--", ...args], {
      encoding: "utf8",
      maxBuffer: 2 ** 26,
    });
  const reported = chaos("--seeds", "1-5", "--json");
  expect(JSON.parse(reported.stdout)).toEqual(runSeeds([[1, 5]]));
  expect(reported.status).toBe(0);
  expect(chaos("--seeds", "7", "--trace").stdout).toMatch(/agent-\d runs .*^violations +0$/ms);
  expect(chaos("--seeds", "9-1").status).toBe(2);
});
