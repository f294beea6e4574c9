import { expect, test } from "vitest";
import { appsCluster, service } from "./support.ts";

const beside = (b) => ({
  type: "big-data",
  components: { a: service({ count: 3 }), b: service(b) },
});

test.each([
  [{ cpus: 5 }, /^too-large: b: needs 5 CPUs, but the largest agent .* has 4 CPUs$/],
  [{ gpus: 1 }, /^too-large: b: needs 1 GPU, but no agent has any$/],
  [{ require: { rack: "r9" } }, /^no-attribute: b: no agent has rack=r9$/],
  [{ count: 3, maxPerAgent: 1 }, /^too-large: b: .* at most 1 on an agent/],
  [{ cpus: 2.9, count: 2 }, /^too-large: needs 8.8 CPUs at once, but the cluster has 8 CPUs/],
  [{ mem: "2G" }, /^role-limit: needs 4 CPUs, 2 GiB of memory at once, but role user is limited/],
])("an application with a component of %j can never run, and holds nothing", (b, words) => {
  const c = appsCluster([4, 4]);
  c.setRole("user", { limit: { mem: 1024 } });
  expect(c.plan(beside(b))).toEqual({
    impossible: true,
    placements: [],
    text: expect.stringMatching(words),
  });
  c.sleep(1000, { array: "1-6" }, "other");
  c.runFor(1000);
  const job = c.submit(beside(b));
  c.runFor(1000);
  const rival = c.sleep(1000, { array: "1-2" }, "other");
  c.runFor(1000);
  expect(c.counts(rival).running).toBe(2);
  expect(c.why(job)).toMatch(words);
});

test("one that would take its role past its limit waits, and is not planned to start", () => {
  const c = appsCluster([8]);
  c.setRole("user", { limit: { mem: 3072 } });
  c.sleep(10, { mem: "2G" });
  c.runFor(1000);
  expect(c.plan(beside({ mem: "2G" }))).toEqual({
    impossible: false,
    placements: [],
    text: expect.stringMatching(/^role-limit: role user would pass its limit of 3 GiB/),
  });
  c.up(c.submit(beside({ mem: "2G" })), 4, 11_000);
});

test("one whose port is taken preempts nothing and holds nothing, until the port is free", () => {
  const c = appsCluster([4]);
  c.setRole("user", { guarantee: { cpus: 4 } });
  const first = c.up(c.submit({ type: "big-data", ...service({ ports: { p: 80 } }) }), 1);
  const batch = c.sleep(2, { array: "1-100", onPreempt: "requeue" }, "other");
  c.runFor(1000);
  const job = c.submit({ type: "big-data", ...service({ cpus: 3, ports: { p: 80 } }) });
  c.runFor(10_000);
  expect(c.tasks(batch).filter(({ preemptions }) => preemptions > 0)).toEqual([]);
  expect(c.counts(batch).succeeded).toBe(15);
  expect(c.why(job)).toMatch(/^port: main: waits for other tasks to free port 80 /);
  c.change("cancelJob", first);
  c.up(job, 1, 5000);
});

test("why names an instance that is left over when the others are packed", () => {
  const c = appsCluster([4, 4]);
  const components = {
    a: service({ cpus: 3, count: 2 }),
    b: service({ cpus: 1.5 }),
    c: service({ cpus: 0.1 }),
  };
  expect(c.plan({ type: "big-data", components }).text).toMatch(/^no-placement: .* b \(1.5 CPUs\)/);
});
