/** Secrets and host names, as the scheduler keeps them. */
import { describe, expect, test } from "vitest";
import { MAX_SECRETS_OF_OWNER } from "../../src/frameworks/batch/answering/secrets.ts";
import { parseJob, toJobFile } from "../../src/job-file/job.ts";
import { readFields } from "../../src/job-file/keys.ts";
import { conduct } from "../apps/rollout-support.ts";
import { appsCluster, service } from "../apps/support.ts";

const USER = { kind: "user", name: "user" };
const LAB = { kind: "role", name: "lab" };
const USES = { secrets: { PW: "pw" } };

function world() {
  const c = appsCluster([8], { conduct, snapshotChance: 0.3 });
  let keys = 0;
  const about = (owner, name, key = `k${++keys}`) => ({ owner, name, key, user: "user" });
  const envOf = ({ process }) => ({ ...process.sharedEnv, ...process.env });
  return Object.assign(c, {
    set: (value, owner = USER, name = "pw", key = undefined) =>
      c.ask({ type: "setSecret", ...about(owner, name, key), value }),
    remove: (owner = USER) => c.ask({ type: "removeSecret", ...about(owner, "pw") }),
    given: (job) => c.runs.map(envOf).flatMap((env) => (env.ALLOT_JOB_ID === job ? [env.PW] : [])),
    routes: () => c.request({ type: "listRoutes" }),
    settle: (job) => c.until(() => !c.job(job).rollout.state.startsWith("rolling"), 200_000),
  });
}

describe("secrets", () => {
  test("a job gets its user's, else its role's, and nobody else's", () => {
    const c = world();
    const run = (more, user = "user") => {
      const job = c.submit({ command: ["true"], ...USES, ...more }, user);
      c.until(() => c.job(job).state === "succeeded");
      return c.given(job);
    };
    c.set("the lab's", LAB);
    expect(() => run({})).toThrow("user has no secret pw");
    expect(run({ role: "lab", gang: 2 })).toEqual(["the lab's", "the lab's"]);
    c.set("own");
    c.restart("batch-1");
    expect(run({ role: "lab" })).toEqual(["own"]);
    expect(run({ secrets: {} })).toEqual([undefined]);
    expect(() => run({ role: "user" }, "bob")).toThrow(
      "neither bob nor the role user has a secret",
    );
  });

  test("a service gets a new value when it restarts, and its secret outlasts it", () => {
    const c = world();
    c.set("old", USER, "pw", "first");
    const job = c.up(c.submit({ type: "big-data", ...service(USES) }), 1);
    c.set("new");
    c.set("old", USER, "pw", "first");
    c.change("restartJob", job, { key: "r" });
    c.settle(job);
    expect(c.given(job)).toEqual(["old", "new"]);
    expect(c.remove().refusal.message).toContain(`job ${job} uses`);

    c.update(job, { type: "big-data", ...service() });
    expect(c.remove().refusal.message, "a failed update would need it").toContain("uses");
    c.settle(job);
    expect(c.remove()).toEqual({ result: { name: "pw" } });
    expect(() => c.change("rollBackJob", job, { key: "b" })).toThrow("no secret pw");
  });

  test("each run of a schedule gets the value of its day", () => {
    const c = world();
    const hash = "a".repeat(64);
    c.request({ type: "createToken", hash, user: "user", roles: [], admin: false, by: "root" });
    c.set("monday");
    const spec = parseJob({ command: ["true"], ...USES });
    const timing = { cron: "* * * * *", tz: "UTC", overlap: "skip" };
    c.request({ type: "addSchedule", user: "user", name: "n", key: "s", ...timing, spec });
    c.until(() => c.runs.length === 1, 120_000);
    c.set("tuesday");
    c.until(() => c.runs.length === 2 && c.job("2").state === "succeeded", 120_000);
    expect([c.given("1"), c.given("2")]).toEqual([["monday"], ["tuesday"]]);
    expect(c.remove().refusal.message).toContain("the schedule n of user uses");
  });

  test("a job that comes back after its secret has gone does not run without it", () => {
    const c = world();
    c.set("old");
    const first = c.sleep(1);
    c.change("cancelJob", first);
    const second = c.submit({ command: ["true"], after: [first], ...USES });
    c.until(() => c.job(second).state === "cancelled");
    c.remove();
    c.change("retryJob", first, { key: "r", indices: [0] });
    c.until(() => c.job(first).state === "succeeded");
    c.runFor(5000);
    expect(c.why(second)).toContain("cannot be released, as user has no secret pw");
    expect(c.request({ type: "releaseJobs" })).toEqual({ released: 0 });
    c.set("new");
    c.change("releaseJob", second);
    c.until(() => c.job(second).state === "succeeded");
    expect(c.given(second)).toEqual(["new"]);
  });

  test("one owner cannot fill the store, and may still replace a value", () => {
    const c = world();
    const value = "x".repeat(2 ** 16);
    for (let n = 0; n < MAX_SECRETS_OF_OWNER.chars / value.length; n++) c.set(value, USER, `s${n}`);
    expect(c.set("x").refusal).toMatchObject({ code: "full" });
    expect([c.set(value, USER, "s0"), c.set("x", LAB)]).toMatchObject([
      { result: {} },
      { result: {} },
    ]);
  });
});

