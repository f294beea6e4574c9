import { describe, expect, test } from "vitest";
import { parseJob } from "../../src/job-file/job.ts";
import { app, conduct, watched } from "./rollout-support.ts";
import { appsCluster, service } from "./support.ts";

const commands = (runs) => runs.map(({ process }) => process.command.join(" "));

describe("health", () => {
  test("a replica that hangs is withdrawn at once, and restarted in place after a minute", () => {
    const { c, job, listed } = watched();
    const [hung] = c.live("app");
    c.hang(hung);
    c.runFor(500);
    expect(listed()).toHaveLength(2);
    expect(c.tasks(job)[1]).toMatchObject({ state: "running", reason: "not-ready" });
    expect(c.why(job)).toMatch(/not-ready: app\[0\] fails its ready check/);
    c.runFor(59_000);
    expect(hung.exit).toBeNull();
    c.runFor(1000);
    expect(c.why(job)).toMatch(/back-off: app\[0\] ended \(not-ready\)/);
    c.until(() => listed().length === 3);
    expect(c.runsOf("app")[3].process.slot).toBe(hung.process.slot);
  });

  test("one that recovers in time is listed again, and one that never was ready is left", () => {
    const { c, listed } = watched({ ready: { tcp: "p", restartAfter: "5s" } });
    const slow = { command: ["serve", "30"], ready: { tcp: "p", restartAfter: "5s" } };
    const other = c.submit({ type: "big-data", ...service(slow) });
    const recover = c.hang(c.live("app")[0]);
    c.runFor(4000);
    recover();
    c.up(other, 1);
    expect([listed().length, c.runsOf("app").length, c.runsOf("main").length]).toEqual([3, 3, 1]);
  });

  test("one that was ready only while its agent was cut off is restarted too", () => {
    const c = appsCluster([4], { conduct });
    c.submit({ type: "big-data", ...service({ command: ["hangs", "2"] }) });
    c.runFor(500);
    const heal = c.partition(["agent-1"]);
    c.runFor(3000);
    heal();
    c.until(() => c.runs.length === 2, 80_000);
  });

  test("one that has crashed, or whose agent is silent, is not listed", () => {
    const { c, listed } = watched({ command: ["dies", "20"], count: 1 });
    c.until(() => c.live("app").length === 0);
    c.runFor(100);
    expect(listed()).toEqual([]);
    const spread = watched({ maxPerAgent: 1 }, [4, 4, 4]);
    const away = spread.c
      .live("app")
      .find((run) => run.machine !== spread.c.live("web")[0].machine);
    spread.c.machines.get(away.machine).powerOff();
    spread.c.until(() => spread.listed().length === 2, 20_000);
  });

  test("a service that keeps failing on one agent moves to another", () => {
    const failsOnFirst = (process, machine) =>
      conduct(machine === "agent-1" ? { ...process, command: ["crash", "1"] } : process);
    const c = appsCluster([4, 2], { conduct: failsOnFirst });
    c.up(c.submit({ type: "big-data", ...service() }), 1);
    c.runFor(1000);
    expect(c.runs.map(({ machine }) => machine)).toEqual([...Array(5).fill("agent-1"), "agent-2"]);
    expect(c.usedCpus()).toBe(1);
  });
});

