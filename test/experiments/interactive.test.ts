import { expect, test } from "vitest";
import { interactive } from "../../experiments/interactive.ts";

const { rows } = await interactive.run({ seed: 1, jobs: 250, part: "20" });
const at = (load) =>
  Object.fromEntries(rows.filter((row) => row.load === load).map((row) => [row.policy, row]));

test("preemption cuts interactive waits tenfold, and keeps the machine as useful as EASY does", () => {
  const { fcfs, reserve, easy, ubis } = at(0.85);
  const preempts = [fcfs, reserve, easy, ubis].map(
    ({ preemptionsPerJob }) => preemptionsPerJob > 0,
  );
  expect(preempts).toEqual([false, false, false, true]);
  expect(10 * ubis.p95InteractiveWaitSeconds).toBeLessThan(
    Math.min(fcfs.p95InteractiveWaitSeconds, easy.p95InteractiveWaitSeconds),
  );
  expect(ubis.usefulUtilization).toBeGreaterThan(easy.usefulUtilization - 0.03);
});

test("the paper's baseline serves people sooner than a plain queue, and UBIS does not double its use", () => {
  const { fcfs, reserve, easy, ubis } = at(1.2);
  expect(reserve.meanInteractiveWaitSeconds).toBeLessThan(fcfs.meanInteractiveWaitSeconds / 5);
  expect(ubis.meanInteractiveWaitSeconds).toBeLessThan(reserve.meanInteractiveWaitSeconds / 3);
  expect(easy.usefulUtilization).toBeGreaterThan(fcfs.usefulUtilization);
  expect(ubis.usefulUtilization).toBeLessThan(1.2 * reserve.usefulUtilization);
});