describe("host names", () => {
  const routed = (host, more = {}) => ({
    type: "big-data",
    ...service({ route: { host }, ...more }),
  });

  test("only ready instances are listed, of all the user's jobs that have the host", () => {
    const c = world();
    const job = c.submit(routed("a.test", { count: 2 }));
    expect(c.routes()).toEqual([{ host: "a.test", endpoints: [] }]);
    const addresses = [c.up(job, 2), c.up(c.submit(routed("A.test.")), 1)]
      .flatMap((id) => c.tasks(id))
      .map((task) => task.addresses.p);
    expect(c.routes()).toEqual([{ host: "a.test", endpoints: addresses }]);
    c.change("cancelJob", job);
    expect(c.routes()[0].endpoints).toEqual(addresses.slice(2));
  });

  test.each(["batch-1", "master-1"])(
    "a restart of %s takes no instance out of the routes",
    (name) => {
      const c = world();
      c.up(c.submit(routed("a.test", { count: 2 })), 2);
      const before = c.routes();
      c.restart(name);
      for (let polls = 0; polls < 100; polls++, c.runFor(100)) expect(c.routes()).toEqual(before);
    },
  );

  test("no way of putting a job in force takes another user's host", () => {
    const c = world();
    const job = c.up(c.submit(routed("a.test")), 1);
    const taken = (host) => `of ${host === "a.test" ? "user" : "bob"}, has the host ${host}`;
    expect(() => c.submit(routed("A.TEST."), "bob")).toThrow(taken("a.test"));
    c.submit(routed("b.test"), "bob");
    expect(() => c.update(job, routed("b.test"))).toThrow(taken("b.test"));

    c.update(job, routed("c.test", { env: { V: "2" } }));
    expect(() => c.submit(routed("a.test"), "bob"), "it may roll back").toThrow(taken("a.test"));
    c.settle(job);
    c.submit(routed("a.test"), "bob");
    expect(() => c.change("rollBackJob", job, { key: "b" })).toThrow("has the host a.test");

    c.change("cancelJob", job);
    c.until(() => c.job(job).state === "cancelled");
    c.submit(routed("c.test"), "bob");
    expect(() => c.change("retryJob", job, { key: "r", indices: [0] })).toThrow(
      "has the host c.test",
    );
  });
});

test("statistics have each service's instances and restarts, and a stuck update", () => {
  const c = world();
  const health = () => c.request({ type: "jobStatistics" }).applications;
  const job = c.up(c.submit({ name: "web", type: "big-data", ...service({ count: 2 }) }), 2);
  const services = [{ name: "main", wanted: 2, ready: 2, restarts: { failure: 0, planned: 0 } }];
  expect(health()).toEqual([
    { id: job, name: "web", user: "user", services, isRolling: false, isStuck: false },
  ]);
  c.update(job, {
    type: "big-data",
    ...service({ count: 2, command: ["crash", "1"], update: { rollback: false } }),
  });
  expect(health()[0].isRolling).toBe(true);
  c.settle(job);
  expect(health()).toMatchObject([
    { isStuck: true, services: [{ ready: 1, restarts: { failure: 1, planned: 1 } }] },
  ]);
});

describe("in a job file", () => {
  const web = (route, more = {}) => ({ type: "big-data", ...service({ route, ...more }) });

  test.each([
    [web({ host: "a.test`) || Host(`b.test" }), "is no host name"],
    [web({ host: "*.test" }), "is no host name"],
    [web({ host: "a.test:80" }), "is no host name"],
    [web({ host: "a.test/path" }), "is no host name"],
    [web({ port: "p" }), '"host" is missing'],
    [web({ host: "a.test", path: "/" }), "route.path: unknown key"],
    [web({ host: "a.test", port: "q" }), "route.port: must be one of ports, which has p"],
    [web({ host: "a.test" }, { ports: ["p", "q"] }), "which has p, q"],
    [web({ host: "a.test" }, { service: false }), "route: is only for a service"],
    [{ command: "true", secrets: { "1X": "pw" } }, "cannot name a variable"],
    [{ command: "true", secrets: { ALLOT_JOB_ID: "pw" } }, "allot sets the variables"],
    [{ command: "true", secrets: { PW: "my password!" } }, /^(?!.*my password).*name of a secret/],
    [{ command: "true", ...USES, env: { PW: "1" } }, "secrets.PW: is in env too"],
  ])("%j is refused", (file, problem) => expect(() => parseJob(file)).toThrow(problem));

  test("flags add secrets, which win over the shell's variables, and all of it is written back", () => {
    const file = web(
      { host: "Bücher.test", port: 80 },
      { ports: { p: 80 }, envAll: true, ...USES },
    );
    const overrides = readFields({ secrets: ["KEY=key"], shared: true });
    const spec = parseJob(file, { overrides, env: { PW: "stale", X: "1" } });
    const [{ env, secrets, route }] = spec.components;
    expect({ env, secrets, route, shared: spec.shared }).toEqual({
      env: { X: "1" },
      secrets: { PW: "pw", KEY: "key" },
      route: { host: "xn--bcher-kva.test", port: "p" },
      shared: true,
    });
    expect(parseJob(toJobFile(spec))).toEqual(spec);
  });
});
