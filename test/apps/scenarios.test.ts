import { describe, expect, test } from "vitest";
import { parseJob } from "../../src/job-file/job.ts";
import { appsCluster, service, shop } from "./support.ts";

const workers = (type, count, more = {}) => ({ type, ...service({ count, ...more }) });
const addressesOf = (c, job, component) =>
  c
    .tasks(job)
    .filter((task) => task.component === component)
    .map(({ addresses }) => addresses.p);

describe("placement on 3 idle agents of 4 CPUs", () => {
  const chain = (length) =>
    Object.fromEntries(
      Array.from({ length }, (_, i) => [`c${i}`, service({ calls: i > 0 ? [`c${i - 1}`] : [] })]),
    );

  test.each([
    ["transactional", 3, [3]],
    ["transactional", 6, [4, 2]],
    ["big-data", 6, [2, 2, 2]],
    ["auto", 6, [2, 2, 2]],
  ])("%s, of %i instances, lands as %j, as planned", (type, size, spread) => {
    const c = appsCluster([4, 4, 4]);
    const file = { type, components: chain(size) };
    const { placements } = c.plan(file);
    const job = c.up(c.submit(file), size);
    expect(c.spread(job)).toEqual(spread);
    expect(c.tasks(job)).toMatchObject(placements);
    expect(c.usedCpus()).toBe(size);
  });

  test("a machine that is busy with outside work is chosen last", () => {
    const c = appsCluster([4, 4, 4]);
    const load = { cpus: 0.9, mem: 0.2, networkBytesPerSecond: 0 };
    c.process("agent-1").deliver({ type: "load", load });
    c.runFor(5000);
    const job = c.up(c.submit(workers("transactional", 8)), 8);
    expect(new Set(c.tasks(job).map(({ agent }) => agent))).toEqual(
      new Set(["agent-2", "agent-3"]),
    );
  });
});

describe("all or nothing", () => {
  test("nothing starts or is kept until all fits", () => {
    const c = appsCluster([4]);
    const batch = c.sleep(20);
    c.runFor(1000);
    const job = c.submit(shop());
    c.runFor(10_000);
    expect([c.job(job).state, c.usedCpus()]).toEqual(["pending", 1]);
    expect(c.why(job)).not.toBe("");
    c.wait(batch);
    c.up(job, 4);
  });

  test("a large instance gets room though small tasks keep every agent fragmented", () => {
    const c = appsCluster([4, 4]);
    for (const name of ["agent-1", "agent-2"]) {
      for (const seconds of [3, 5]) c.sleep(seconds, { array: "1-500%1", require: { name } });
    }
    c.runFor(1000);
    const components = { big: service({ cpus: 3 }), small: service() };
    c.up(c.submit({ type: "big-data", components }), 2, 120_000);
  });

  test("its role's limit binds the whole, and why says so", () => {
    const c = appsCluster([8]);
    c.setRole("user", { limit: { cpus: 2 } });
    const job = c.submit({
      type: "big-data",
      components: { a: service(), b: service({ cpus: 1.9 }) },
    });
    c.runFor(10_000);
    expect([c.runs.length, c.why(job)]).toEqual([
      0,
      expect.stringMatching(/role-limit: .* 2 CPUs$/),
    ]);
    c.setRole("user", { limit: { cpus: 3 } });
    c.up(job, 2);
    expect(c.why(job)).toBe("");
  });

  test("two whose roles have claims do not take each other's offers", () => {
    const c = appsCluster([4]);
    c.setRole("ann", { guarantee: { cpus: 1 } });
    c.setRole("bob", { reclaimAfterMs: 0 });
    const jobs = ["ann", "bob"].map((user) => c.submit(workers("big-data", 1), user));
    for (const job of jobs) c.up(job, 1);
    // Both then ask for a place in the same step.
    c.process("agent-1").deliver({ type: "stop" });
    c.until(() => !c.process("agent-1").isAlive);
    c.restart("agent-1");
    for (const job of jobs) c.up(job, 1, 10_000);
  });

  test("why names an instance that fits nowhere", () => {
    const c = appsCluster([4, 4]);
    const job = c.submit(shop({ web: { count: 3 } }));
    c.runFor(5000);
    expect(c.why(job)).toMatch(/too-large: web: 3 tasks each need port 8080.* 2 hosts/);
    c.scale(job, "web", 2);
    c.up(job, 5);
    const second = c.submit(shop({ app: { count: 1 } }));
    c.runFor(5000);
    expect(c.why(second)).toMatch(/^port: web: waits for other tasks to free port 8080/);
  });

  test.each(["default", "fcfs"])("under %s, one type never blocks the other", (policy) => {
    const c = appsCluster([4], { settings: { policy } });
    c.up(c.submit(workers("transactional", 2)), 2);
    const blocked = c.submit(workers("transactional", 4));
    c.runFor(1000);
    c.up(c.submit(workers("big-data", 2)), 2, 3000);
    expect(c.job(blocked).state).toBe("pending");
  });
});

