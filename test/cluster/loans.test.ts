import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startTestCluster, type TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";
import { apiOf, expectRanOnce, expectSuccess, gatedJob, lines, range } from "./support.ts";

let cluster: TestCluster;
beforeAll(async () => {
  cluster = await startTestCluster({ cpus: 2, mem: "1G" });
});
afterAll(() => cluster.close());

/** One CPU is idle, and held for a gang that leaves 224 MiB. */
async function hold() {
  const blocker = await gatedJob(cluster, ["--time-limit", "1h"]);
  await blocker.started(1);
  return { blocker, gang: await gatedJob(cluster, ["--gang", "2", "--mem", "400M"]) };
}

const untilBorrowing = (id: string, how: "frozen" | "outgrown") =>
  until(async () => (await apiOf(cluster).showJob(id)).borrowing?.[how] === 1, `it to be ${how}`);

test("a job with no time limit runs on a gang's CPUs, makes way at once, and repeats no step", async () => {
  const { blocker, gang } = await hold();
  expect(await cluster.ok(["plan", "--", "true"])).toMatch(/start now\n.*\n1 task would borrow/);
  const script = "i=0; until [ -e enough ]; do echo $i >> steps; i=$((i+1)); sleep 0.02; done";
  const id = await cluster.ok(["submit", "--", "sh", "-c", script]);
  const steps = () => lines(cluster, "steps").map(Number);
  await until(() => steps().length >= 5, "it to take steps");
  expect(await cluster.ok(["job", "show", id])).toMatch(/Borrowing:? +1 running on held CPUs/);
  expect(gang.indices()).toEqual([]);

  // The borrower cannot end yet, so the gang does not wait for it.
  blocker.open();
  await gang.started(2);
  await untilBorrowing(id, "frozen");
  const taken = steps().length;
  expect(await cluster.ok(["why", id])).toMatch(/frozen, as the CPUs that it borrowed are needed/);
  expect(steps()).toHaveLength(taken);

  gang.open();
  await expectRanOnce(cluster, gang, 2);
  await until(() => steps().length > taken, "it to go on");
  writeFileSync(join(cluster.cwd, "enough"), "");
  await expectSuccess(cluster, id);
  expect(steps()).toEqual(range(steps().length));
});

test("a borrower is frozen within the memory that the gang leaves, and then ends whole", async () => {
  const { blocker, gang } = await hold();
  const script = `const kept = [];
    const timer = setInterval(() => {
      kept.push(Buffer.alloc(2 ** 22, 1));
      require("fs").appendFileSync("taken", 4 * kept.length + "\\n");
      if (kept.length === 75) clearInterval(timer);
    }, 20);`;
  const id = await cluster.ok(["submit", "--", process.execPath, "-e", script]);
  const taken = () => lines(cluster, "taken").map(Number);
  // It was frozen once at 96 MiB, and was then allowed all that the gang leaves.
  await until(() => taken().at(-1) > 112, "it to pass its first allowance");
  await untilBorrowing(id, "outgrown");

  blocker.open();
  await gang.started(2);
  expect(await cluster.ok(["why", id])).toMatch(/more memory would leave too little/);
  expect(taken().at(-1)).toBeLessThan(224);
  gang.open();
  await expectSuccess(cluster, gang.id, id);
  expect(taken()).toEqual(range(75).map((step) => 4 * (step + 1)));
});
