import { expect, onTestFinished, test } from "vitest";
import { LoanWatch } from "../../src/host/isolation/loan-watch.ts";
import { until } from "../support/wait.ts";

const MIB = 2 ** 20;

test("when borrowers hold more than is free, the one that grows is frozen, and no other", async () => {
  let [freeMib, growingMib, looks] = [1000, 100, 0];
  const watch = new LoanWatch(() => freeMib * MIB);
  onTestFinished(() => watch.close());
  const heard: unknown[] = [];
  const add = (name: string, mib: () => number): void =>
    watch.watch(name, {
      allowance: 4_000_000,
      bytes: () => mib() * MIB,
      outgrown: (outgrowth) => heard.push({ name, ...outgrowth }),
    });
  add("steady", () => {
    looks += 1;
    return 200;
  });
  add("growing", () => growingMib);
  await until(() => looks > 0, "a first look");
  [freeMib, growingMib] = [500, 400];
  const seen = looks;
  await until(() => looks > seen + 2, "further looks");
  expect(heard).toEqual([{ name: "growing", usedMem: 400_000, isShort: true }]);
});