test("callees start first, and callers get their addresses", () => {
  const c = appsCluster([4]);
  const job = c.submit(shop({ db: { command: ["serve", "5"] } }));
  c.runFor(3000);
  expect(c.why(job)).toMatch(/component app waits for db to be ready\nnot-ready: db\[0\]/);
  c.up(job, 4);
  const [[db], apps, [web]] = ["db", "app", "web"].map(c.runsOf);
  expect(apps[0].startedAtMs).toBeGreaterThanOrEqual(db.startedAtMs + 5000);
  expect(web.startedAtMs).toBeGreaterThanOrEqual(apps[1].startedAtMs + 1000);
  const all = c.tasks(job).map(({ addresses }) => addresses.p);
  expect(new Set(all).size).toBe(4);
  expect(web.process.env).toMatchObject({
    ALLOT_PORT_P: "8080",
    ALLOT_ADDR_APP_P: addressesOf(c, job, "app").join(","),
  });
  expect(db.process.ready).toEqual({ tcp: Number(db.process.env.ALLOT_PORT_P) });
  expect(c.job(job)).toMatchObject({ type: "transactional", counts: { running: 4 } });
});

test("a service that dies restarts with back-off, at the same address", () => {
  const c = appsCluster([1]);
  const job = c.submit({ type: "transactional", ...service({ command: ["crash", "1"] }) });
  c.runFor(2000);
  const rival = c.sleep(1, {}, "other");
  c.until(() => c.runsOf("main").length === 9, 200_000);
  const runs = c.runsOf("main");
  const pauses = runs.slice(1).map((run, i) => run.startedAtMs - runs[i].goneAtMs);
  expect(pauses.map((ms) => Math.floor(ms / 500) / 2)).toEqual([0.5, 1, 2, 4, 8, 16, 30, 30]);
  expect(new Set(runs.map(({ process }) => process.env.ALLOT_PORT_P)).size).toBe(1);
  expect(runs.at(-1).process.env.ALLOT_ATTEMPT).toBe("9");
  c.runFor(2000);
  expect(c.why(job)).toMatch(/back-off: main\[0\] ended \(exit code 3\).* 30 s/);
  c.change("cancelJob", job);
  expect([c.wait(job).state, c.wait(rival).state]).toEqual(["cancelled", "succeeded"]);
});

describe("when an instance must move, its callers learn of it", () => {
  test.each([
    ["its agent is lost", (c, agent) => c.machines.get(agent).powerOff()],
    ["its agent is drained", (c, name) => c.request({ type: "drainAgent", name, deadlineMs: 0 })],
  ])("%s", (_, disturb) => {
    const c = appsCluster([1, 1, 1], { settings: { agentLostAfterMs: 20_000 } });
    const components = { web: service({ calls: ["db"] }), db: service() };
    const job = c.up(c.submit({ type: "transactional", components }), 2);
    const [before] = addressesOf(c, job, "db");
    disturb(c, c.live("db")[0].machine);
    c.until(() => c.runsOf("db").length === 2);
    c.up(job, 2);
    c.runFor(1000);
    expect(addressesOf(c, job, "db")).not.toContain(before);
    expect(c.runsOf("web").map(c.fileOf)).toEqual([{ db: { p: addressesOf(c, job, "db") } }]);
  });
});

test("an application comes back after its whole cluster was stopped", () => {
  const c = appsCluster([4]);
  const job = c.up(c.submit(shop()), 4);
  c.process("agent-1").deliver({ type: "stop" });
  c.until(() => !c.process("agent-1").isAlive);
  for (const name of ["agent-1", "batch-1", "master-1"]) c.restart(name);
  c.up(job, 4);
  expect(c.runs).toHaveLength(8);
});

test("scaling adds instances beside the others, and removes the last", () => {
  const c = appsCluster([8, 8]);
  const job = c.up(c.submit(shop()), 4);
  const first = addressesOf(c, job, "app");
  c.scale(job, "app", 4);
  c.up(job, 6);
  c.runFor(1000);
  expect(c.spread(job)).toEqual([6]);
  expect(c.fileOf(c.live("web")[0]).app.p).toEqual(addressesOf(c, job, "app"));
  expect(c.scale(job, "app", 1).components[1].tasks).toBe(1);
  c.up(job, 3);
  c.runFor(1000);
  expect([c.fileOf(c.live("web")[0]).app.p, c.usedCpus()]).toEqual([[first[0]], 3]);
  for (const component of ["web", "app", "db"]) c.scale(job, component, 0);
  c.runFor(5000);
  expect([c.job(job).state, c.usedCpus()]).toEqual(["running", 0]);
  c.scale(job, "db", 1);
  c.up(job, 1);
});

