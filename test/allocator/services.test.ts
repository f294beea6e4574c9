import { expect, test } from "vitest";
import { machineOf } from "../actors/support.ts";
import { appsCluster, service } from "../apps/support.ts";

const small = { type: "big-data", components: { web: service({ cpus: 0.5 }) } };

test.each([
  ["a hold", [2], undefined, {}],
  ["a gang's hold", [1, 1], undefined, { cpus: 1, gang: 2 }],
  ["a role's limit", [8], { cpus: 2 }, {}],
  ["a role's limit and an interactive job", [8], { cpus: 2 }, { interactive: true }],
])(
  "with %s, a job that could start only if a service ended blocks nobody",
  (_, agents, limit, job) => {
    const c = appsCluster(agents);
    if (limit) c.setRole("user", { limit });
    const app = c.up(c.submit(small), 1);
    const large = c.sleep(1, { cpus: 2, ...job });
    c.runFor(1000);
    c.scale(app, "web", 2);
    c.up(app, 2, 10_000);
    expect(c.job(large).state).toBe("pending");
    c.change("cancelJob", app);
    expect(c.wait(large, 10_000).state).toBe("succeeded");
  },
);

test("a gang that is suspended for a service keeps no CPUs idle, and goes on once that ends", () => {
  const c = appsCluster([3]);
  c.setRole("web", { guarantee: { cpus: 1 } });
  const gang = c.sleep(100, { gang: 3 });
  c.runFor(1000);
  const app = c.up(c.submit({ ...small, role: "web" }), 1);
  expect(c.counts(gang).suspended).toBe(3);
  expect(c.wait(c.sleep(1, { cpus: 2 }), 10_000).state).toBe("succeeded");
  c.change("cancelJob", app);
  expect(c.wait(gang).state).toBe("succeeded");
  expect(c.runs.filter(({ process }) => process.sharedEnv.ALLOT_JOB_ID === gang)).toHaveLength(3);
});

test("a task that its role's services keep suspended at the limit blocks none of the role's work", () => {
  const c = appsCluster([2]);
  c.setRole("user", { limit: { cpus: 2 }, guarantee: { cpus: 1 } });
  const large = c.sleep(100, { cpus: 2 });
  c.runFor(1000);
  c.sleep(5, { cpus: 0.5, interactive: true });
  c.runFor(1000);
  const app = c.up(c.submit(small), 1, 2000);
  c.runFor(10_000);
  expect(c.counts(large).suspended).toBe(1);
  expect(c.wait(c.sleep(1, { cpus: 1 }), 10_000).state).toBe("succeeded");
  c.change("cancelJob", app);
  expect(c.wait(large).state).toBe("succeeded");
});

test("a job at its role's limit does not keep an application from what its kept slot waits for", () => {
  const c = appsCluster([2, 2]);
  c.setRole("user", { limit: { cpus: 2 } });
  const components = {
    db: service({ command: ["serve", "100"], cpus: 0.5, prefer: { name: "agent-1" } }),
    setup: { command: ["true"], cpus: 0.5, calls: ["db"], require: { name: "agent-2" } },
  };
  c.submit({ type: "big-data", components });
  c.runFor(1000);
  c.sleep(1, { cpus: 2 });
  expect(c.runsOf("db").map(({ machine }) => machine)).toEqual(["agent-1"]);
  for (const name of machineOf("agent-1")) c.crash(name);
  c.runFor(10_000);
  c.request({ type: "removeAgent", name: "agent-1" });
  c.until(() => c.runsOf("setup").length === 1, 300_000);
});
