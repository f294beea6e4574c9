import { expect, test } from "vitest";
import { interactive } from "../../experiments/interactive.ts";

test("preemption cuts interactive waits tenfold, and keeps the machine as useful as EASY does", async () => {
  const { rows } = await interactive.run({ seed: 1, jobs: 400, part: "20" });
  const [fcfs, easy, ubis] = rows;
  expect(rows.map(({ preemptionsPerJob }) => preemptionsPerJob > 0)).toEqual([false, false, true]);
  expect(10 * ubis.p95InteractiveWaitSeconds).toBeLessThan(
    Math.min(fcfs.p95InteractiveWaitSeconds, easy.p95InteractiveWaitSeconds),
  );
  expect(ubis.usefulUtilization).toBeGreaterThan(easy.usefulUtilization - 0.03);
});