describe("an update", () => {
  const three = (app = {}) => shop({ app: { count: 3, ...app } });

  test.each([
    ["its command, and keeps its addresses", { command: ["serve", "2"] }, true],
    ["its size, in new slots", { cpus: 1.5 }, false],
  ])("rolls one instance at a time: %s", (_, change, isSame) => {
    const c = appsCluster([8]);
    const job = c.up(c.submit(three()), 5);
    const before = addressesOf(c, job, "app");
    c.update(job, three(change));
    c.until(() => c.runsOf("app").length === 6);
    c.up(job, 5);
    c.runFor(1000);
    const runs = c.runsOf("app");
    const old = runs.slice(0, 3).sort((a, b) => a.exitedAtMs - b.exitedAtMs);
    for (const i of [1, 2])
      expect(old[i].exitedAtMs).toBeGreaterThan(runs[2 + i].startedAtMs + 1000);
    expect([c.runsOf("web").length, c.runsOf("db").length]).toEqual([1, 1]);
    expect(`${addressesOf(c, job, "app")}` === `${before}`).toBe(isSame);
    expect(c.fileOf(c.live("web")[0]).app.p).toEqual(addressesOf(c, job, "app"));
    expect(c.usedCpus()).toBe(isSame ? 5 : 6.5);
  });

  test.each([
    ["never becomes ready", { command: ["serve", "Infinity"] }],
    ["has no check, and crashes", { command: ["crash", "1"], ready: undefined }],
  ])("without rollback, stops at one that %s, and the old file mends it", (_, faulty) => {
    const change = { ...faulty, update: { rollback: false } };
    const c = appsCluster([8]);
    const job = c.up(c.submit(three()), 5);
    c.update(job, three(change));
    c.runFor(20_000);
    c.update(job, three(change));
    c.restart("batch-1");
    c.runFor(70_000);
    const first = c.runsOf("app").slice(0, 3);
    expect(first.filter(({ goneAtMs }) => goneAtMs === null)).toHaveLength(2);
    expect(c.why(job)).toMatch(/update-failed: the update failed: app\[0\] .* goes no further/);
    c.update(job, three());
    c.runFor(20_000);
    c.up(job, 5);
    expect(c.live("app").map(({ process }) => `${process.command}`)).toEqual(
      Array(3).fill("serve,1"),
    );
    expect(first.filter(({ goneAtMs }) => goneAtMs === null)).toHaveLength(2);
  });

  test("keeps a removed component for as long as an old instance calls it", () => {
    const c = appsCluster([8]);
    const job = c.up(c.submit(shop()), 4);
    const renamed = (store) => {
      const { db: _, ...rest } = shop({ app: { calls: ["store"] } }).components;
      return { ...shop(), components: { ...rest, store } };
    };
    c.update(job, renamed(service({ command: ["serve", "Infinity"] })));
    c.runFor(10_000);
    expect(c.live("db")).toHaveLength(1);
    expect(c.live("app").map(c.fileOf)).toEqual(
      Array(2).fill({ db: { p: addressesOf(c, job, "db") } }),
    );
    c.update(job, renamed(service()));
    c.until(() => c.live("db").length === 0);
    c.up(job, 4);
    expect(c.live("app").map((run) => Object.keys(c.fileOf(run)))).toEqual([["store"], ["store"]]);
  });

  test("adds and removes components", () => {
    const c = appsCluster([8]);
    const job = c.up(c.submit(shop()), 4);
    const { app, db } = shop().components;
    c.update(job, { ...shop(), components: { app, db, cache: service({ count: 2 }) } });
    c.up(job, 5);
    c.runFor(1000);
    expect([c.live("web").length, c.runs.length, c.usedCpus()]).toEqual([0, 6, 5]);
  });
});

