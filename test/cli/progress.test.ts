import { expect, test } from "vitest";
import { progressLine, RateMeter } from "../../src/cli/display/progress.ts";
import { span } from "../../src/cli/display/words.ts";

test("the rate is that of the latest stretch, and falls in a stall", () => {
  const meter = new RateMeter();
  meter.add(0, 0);
  expect(meter.perSecond(1000)).toBeUndefined();
  for (let second = 1; second <= 100; second++) meter.add(second * 1000, second);
  for (let second = 1; second <= 60; second++) meter.add((100 + second) * 1000, 100 + 10 * second);
  expect(meter.perSecond(160_000)).toBeCloseTo(10);
  expect(meter.perSecond(260_000)).toBeLessThan(3);
});

test("the line has a rate and the time left, and fits any terminal", () => {
  const progress = { label: "job 7", done: 250, total: 1000, detail: "4 running" };
  const lineAt = (columns) => progressLine(progress, { rate: 10, elapsedMs: 25_000, columns });
  expect(lineAt(80)).toMatch(/^job 7 +█{7}░{23} +250\/1000 +10\/s +1m15s left +4 running$/);
  for (let columns = 2; columns < 100; columns++)
    expect(lineAt(columns).length).toBeLessThan(columns);
});

test("spans keep their two largest units", () => {
  expect([450, 59_999, 3_600_000, 93_784_000].map(span)).toEqual(["0.4s", "59s", "1h", "1d2h"]);
});
