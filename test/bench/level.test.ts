import { expect, test } from "vitest";
import { levelOf } from "../../bench/support/level.ts";

const series = (valueAt) => Array.from({ length: 300 }, (_, at) => valueAt(at));

test("a saw that has stopped rising is level, and a leak under it is not", () => {
  const saw = (at) => 70 + Math.min(at, 75) + (at % 40);
  expect(levelOf(series(saw), 4).isLevel).toBe(true);
  expect(
    levelOf(
      series((at) => saw(at) + at / 2),
      4,
    ).isLevel,
  ).toBe(false);
});

test("a spike is no growth, and a leak of ten bytes a task is", () => {
  const spike = series((at) => (at === 250 ? 60 : 20));
  const leak = series((at) => 20 + (10 * (at / 300) * 1e6) / 2 ** 20);
  expect([levelOf(spike, 1).isLevel, levelOf(leak, 1).isLevel]).toEqual([true, false]);
});
