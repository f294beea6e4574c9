/** The default queue policy, on one CPU, where the order of starts is the order of the queue. */
import { expect, test } from "vitest";
import { IdealCluster } from "../../experiments/support/cluster.ts";
import { simulatedCluster } from "../../src/simulator/cluster.ts";

const ONE_CPU = { agents: [{ resources: { cpus: 1 } }] };
const HOUR_MS = 3_600_000;

/** Queues jobs behind one that runs, and returns their names in order of start. */
function orderOfStarts(cluster, jobs, meanwhile = () => {}) {
  cluster.submit({ role: "lab", command: ["sleep", 30] });
  const ids = jobs.map(({ name, timeLimit, user }) => {
    cluster.runFor(100);
    return cluster.submit(
      { role: "lab", command: ["true", name], ...(timeLimit && { timeLimit }) },
      user,
    );
  });
  meanwhile();
  for (const id of ids) cluster.wait(id);
  return cluster.runs.slice(-jobs.length).map((run) => run.process.command[1]);
}

test("less work goes first, however much work both jobs are", () => {
  const jobs = ["1000h", "100h", "1h", "1m"].map((timeLimit) => ({ name: timeLimit, timeLimit }));
  expect(orderOfStarts(simulatedCluster(ONE_CPU), jobs)).toEqual(["1m", "1h", "100h", "1000h"]);
});

test.each([undefined, "master-1", "batch-1"])(
  "a job with no time limit neither passes nor is passed, after a restart of %s",
  (restarted) => {
    const cluster = simulatedCluster(ONE_CPU);
    const jobs = [
      { name: "b", timeLimit: "1h" },
      { name: "a", timeLimit: "1m" },
      { name: "c" },
      { name: "d", user: "other" },
      { name: "f", timeLimit: "1h" },
      { name: "e", timeLimit: "1m" },
      { name: "g" },
    ];
    const order = orderOfStarts(cluster, jobs, () => restarted && cluster.restart(restarted));
    expect(order.join("")).toBe("abcdefg");
  },
);

test("of two like jobs, that of the user who uses less of a time limit goes first", () => {
  const cluster = simulatedCluster(ONE_CPU);
  cluster.wait(cluster.submit({ command: ["sleep", 9], timeLimit: "10s" }, "exact"));
  // It ran for longer, but for a smaller part of its limit.
  cluster.wait(cluster.submit({ command: ["sleep", 20], timeLimit: "1h" }, "cautious"));
  cluster.restart("batch-1");
  const jobs = ["new", "exact", "cautious"].map((user) => ({ name: user, user, timeLimit: "1h" }));
  expect(orderOfStarts(cluster, jobs)).toEqual(["cautious", "exact", "new"]);
});

test("the largest job is passed by the smallest for three days, and no longer", () => {
  const cluster = new IdealCluster(ONE_CPU);
  cluster.submitIn(0, { command: ["sleep", 100 * 3600] });
  const large = cluster.submitIn(1, { command: ["true"], timeLimit: "1000h" });
  const [sooner, later] = [71, 72].map((hours) =>
    cluster.submitIn(hours * HOUR_MS, { command: ["true"], timeLimit: "10ms" }),
  );
  cluster.finish([large, sooner, later]);
  expect(cluster.runs.slice(1)).toEqual([sooner, large, later].flatMap((job) => job.runs));
});
