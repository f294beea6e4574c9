import { describe, expect, test } from "vitest";
import { REAL_ACTORS } from "../../src/simulator/cluster.ts";
import { cluster, machineOf } from "./support.ts";

const MINUTE = 60_000;
const SERVICE = { type: "transactional", command: ["sleep", "infinity"], service: true };
const stateOf = (c, name = "agent-1") => c.agents().find((agent) => agent.name === name);
const wallMs = (c) => Date.parse(c.job(c.sleep(0, { hold: true })).submittedAt);
const drainIn = (c, ms, more = {}) =>
  c.request({ type: "drainAgent", name: "agent-1", at: wallMs(c) + ms, ...more });

describe("a drain at a set time", () => {
  test("starts only tasks that will end in time, says so, and lets the rest run after a resume", () => {
    const c = cluster([2]);
    expect(drainIn(c, 10 * MINUTE)).toMatchObject({ state: "active", drainAt: expect.any(String) });
    const [endless, long] = [c.sleep(1), c.sleep(1, { timeLimit: "11m" })];
    const short = c.sleep(100, { timeLimit: "3m", array: "1-20" });
    expect(c.why(long).text).toMatch(
      /agent-1 will be drained in 9m5\ds, and its time limit is 11m/,
    );
    expect(c.plan({}).text).toContain("it has no time limit");
    c.runFor(10 * MINUTE);
    // The last pair to start does so at 400 s, with 200 s left.
    expect(c.counts(short)).toMatchObject({ succeeded: 10, running: 0 });
    expect(stateOf(c)).toMatchObject({ state: "drained" });
    expect(stateOf(c).drainAt).toBeUndefined();
    expect([endless, long].flatMap(c.runsOf)).toEqual([]);
    c.request({ type: "resumeAgent", name: "agent-1" });
    for (const job of [endless, long, short]) expect(c.wait(job).state).toBe("succeeded");
  });

  test("is taken back by a resume, and refused for an agent that is out of use", () => {
    const c = cluster([1]);
    drainIn(c, MINUTE);
    const job = c.sleep(1);
    c.request({ type: "resumeAgent", name: "agent-1" });
    expect(c.wait(job, 5000).state).toBe("succeeded");
    c.runFor(2 * MINUTE);
    expect(stateOf(c).state).toBe("active");
    c.request({ type: "drainAgent", name: "agent-1" });
    expect(() => drainIn(c, MINUTE)).toThrow(/out of use already/);
  });

  test("outlasts a leader, and moves a service only at the time", () => {
    const c = cluster([2], { masters: 2 });
    const service = c.submit(SERVICE);
    const batch = c.sleep(9999);
    c.runFor(1000);
    const { drainAt } = drainIn(c, 2 * MINUTE, { deadlineMs: 30_000 });
    c.addAgent();
    c.crash(c.leader());
    c.runFor(MINUTE);
    expect(stateOf(c)).toMatchObject({ state: "active", drainAt });
    expect(c.tasks(c.wait(c.sleep(1)).id)[0].agent).toBe("agent-2");
    const places = () => [service, batch].map((job) => c.tasks(job)[0].agent);
    expect(places()).toEqual(["agent-1", "agent-1"]);
    c.runFor(MINUTE + 10_000);
    expect(places()).toEqual(["agent-2", "agent-1"]);
    expect(Date.parse(stateOf(c).drainDeadlineAt) - Date.parse(drainAt)).toBeCloseTo(30_000, -2);
    c.runFor(40_000);
    expect([places(), stateOf(c).state]).toEqual([["agent-2", "agent-2"], "drained"]);
  });

  test("lets go of the hold of a job that can no longer end in time", () => {
    const c = cluster([2], { settings: { policy: "easy" } });
    c.sleep(9999, { timeLimit: "30s" });
    drainIn(c, 10 * MINUTE);
    const wide = c.sleep(1, { cpus: 2, timeLimit: "9m55s" });
    const narrow = c.sleep(1, { timeLimit: "1m", onPreempt: "requeue" });
    c.runFor(1000);
    expect(c.why(narrow).codes).toContain("held");
    c.runFor(6000);
    expect([c.job(narrow).state, c.why(wide).codes]).toEqual(["succeeded", ["drain"]]);
  });

  test("expects no start on an agent that will have closed by then", () => {
    const c = cluster([1, 1]);
    c.sleep(9999, { timeLimit: "8m", require: { name: "agent-1" } });
    c.sleep(9999, { timeLimit: "20m", require: { name: "agent-2" } });
    c.runFor(100);
    drainIn(c, 10 * MINUTE);
    const minutesTo = (timeLimit) => Math.round(c.plan({ timeLimit }).expectedStartInMs / MINUTE);
    expect([minutesTo("1m"), minutesTo("5m")]).toEqual([8, 20]);
    expect(c.plan({ timeLimit: "1h" }).text).toContain("1 agent is to be drained before");
  });

  test("stops a slot's queue of tasks with no limit, and keeps a limit from being raised past it", () => {
    const c = cluster([2]);
    const stretched = c.sleep(9999, { timeLimit: "1m" });
    const quick = c.sleep(0.01, { array: "1-100000" });
    c.runFor(1000);
    drainIn(c, 2 * MINUTE);
    c.change("updateJob", stretched, { timeLimitMs: 60 * MINUTE });
    c.runFor(1000);
    const { succeeded } = c.counts(quick);
    c.runFor(100_000);
    expect([c.counts(quick).succeeded, c.job(stretched).state]).toEqual([succeeded, "running"]);
    c.runFor(30_000);
    expect(c.tasks(stretched)[0].reason).toBe("time-limit");
  });
});