describe("components that are no services", () => {
  test("end the application, and what waits for it then starts", () => {
    const c = appsCluster([4]);
    const before = c.sleep(5);
    const job = c.submit({ type: "big-data", command: ["sleep", "2"], count: 3, after: [before] });
    const after = c.sleep(1, { after: [job] });
    expect(c.why(job)).toMatch(/waits for job 1/);
    expect(c.wait(after).state).toBe("succeeded");
    expect(c.job(job)).toMatchObject({ state: "succeeded", counts: { succeeded: 3 } });
    expect(c.runsOf("main")[0].startedAtMs).toBeGreaterThan(c.runs[0].goneAtMs);
    expect(c.usedCpus()).toBe(0);
  });

  test("fail it once their retries are spent, and cancel only their callers", () => {
    const c = appsCluster([4]);
    const components = {
      load: { command: ["crash", "1"], retries: 1, ready: { command: ["true"] } },
      count: { command: ["true"], calls: ["load"] },
      other: { command: ["sleep", "10"] },
    };
    const job = c.submit({ type: "big-data", components });
    expect(c.wait(job).state).toBe("failed");
    expect(c.tasks(job)).toMatchObject([
      { state: "failed", attempts: 2, exitCode: 3, agent: "agent-1" },
      { state: "cancelled", attempts: 0, reason: "dependency-failed" },
      { state: "succeeded" },
    ]);
  });

  test("run in the order of `after`, each with its entry", () => {
    const c = appsCluster([4]);
    const components = {
      map: { command: ["sleep", "{}"], entries: ["1", "3"], replace: "{}" },
      reduce: { command: ["false"], after: ["map"] },
      tidy: { command: ["true"], afterAny: ["reduce"] },
    };
    const job = c.submit({ type: "big-data", components });
    c.runFor(2000);
    expect(c.why(job)).toMatch(/reduce waits for map to succeed/);
    expect(() => c.scale(job, "map", 3)).toThrow(/for each entry/);
    c.wait(job);
    expect(c.runs.map(({ process }) => process.command.join(" ")).join()).toBe(
      "sleep 1,sleep 3,false,true",
    );
    expect(c.runs[2].startedAtMs).toBeGreaterThan(c.runs[1].goneAtMs);
    expect(c.tasks(job).map(({ entry }) => entry)).toEqual(["1", "3", null, null]);
  });

  test("leave services running when they fail, and run again when an update mends them", () => {
    const c = appsCluster([4]);
    const file = (command) => ({
      type: "transactional",
      components: { db: service(), seed: { command, calls: ["db"] } },
    });
    const job = c.submit(file(["false"]));
    c.runFor(10_000);
    expect(c.job(job)).toMatchObject({ state: "running", counts: { running: 1, failed: 1 } });
    c.update(job, file(["true"]));
    c.until(() => c.counts(job).succeeded === 1);
  });
});

describe("cancelling", () => {
  test("stops every instance, and frees the slots of those that never started", () => {
    const c = appsCluster([4]);
    const job = c.submit(shop({ app: { command: ["serve", "Infinity"] } }));
    c.runFor(5000);
    c.change("cancelJob", job);
    expect(c.wait(job)).toMatchObject({ state: "cancelled", counts: { cancelled: 4 } });
    c.runFor(1000);
    expect(c.usedCpus()).toBe(0);
    expect(c.process("batch-1").actor.state.scheduler.supervisor.notes.size).toBe(0);
  });

  test("ends one that has no place yet, and one that was scaled to nothing", () => {
    const c = appsCluster([1]);
    const [waiting, paused] = [c.submit(shop()), c.submit(workers("big-data", 1))];
    c.scale(paused, "main", 0);
    for (const job of [waiting, paused]) c.change("cancelJob", job);
    expect(c.wait(waiting)).toMatchObject({ state: "cancelled", counts: { cancelled: 4 } });
    expect(c.wait(paused).state).toBe("cancelled");
  });
});

