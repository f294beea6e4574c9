import { expect, test } from "vitest";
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