describe("a silent agent", () => {
  test("is named by why and by the census, unless it was drained", () => {
    const c = cluster([1, 1, 1]);
    const job = c.sleep(9999, { require: { name: "agent-2" } });
    c.request({ type: "drainAgent", name: "agent-3" });
    c.runFor(1000);
    for (const name of ["agent-2", "agent-3"].flatMap(machineOf)) c.crash(name);
    c.runFor(15_000);
    expect(c.why(job).text).toContain("1 of its tasks is on agent agent-2, which is silent");
    expect(c.request({ type: "census" }).silent).toEqual({
      count: 1,
      named: [{ name: "agent-2" }],
    });
  });
});

describe("an old executor", () => {
  /** `installed` is what a process that starts now would be. */
  function upgradable() {
    const installed = { version: "1", settings: "a" };
    const actors = {
      agent: (config) =>
        REAL_ACTORS.agent({
          ...config,
          version: installed.version,
          executorSettings: installed.settings,
        }),
      executor: (config) => REAL_ACTORS.executor({ ...config, ...installed }),
    };
    const c = cluster([2], { actors });
    const executor = () => c.process("agent-1/executor").address;
    const restart = () => {
      c.crash("agent-1");
      c.restart("agent-1");
      c.runFor(5000);
    };
    return { c, installed, executor, restart };
  }

  test.each([{ version: "2" }, { settings: "b" }])("is replaced once it is idle: %o", (change) => {
    const { c, installed, executor, restart } = upgradable();
    const [first, job] = [executor(), c.sleep(60)];
    c.runFor(1000);
    Object.assign(installed, change);
    restart();
    expect([executor(), stateOf(c).executorVersion]).toEqual([first, "1"]);
    expect(c.wait(job).state).toBe("succeeded");
    c.runFor(500);
    const next = c.sleep(1, { array: "1-10" });
    expect(c.wait(next).state).toBe("succeeded");
    expect([job, next].flatMap(c.runsOf)).toHaveLength(11);
    expect(new Set(c.tasks(next).map(({ attempts }) => attempts))).toEqual(new Set([1]));
    expect(executor()).not.toBe(first);
    expect(stateOf(c)).toMatchObject({ state: "active", executorVersion: installed.version });
  });

  test("is not one that is the same, nor one that is newer than the agent that started it", () => {
    const { c, installed, executor, restart } = upgradable();
    const first = executor();
    restart();
    expect(executor()).toBe(first);
    installed.version = "2";
    c.crash("agent-1/executor");
    c.runFor(5000);
    const second = executor();
    c.runFor(MINUTE);
    expect([executor(), stateOf(c).version, stateOf(c).executorVersion]).toEqual([
      second,
      "1",
      "2",
    ]);
  });
});
