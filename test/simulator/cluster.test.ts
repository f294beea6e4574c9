import { expect, test } from "vitest";
import { simulatedCluster } from "../../src/simulator/cluster.ts";

test("a job runs on the real actors, through the crash of their leader", () => {
  const cluster = simulatedCluster({ agents: 2, masters: 2, seed: 7 });
  const id = cluster.submit({ command: ["sleep", "60"], array: "1-16" });
  cluster.runUntil(() => cluster.runs.length === 8, 5000);
  cluster.crash(cluster.leader());
  expect(cluster.wait(id).state).toBe("succeeded");
  expect(cluster.runs).toHaveLength(16);
});

test("tasks do what `conduct` says, and an agent can join later", () => {
  const cluster = simulatedCluster({
    agents: 0,
    conduct: () => ({ runMs: 250, exit: { reason: "exit", exitCode: 3 } }),
  });
  const id = cluster.submit({ command: ["anything"] });
  cluster.addAgent({ name: "late", resources: { cpus: 1 } });
  expect(cluster.wait(id).state).toBe("failed");
  expect(cluster.tasks(id)).toMatchObject([{ agent: "late", exitCode: 3 }]);
});

test("a refusal, a silence and a job that never ends are each an error", () => {
  const cluster = simulatedCluster();
  expect(() => cluster.job("99")).toThrow(/showJob was refused as not-found/);
  const id = cluster.submit({ command: ["sleep", "infinity"] });
  expect(() => cluster.wait(id, 5000)).toThrow(/is running after 5000 ms/);
  cluster.crash("master-1");
  expect(() => cluster.leader()).toThrow(/status got no answer/);
});

test("a request is sent again until it is answered", () => {
  const cluster = simulatedCluster();
  cluster.agenda.after(3000, cluster.partition(["client"]));
  const beforeMs = cluster.nowMs;
  expect(cluster.leader()).toBe("master-1");
  expect(cluster.nowMs - beforeMs).toBeGreaterThanOrEqual(3000);
});