describe("an update", () => {
  test.each([
    ["in place", { command: ["serve", "2"] }, 2],
    ["in new slots", { cpus: 1.5 }, 2],
    ["with surge", { command: ["serve", "2"], update: { surge: true } }, 3],
  ])("%s withdraws each instance first, and waits for its successor", (_, change, least) => {
    const { c, job, seen, settle } = watched();
    c.update(job, app(change));
    expect(settle()).toMatchObject({
      version: 2,
      earlierVersions: [1],
      rollout: { state: "done" },
    });
    c.runFor(1000);
    const runs = c.runsOf("app");
    expect([runs.length, seen.fewest, seen.signalledWhileListed]).toEqual([6, least, []]);
    for (const at of [4, 5])
      expect(runs[at].startedAtMs).toBeGreaterThan(runs[at - 1].startedAtMs + 11_000);
    expect(c.tasks(job).map(({ attempts }) => attempts)).toEqual([1, 2, 2, 2]);
    expect(runs.slice(3).map(({ process }) => process.env.ALLOT_ATTEMPT)).toEqual(["2", "2", "2"]);
    expect(c.usedCpus()).toBe("cpus" in change ? 5.5 : 4);
  });

  test.each([
    ["dies 4 s after it is ready", { command: ["dies", "5"] }, "ended (exit code 3)"],
    ["crashes at once", { command: ["crash", "0.1"] }, "ended (exit code 3)"],
    ["hangs", { command: ["hangs", "5"] }, "failed its ready check"],
    ["never gets ready", { command: ["serve", "Infinity"] }, "was not ready within 1m"],
    ["fits nowhere", { cpus: 50 }, "found no room within 1m"],
  ])("to a version that %s replaces one instance, and is rolled back", (_, change, how) => {
    const { c, job, seen, settle, listed } = watched();
    const [, ...others] = c.live("app");
    c.update(job, app(change));
    c.runFor(500);
    c.restart("batch-1");
    const failure = `app[0] ${how}`;
    expect(settle()).toMatchObject({
      version: 1,
      earlierVersions: [],
      rollout: { state: "rolled-back", failure },
    });
    expect(c.why(job)).toBe(
      `update-failed: the update failed: ${failure}. It was rolled back to version 1`,
    );
    expect(others.map(({ disturbedBy }) => disturbedBy)).toEqual([null, null]);
    expect(commands(c.live("app"))).toEqual(Array(3).fill("serve 1"));
    expect([listed().length, seen.fewest, c.usedCpus()]).toEqual([3, 2, 4]);
  });

  test("with surge, one that fails never stops the only instance", () => {
    const update = { surge: true };
    const { c, job, seen, settle } = watched({ count: 1, update });
    const [first] = c.live("app");
    c.update(job, app({ count: 1, update, command: ["dies", "5"] }));
    c.runFor(3000);
    expect(c.counts(job).running).toBe(2);
    expect(settle().rollout.state).toBe("rolled-back");
    c.runFor(1000);
    expect([c.live("app"), seen.fewest, c.usedCpus()]).toEqual([[first], 1, 2]);
  });

  test("with rollback: false, it stops where it failed, until job rollback", () => {
    const { c, job, settle } = watched();
    c.update(job, app({ command: ["dies", "5"], update: { rollback: false } }));
    expect(settle()).toMatchObject({ version: 2, rollout: { state: "failed" } });
    c.runFor(60_000);
    expect(commands(c.live("app")).filter((one) => one === "serve 1")).toHaveLength(2);
    expect(() => c.change("restartJob", job, { key: "a" })).toThrow(/last update of job 1 failed/);
    c.change("rollBackJob", job, { key: "b" });
    expect(settle()).toMatchObject({ version: 1, rollout: { kind: "rollback", state: "done" } });
    expect(commands(c.live("app"))).toEqual(Array(3).fill("serve 1"));
  });

  test("a rollback to a version that now fails too is stuck, and goes on once that is mended", () => {
    let isBroken = false;
    const { c, job, settle } = watched({}, [8], (process) =>
      conduct(isBroken ? { ...process, command: ["crash", "1"] } : process),
    );
    isBroken = true;
    c.update(job, app({ command: ["serve", "2"] }));
    expect(settle().rollout.state).toBe("stuck");
    isBroken = false;
    c.until(() => c.job(job).rollout.state === "rolled-back");
  });

  test("a second one takes over from the first, and fails back to the last good version", () => {
    const { c, job, seen, settle } = watched();
    c.update(job, app({ command: ["serve", "2"] }));
    c.until(() => c.runsOf("app").length === 5);
    c.update(job, app({ command: ["dies", "5"] }));
    expect(settle()).toMatchObject({ version: 1, rollout: { number: 2, state: "rolled-back" } });
    expect([commands(c.live("app")), seen.fewest]).toEqual([Array(3).fill("serve 1"), 2]);
  });

  test("versions are stored, and each rollback goes one further back, at the count of now", () => {
    const { c, job, settle } = watched({ count: 1 });
    for (const seconds of ["2", "3"]) {
      c.update(job, app({ count: 1, command: ["serve", seconds] }));
      settle();
    }
    c.scale(job, "app", 2);
    c.restart("batch-1");
    for (const version of [2, 1]) {
      for (const _ of ["sent", "repeated"]) c.change("rollBackJob", job, { key: `${version}` });
      expect(settle().version).toBe(version);
      expect(commands(c.live("app"))).toEqual(Array(2).fill(`serve ${version}`));
    }
    expect(() => c.change("rollBackJob", job, { key: "0" })).toThrow(/no earlier version/);
  });

  test.each([
    ["the service", ["sleep", "1"], ["dies", "5"], /^web\[0\] ended/],
    ["the migration", ["false"], ["serve", "2"], /^migrate\[0\] ended \(exit code 1\)/],
    [
      "a long migration",
      ["crash", "30"],
      ["serve", "2"],
      /^web waits for migrate, which has failed/,
    ],
  ])("when %s fails, the rollback runs no migration again", (_, migration, command, failure) => {
    const file = (migration, command) => ({
      type: "transactional",
      components: {
        migrate: { command: migration },
        web: service({ command, after: ["migrate"] }),
      },
    });
    const c = appsCluster([4], { conduct });
    const job = c.submit(file(["true"], ["dies", "100"]));
    c.runFor(5000);
    c.update(job, file(migration, command));
    c.until(() => c.job(job).rollout.state === "rolled-back");
    expect(c.job(job).rollout.failure).toMatch(failure);
    // The old service crashes later, and must come back whatever became of the migration.
    const before = c.runsOf("web").length;
    c.until(() => c.runsOf("web").length > before, 120_000);
    expect(commands(c.runsOf("migrate"))).toEqual(["true", migration.join(" ")]);
  });

  test("its plan names what would restart and why, and another PATH alone restarts nothing", () => {
    const c = appsCluster([8], { conduct });
    const send = (type, job, file, PATH) =>
      c.change(type, job, { spec: parseJob(file, { env: { PATH } }), inherited: { PATH } });
    const job = c.up(
      c.submit(app({ env: { PATH: "/a", A: "1", B: "2" } }, { env: { PATH: "/a" } })),
      4,
    );
    const changed = app({ env: { B: "3", A: "1" }, mem: "1G", count: 2 });
    expect(send("planUpdate", job, changed, "/b")).toEqual({
      components: [
        {
          name: "app",
          action: "restart",
          changes: ["mem", "env.PATH", "env.B"],
          from: 3,
          to: 2,
          inPlace: false,
        },
      ],
      kept: ["PATH"],
    });
    const same = app({ env: { B: "2", A: "1" }, update: { stableFor: "1s" } });
    expect(send("updateJob", job, same, "/b").rollout.kept).toEqual(["PATH"]);
    c.runFor(30_000);
    expect([c.job(job).rollout.state, c.runs.length]).toEqual(["done", 4]);
    const explicit = app({ env: { B: "2", A: "1", PATH: "/c" } });
    expect(send("planUpdate", job, explicit, "/a").components).toMatchObject([
      { changes: ["env.PATH"] },
    ]);
  });
});

