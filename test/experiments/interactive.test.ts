import { expect, test } from "vitest";
import { interactive } from "../../experiments/interactive.ts";

const { rows } = await interactive.run({ seed: 1, jobs: 400, part: "20" });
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

test("a saturated machine does more under UBIS than under the paper's baseline, but not twice as much", () => {
  const { fcfs, reserve, ubis } = at(1.2);
  expect(reserve.meanInteractiveWaitSeconds).toBeLessThan(fcfs.meanInteractiveWaitSeconds / 5);
  expect(ubis.usefulUtilization).toBeGreaterThan(1.03 * reserve.usefulUtilization);
  expect(ubis.usefulUtilization).toBeLessThan(2 * reserve.usefulUtilization);
});
