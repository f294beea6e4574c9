import { describe, expect, test } from "vitest";
import { parseJob } from "../../src/job-file/job.ts";
import { cluster, machineOf, WITHOUT_PEERS } from "./support.ts";

const states = (c) => c.agents().map(({ state }) => state);

test.each(["master-1", "batch-1", "agent-1"])("a restart of %s disturbs no task", (name) => {
  const c = cluster([2]);
  const job = c.sleep(3, { count: 4 });
  c.runFor(1000);
  c.crash(name);
  c.runFor(5000);
  c.restart(name);
  expect(c.wait(job).state).toBe("succeeded");
  expect(c.runs.map(({ disturbedBy }) => disturbedBy)).toEqual(Array(4).fill(null));
});

test.each(["master", "batch"])("a standby %s launches the next task within two seconds", (kind) => {
  const c = cluster([1], { masters: 3, schedulers: 2 });
  c.sleep(0.1, { count: 1000 });
  c.runFor(1000);
  const active = ["batch-1", "batch-2"].find((name) => c.process(name).actor.state.scheduler);
  c.crash(kind === "master" ? c.leader() : active);
  c.runFor(100);
  const before = c.runs.length;
  c.runUntil(() => c.runs.length > before, 1800);
  expect(c.runs.length).toBeGreaterThan(before);
});

test("a leader that was paused stands down", () => {
  const c = cluster([1], { masters: 2 });
  const first = c.leader();
  const resume = c.pause(first);
  c.runFor(3000);
  resume();
  c.runFor(1000);
  expect(c.process(first).actor.state.state).toBe("following");
  expect(c.wait(c.sleep(1)).state).toBe("succeeded");
});

test("a leader of a very large cluster that was replaced bears longer with its successor", () => {
  // These agents rest as long as 50,000 do.
  const c = cluster(Array(12).fill(1), { masters: 2, settings: { agentsPerRest: 1 } });
  const pauseLeader = (ms) => {
    const leader = c.leader();
    const resume = c.pause(leader);
    c.runFor(ms);
    resume();
    c.runFor(100);
    return c.leader() === leader ? "stays" : "is replaced";
  };
  c.runFor(1000);
  expect([2000, 4500, 6000].map(pauseLeader)).toEqual(["is replaced", "stays", "is replaced"]);
});

test("the death of an executor ends its tasks as lost, and retries apply", () => {
  const c = cluster([2]);
  const [once, twice] = [c.sleep(5), c.sleep(5, { retries: 1 })];
  c.runFor(1000);
  c.crash("agent-1/executor");
  expect([c.wait(once).state, c.wait(twice).state]).toEqual(["failed", "succeeded"]);
  expect(c.tasks(once)[0]).toMatchObject({ state: "lost", reason: "executor-lost" });
});

describe("a silent agent", () => {
  const settings = { agentLostAfterMs: 30_000 };

  test("is unreachable, then lost, and its stale task is killed when it returns", () => {
    const c = cluster([1, 1], { settings });
    const job = c.sleep(1000, { retries: 1 });
    c.runFor(1000);
    const { agent } = c.tasks(job)[0];
    const heal = c.partition([agent, `${agent}/executor`]);
    c.runFor(15_000);
    expect(c.tasks(job)[0]).toMatchObject({ state: "running", reason: "agent-unreachable" });
    c.runFor(20_000);
    expect(states(c).sort()).toEqual(["active", "lost"]);
    heal();
    c.runFor(10_000);
    expect(states(c)).toEqual(["active", "active"]);
    expect(c.runs.map(({ disturbedBy }) => disturbedBy)).toEqual(["signal", null]);
  });

  test("among many that have no voters is given up slowly", () => {
    const c = cluster([1, 1, 1, 1], { settings, actors: WITHOUT_PEERS });
    c.partition([...c.machines.keys()].flatMap(machineOf), ["master-1"]);
    c.runFor(45_000);
    expect(states(c).filter((state) => state === "lost")).toHaveLength(1);
  });
});

describe("draining", () => {
  test("lets tasks finish, starts no more, and survives a failover", () => {
    const c = cluster([1]);
    const job = c.sleep(5, { count: 2 });
    c.runFor(1000);
    expect(c.request({ type: "drainAgent", name: "agent-1" }).state).toBe("draining");
    expect(() => c.request({ type: "removeAgent", name: "agent-1" })).toThrow(/drain it first/);
    c.crash("master-1");
    c.restart("master-1");
    c.runFor(10_000);
    expect([states(c), c.counts(job).succeeded]).toEqual([["drained"], 1]);
    c.request({ type: "resumeAgent", name: "agent-1" });
    expect(c.wait(job).state).toBe("succeeded");
  });

  test("moves what still runs at its deadline, at no retry", () => {
    const c = cluster([1, 1]);
    const job = c.sleep(20);
    c.runFor(1000);
    const { agent } = c.tasks(job)[0];
    c.request({ type: "drainAgent", name: agent, deadlineMs: 2000 });
    c.wait(job);
    expect(c.tasks(job)[0]).toMatchObject({ state: "succeeded", attempts: 2, preemptions: 1 });
    c.request({ type: "removeAgent", name: agent });
    c.runFor(20_000);
    expect(c.agents().map(({ name }) => name)).not.toContain(agent);
  });
});

test("a full disk refuses new jobs, and work goes on once there is room", () => {
  const c = cluster([1]);
  const job = c.sleep(1, { count: 3 });
  c.disk("batch").full = true;
  const refused = c.ask({
    type: "submit",
    user: "user",
    key: "k",
    spec: parseJob({ command: ["true"] }),
  });
  expect(refused.refusal.code).toBe("full");
  c.runFor(30_000);
  c.disk("batch").full = false;
  expect(c.wait(job).state).toBe("succeeded");
  c.runFor(5000);
  expect(c.runs).toHaveLength(3);
});

test("a refused job that its dependency had let down is not notified, nor revived by a retry", () => {
  const c = cluster([1]);
  const parent = c.submit({ command: ["false"] });
  c.wait(parent);
  c.runFor(1000);
  c.disk("batch").full = true;
  const spec = parseJob({ command: ["true"], after: [parent], notify: ["end"] });
  expect(c.ask({ type: "submit", user: "user", key: "k", spec }).refusal.code).toBe("full");
  c.disk("batch").full = false;
  c.runFor(5000);
  const refused = `${Number(parent) + 1}`;
  expect(c.job(refused)).toMatchObject({ state: "cancelled", reason: "storage-full" });
  expect(c.request({ type: "takeNotifications", reports: [], limit: 8 })).toEqual([]);
  c.change("retryJob", parent, { key: "again" });
  c.runFor(10);
  expect(c.job(refused).state).toBe("cancelled");
});

test("a job that arrives together with the news of a full disk is not acknowledged on a retry", () => {
  const c = cluster([1], { latencyMs: [1, 1], storeLatencyMs: [20, 20] });
  const submit = { type: "submit", user: "user", key: "k", spec: parseJob({ command: ["true"] }) };
  c.disk("batch").full = true;
  // A denial is stored, and so finds the disk full.
  const stopAsking = c.client.send({ type: "showJob", user: "user", job: "99" }, () => {});
  c.runFor(5);
  stopAsking();
  const resume = c.pause("batch-1");
  c.runFor(50);
  const giveUp = c.client.send(submit, () => {});
  c.runFor(50);
  giveUp();
  resume();
  c.runFor(5);
  expect(c.ask(submit)).toMatchObject({ refusal: { code: "full" } });
  c.disk("batch").full = false;
  c.runFor(5000);
  expect(c.runs).toEqual([]);
});