test("a restart rolls the instances that it names, once however often it is sent", () => {
  const { c, job, seen, settle } = watched();
  const restart = (key, more) => c.change("restartJob", job, { key, ...more });
  for (const _ of ["sent", "repeated"]) {
    restart("a", { component: "app", indices: [0, 2] });
    expect(settle().rollout).toMatchObject({ kind: "restart", state: "done" });
  }
  expect(c.tasks(job).map(({ attempts }) => attempts)).toEqual([1, 2, 1, 2]);
  expect([seen.fewest, seen.signalledWhileListed]).toEqual([2, []]);
  expect(() => restart("b", { component: "ap" })).toThrow(/no service ap, but has web, app/);
  expect(() => restart("b", { indices: [3] })).toThrow(/no instance 3/);
});

describe("a drain", () => {
  /** All of `app` starts on agent-1, and its caller is elsewhere. */
  function drained(more, spare = 4) {
    const agents = [8, { resources: { cpus: 1 }, attributes: { front: "yes" } }];
    const world = watched(more, agents, conduct, { require: { front: "yes" } });
    if (spare > 0) world.c.addAgent({ resources: { cpus: spare } });
    world.c.runFor(1000);
    world.c.request({ type: "drainAgent", name: "agent-1" });
    const isDrained = () => world.c.agents()[0].state === "drained";
    return { ...world, isDrained };
  }

  test.each([
    ["three, one at a time", {}, 2],
    ["three with a role's limit, one at a time", { limit: true }, 2],
    ["a lone instance", { count: 1 }, 0],
    ["a lone instance with surge, its successor first", { count: 1, update: { surge: true } }, 1],
  ])("moves %s", (_, { limit, ...more }, least) => {
    const { c, job, seen, isDrained } = drained(more);
    if (limit) c.setRole("user", { limit: { cpus: 4 } });
    c.restart("batch-1");
    c.restart("master-1");
    c.until(isDrained, 30_000);
    c.up(job, 1 + (more.count ?? 3));
    expect([seen.fewest, seen.signalledWhileListed]).toEqual([least, []]);
    expect(c.runsOf("app")).toHaveLength(2 * (more.count ?? 3));
  });

  test("stops nothing while there is no room elsewhere, or once it is called off", () => {
    const { c, job } = drained({}, 0);
    c.runFor(30_000);
    expect(c.why(job)).toMatch(
      /^drain: app\[0\] is on agent-1, .* moves once another agent has room/,
    );
    c.request({ type: "resumeAgent", name: "agent-1" });
    c.addAgent({ resources: { cpus: 4 } });
    c.runFor(30_000);
    expect([c.runs.length, c.usedCpus(), c.why(job)]).toEqual([4, 4, ""]);
  });

  test("and an update at once leave one ready throughout", () => {
    const { c, job, seen, settle, isDrained } = drained({});
    c.update(job, app({ command: ["serve", "2"] }, { require: { front: "yes" } }));
    expect(settle().rollout.state).toBe("done");
    c.until(isDrained);
    expect([seen.fewest, seen.signalledWhileListed]).toEqual([2, []]);
  });
});