describe("failover", () => {
  test.each(["batch", "master"])("of %s disturbs nothing, and work goes on", (kind) => {
    const c = appsCluster([8], { schedulers: 2, masters: 2 });
    const job = c.up(c.submit(shop()), 4);
    const before = c.tasks(job);
    const isActive = (name) => c.process(name).actor.state.scheduler;
    c.crash(kind === "master" ? c.leader() : [`${kind}-1`, `${kind}-2`].find(isActive));
    c.scale(job, "app", 3);
    c.up(job, 5, 10_000);
    expect(c.tasks(job).toSpliced(3, 1)).toEqual(before);
    expect(c.runs.map(({ disturbedBy }) => disturbedBy)).toEqual(Array(5).fill(null));
  });

  test("a scheduler that was replaced unawares kills nothing when it gets the link of applications", () => {
    const c = appsCluster([8], { schedulers: 2 });
    const job = c.up(c.submit(workers("big-data", 1)), 1);
    const stale = ["batch-1", "batch-2"]
      .map((name) => c.process(name))
      .find(({ actor }) => actor.state.scheduler);
    // From now on it hears only what is sent to its second address, and never gives up the first.
    const { step, state } = stale.actor;
    stale.actor.step = (_, inputs, time) => {
      const { channel } = state.driver.dialer;
      if (channel) channel.heardAtMs = time.nowMs;
      const heard = inputs.filter(({ type, to }) => type !== "frame" || to === state.appsAddress);
      return step(state, heard, time);
    };
    const wake = c.pause(stale.name);
    c.scale(job, "main", 2);
    c.up(job, 2);
    wake();
    c.runFor(30_000);
    expect(state.scheduler).toBeNull();
    c.scale(job, "main", 3);
    c.up(job, 3);
    expect(c.runs.map(({ disturbedBy }) => disturbedBy)).toEqual([null, null, null]);
  });

  test.each([1, 2, 3])("at random moments leaves one run of each instance (%i)", (n) => {
    const c = appsCluster([3, 3, 3], { snapshotChance: 0.3 });
    const names = ["batch-1", "batch-1", "master-1", "agent-1", "agent-2"];
    const roll = () => c.random.int(0, 1_000_000) + n;
    const disturb = () => {
      for (let i = 0; i < 3; i++) {
        c.runFor(roll() % (i === 0 ? 60 : 4000));
        c.restart(names[roll() % names.length]);
      }
    };
    c.runFor(n * 100);
    const job = c.submit(shop());
    disturb();
    c.scale(job, "app", 4);
    disturb();
    c.update(job, shop({ app: { count: 3, cpus: 1.5, command: ["serve", "2"] } }));
    disturb();
    c.runFor(90_000);
    c.up(job, 5);
    expect(c.live("app").map(({ process }) => process.command[1])).toEqual(["2", "2", "2"]);
    expect(c.fileOf(c.live("web")[0]).app.p).toEqual(addressesOf(c, job, "app"));
    expect(c.usedCpus()).toBe(6.5);
    c.change("cancelJob", job);
    disturb();
    expect(c.wait(job).state).toBe("cancelled");
    c.runFor(60_000);
    expect(c.usedCpus()).toBe(0);
    const latest = new Map();
    for (const run of c.runs) {
      const name = `${run.process.env.ALLOT_COMPONENT} ${run.process.env.ALLOT_TASK_INDEX}`;
      expect(latest.get(name)?.goneAtMs ?? 0).toBeLessThanOrEqual(run.startedAtMs);
      expect(run.goneAtMs).not.toBeNull();
      latest.set(name, run);
    }
  });
});

test("bad requests are refused by name", () => {
  const c = appsCluster([4]);
  const submit = (calls) => {
    const spec = parseJob(shop());
    spec.components[2].calls = calls;
    return () => c.request({ type: "submit", user: "user", key: `${calls}`, spec });
  };
  expect(submit(["app"])).toThrow(/web, app, db could never start, for a cycle/);
  expect(submit(["cache"])).toThrow(/web, app, db could never start, .* unknown component/);
  const [job, plain] = [c.submit(shop()), c.sleep(100)];
  expect(() => c.scale(job, "ap", 1)).toThrow(/no component ap, but has web, app, db/);
  expect(() => c.scale(job, "app", 999)).toThrow(/at most 1000 instances/);
  expect(() => c.scale(plain, "main", 2)).toThrow(/no application/);
  expect(() => c.update(plain, shop())).toThrow(/no application/);
  expect(() => c.update(job, { command: ["true"] })).toThrow(/needs a type/);
  expect(() => c.update(job, { ...shop(), name: "mall" })).toThrow(/name .* cannot change/);
  expect(() => c.change("retryJob", job, { key: "k" })).toThrow(/has no failed task/);
});

test("a scheduler that is deposed before its link for applications opens keeps no demand", () => {
  const c = appsCluster([4], { schedulers: 2, latencyMs: [5, 5] });
  const spec = parseJob({ type: "big-data", components: { web: service({ cpus: 0.5 }) } });
  const active = c.processes.find(({ actor }) => actor.state.scheduler).name;
  const other = active === "batch-1" ? "batch-2" : "batch-1";
  const mend = c.partition([active], ["master-1"]);
  const { id } = c.request({ type: "submit", user: "user", key: "k", spec });
  c.runFor(10_000);
  mend();
  c.runFor(10_000);
  c.crash(other);
  c.runFor(10_000);
  expect(c.job(id).counts.running).toBe(1);
  const uses = new Set();
  for (let looks = 0; looks < 20; looks++) uses.add(c.request({ type: "status" }).used.cpus);
  expect([...uses]).toEqual([0.5]);
});
