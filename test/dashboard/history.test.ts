import { expect, test } from "vitest";
import { History, SAMPLE_EVERY_MS } from "../../src/gateway/dashboard/history.ts";

function overview(cpusByRole: Record<string, number>) {
  const roles = Object.entries(cpusByRole).map(([name, cpus]) => {
    return { name, used: { cpus }, dominantShare: cpus / 1000, waiting: 1 };
  });
  const cpus = roles.reduce((sum, { used }) => sum + used.cpus, 0);
  return { total: { cpus: 1000 }, used: { cpus }, roles };
}

test("it has each role's use, a gap where no master answered, and the present last", () => {
  const history = new History();
  history.record(5000, overview({ b: 2 }));
  history.record(10_000, null);
  expect(history.read("cpus", "1h", 12_000, overview({ a: 1, b: 3 }))).toEqual({
    times: [5, 10, 12],
    total: [1000, null, 1000],
    waiting: [1, null, 2],
    roles: [
      { name: "a", used: [0, null, 1] },
      { name: "b", used: [2, null, 3] },
    ],
  });
});

test("the roles that use least are summed, so the layers add up to the whole", () => {
  const present = overview(Object.fromEntries([...Array(30).keys()].map((n) => [`r${n}`, n + 1])));
  const { roles } = new History().read("cpus", "1h", 0, present);
  expect(roles.map(({ used }) => used[0])).toEqual([23, 24, 25, 26, 27, 28, 29, 30, 253]);
  expect(roles.at(-1).name).toBeNull();
});

test("after two days it gives an hour finely and a day as means, in a bounded size", () => {
  const history = new History();
  const samples = (48 * 3_600_000) / SAMPLE_EVERY_MS;
  for (let at = 1; at <= samples; at++) {
    history.record(at * SAMPLE_EVERY_MS, overview(at % 2 ? { a: 10 } : {}));
  }
  const read = (range) => history.read("cpus", range, samples * SAMPLE_EVERY_MS + 1, overview({}));
  expect(["15m", "1h", "6h", "24h"].map((range) => read(range).times.length)).toEqual([
    181, 721, 181, 721,
  ]);
  expect(new Set(read("1h").roles[0].used)).toEqual(new Set([0, 10]));
  expect(new Set(read("24h").roles[0].used.slice(0, -1))).toEqual(new Set([5]));
});

test("times stay in order when the clock is set back", () => {
  const history = new History();
  for (const atMs of [5000, 10_000, 15_000, 8000]) history.record(atMs, overview({}));
  expect(history.read("cpus", "1h", 9000, overview({})).times).toEqual([5, 8, 9]);
});