describe("a volume", () => {
  const db = (more = {}) => ({ type: "big-data", ...service({ volumes: ["data"], ...more }) });
  const volumes = (c) => c.request({ type: "listVolumes", user: "user" });

  test("ties its instance to its agent through a drain, and outlives the job", () => {
    const c = appsCluster([4, 4], { conduct, snapshotChance: 1 });
    const job = c.up(c.submit(db()), 1);
    c.request({ type: "drainAgent", name: "agent-1", deadlineMs: 30_000 });
    c.runFor(29_000);
    expect(c.request({ type: "listTiedInstances", agent: "agent-1" })).toEqual([
      "main[0] of job 1",
    ]);
    expect([c.live("main").length, c.why(job)]).toEqual([
      1,
      expect.stringMatching(/stays until the deadline/),
    ]);
    c.runFor(30_000);
    expect(c.why(job)).toMatch(/^volume: main\[0\] waits for agent agent-1, which has its volume/);
    // The one that waits keeps no other waiting.
    c.scale(job, "main", 2);
    c.until(() => c.live("main").length === 1);
    c.change("cancelJob", job);
    c.wait(job);
    c.restart("batch-1");
    c.request({ type: "resumeAgent", name: "agent-1" });
    c.up(c.submit(db({ count: 2, prefer: { name: "agent-2" } })), 2);
    const places = c.runs.map(
      ({
        machine,
        process: {
          volumes: [one],
        },
      }) => `${machine} ${one.index} ${one.isNew}`,
    );
    expect(places.sort()).toEqual([
      "agent-1 0 false",
      "agent-1 0 true",
      "agent-2 1 false",
      "agent-2 1 true",
    ]);
  });

  test("is one job's at a time, and its user's alone", () => {
    const c = appsCluster([4], { conduct });
    const job = c.up(c.submit(db()), 1);
    const forget = () => c.request({ type: "forgetVolume", user: "user", name: "data" });
    expect(() => c.submit(db())).toThrow(/job 1 has the volume data/);
    expect(forget).toThrow(/job 1 has the volume data/);
    c.up(c.submit(db(), "other"), 1);
    expect(volumes(c)).toMatchObject([
      { name: "data", job, folders: [{ index: 0, agent: "agent-1" }] },
    ]);
    c.change("cancelJob", job);
    c.wait(job);
    forget();
    expect([volumes(c), c.request({ type: "listVolumes", user: "other" }).length]).toEqual([[], 1]);
  });

  test("is not tied to an agent where its instance could not start", () => {
    const c = appsCluster([4, 2], { conduct });
    c.machines.get("agent-1").refuses = () => ({ reason: "no-user" });
    c.up(c.submit(db()), 1);
    expect(volumes(c)[0].folders).toEqual([{ index: 0, agent: "agent-2" }]);
  });
});
