import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { localProcesses } from "../../src/services/local/local.ts";
import { clusterForTest, folderForTest } from "../support/cluster.ts";
import { until } from "../support/wait.ts";
import {
  all,
  apiOf,
  expectRanOnce,
  expectSuccess,
  gatedJob,
  isAlive,
  kill9,
  lines,
  pidOf,
  range,
} from "./support.ts";

describe("kill -9", () => {
  test("of the leader: a standby leads, and running tasks are undisturbed", async () => {
    const cluster = await clusterForTest({ masters: 2 });
    const job = await gatedJob(cluster, ["--array", "0-5"]);
    await job.started(2);
    const before = await cluster.json(["status"]);
    await kill9(cluster, pidOf(cluster, "master", before.leader));

    const later = await cluster.ok(["submit", "--", "true"]);
    const after = await cluster.json(["status"]);
    expect(after.leader).not.toBe(before.leader);
    expect(after.epoch).toBeGreaterThan(before.epoch);
    expect(job.pids().map(isAlive)).toEqual([true, true]);
    job.open();
    await expectRanOnce(cluster, job, 6);
    await expectSuccess(cluster, later);
    expect(await cluster.json(["job", "list"])).toHaveLength(2);
  });

  test("of the batch framework: its standby carries on, amid a stream of tasks", async () => {
    const cluster = await clusterForTest({ masters: 2, cpus: 3 });
    const job = await gatedJob(cluster, []);
    await job.started(1);
    const script = "echo $ALLOT_TASK_INDEX >> ran; sleep 0.01";
    const stream = await cluster.ok(["submit", "--array", "0-299", "--", "sh", "-c", script]);
    await until(() => lines(cluster, "ran").length > 20, "the stream to flow");
    // The first scheduler starts ahead of its standbys, so it is the active one.
    await kill9(cluster, pidOf(cluster, "framework", "batch"));

    await expectSuccess(cluster, stream);
    expect(
      lines(cluster, "ran")
        .map(Number)
        .sort((a, b) => a - b),
    ).toEqual(range(300));
    job.open();
    await expectRanOnce(cluster, job, 1);
  });

  test("of an agent: it adopts its tasks, and reports true exit codes", async () => {
    const cluster = await clusterForTest();
    const ends = await gatedJob(cluster, [], "echo last words; exit 42");
    const lives = await gatedJob(cluster, []);
    await Promise.all([ends.started(1), lives.started(1)]);
    const executor = pidOf(cluster, "executor");
    await kill9(cluster, pidOf(cluster, "agent"));
    ends.open();
    await until(() => !isAlive(ends.pids()[0]), "one task to end meanwhile");
    await cluster.ok(["up"]);

    expect((await cluster.run(["wait", ends.id])).code).toBe(1);
    expect(await cluster.json(["task", "list", ends.id])).toMatchObject([
      { state: "failed", exitCode: 42, attempts: 1 },
    ]);
    expect(await cluster.ok(["logs", ends.id])).toBe("last words");
    expect(pidOf(cluster, "executor")).toBe(executor);
    lives.open();
    await expectRanOnce(cluster, lives, 1);
  });

  test("of an executor: its tasks are lost, leave no orphan, and are retried if allowed", async () => {
    const cluster = await clusterForTest();
    const once = await gatedJob(cluster, []);
    const retried = await gatedJob(cluster, ["--retries", "1"]);
    await Promise.all([once.started(1), retried.started(1)]);
    const pids = [...once.pids(), ...retried.pids()];
    await kill9(cluster, pidOf(cluster, "executor"));

    expect((await cluster.run(["wait", once.id])).code).toBe(1);
    expect(pids.filter(isAlive)).toEqual([]);
    expect(await cluster.json(["task", "list", once.id])).toMatchObject([{ state: "lost" }]);
    retried.open();
    await expectSuccess(cluster, retried.id);
    expect([once.indices(), retried.indices()]).toEqual([[0], [0, 0]]);
  });

  test("of NATS: every service reconnects", async () => {
    const cluster = await clusterForTest();
    const job = await gatedJob(cluster, ["--array", "0-5"]);
    await job.started(2);
    const services = localProcesses(cluster.dir).slice(1);
    await kill9(cluster, pidOf(cluster, "nats"));
    job.open();
    await cluster.ok(["up"]);
    await expectRanOnce(cluster, job, 6);
    expect(localProcesses(cluster.dir).slice(1)).toEqual(services);
  });

  test("of all but executors and tasks: after up, each task has run once", async () => {
    const cluster = await clusterForTest({ agents: 2 });
    const job = await gatedJob(cluster, ["--array", "0-9"]);
    await job.started(4);
    const waiting = await gatedJob(cluster, []);
    const others = localProcesses(cluster.dir).filter(({ kind }) => kind !== "executor");
    await kill9(cluster, ...others.map(({ pid }) => pid));
    job.open();
    waiting.open();
    await cluster.ok(["up"]);
    await expectRanOnce(cluster, job, 10);
    await expectRanOnce(cluster, waiting, 1);
  });

  test("of the embedded process: jobs are kept, and running tasks are accounted for", async () => {
    const cluster = await clusterForTest({ bus: "embedded" });
    const job = await gatedJob(cluster, ["--array", "0-3"]);
    await job.started(2);
    const pids = job.pids();
    await kill9(cluster, pidOf(cluster, "embedded"));
    await cluster.ok(["up"]);
    await job.started(4);
    expect(pids.filter(isAlive)).toEqual([]);
    job.open();

    expect((await cluster.run(["wait", job.id])).code).toBe(1);
    const states = (await cluster.json(["task", "list", job.id])).map(({ state }) => state);
    expect(states).toEqual(["lost", "lost", "succeeded", "succeeded"]);
    expect(job.indices()).toEqual(range(4));
  });
});

describe("other faults, and upkeep", () => {
  test("a leader that was paused stands down when it wakes", async () => {
    const cluster = await clusterForTest({ masters: 2 });
    const job = await gatedJob(cluster, ["--array", "0-3"]);
    await job.started(2);
    const before = await cluster.json(["status"]);
    const { gateways } = JSON.parse(readFileSync(join(cluster.dir, "cluster.json"), "utf8"));
    const statusAt = async (name: string) => {
      const headers = { authorization: `Bearer ${cluster.token}` };
      return (await fetch(`${gateways[name]}/v1/status`, { headers })).json();
    };
    const other = Object.keys(gateways).find((name) => name !== before.leader);
    const paused = pidOf(cluster, "master", before.leader);

    process.kill(paused, "SIGSTOP");
    await until(async () => (await statusAt(other)).leader === other, "the standby to lead");
    process.kill(paused, "SIGCONT");
    job.open();
    await expectRanOnce(cluster, job, 4);
    // Were both leading, each would answer some of these.
    for (const name of range(10).flatMap(() => Object.keys(gateways))) {
      expect((await statusAt(name)).leader).toBe(other);
    }
    expect(isAlive(paused)).toBe(true);
  });

  test("SIGTERM to an agent leaves its tasks running", async () => {
    const cluster = await clusterForTest({ agents: 0 });
    const command = ["agent", "start", "--name", "solo", "--cpus", "1"];
    const agent = cluster.start(command);
    const job = await gatedJob(cluster, []);
    await job.started(1);
    agent.child.kill("SIGTERM");
    expect((await agent.done).code).toBe(0);
    expect(isAlive(job.pids()[0])).toBe(true);

    cluster.start(command);
    job.open();
    await expectRanOnce(cluster, job, 1);
  });

  test("a drained agent gets no work until it is resumed, and can be removed", async () => {
    const cluster = await clusterForTest({ agents: 2, cpus: 1 });
    const api = apiOf(cluster);
    const stateOf = async (name: string) =>
      (await all(api.listAgents())).find((agent) => agent.name === name)?.state;
    const job = await gatedJob(cluster, ["--require", "name=agent-1"]);
    await job.started(1);
    await cluster.ok(["agent", "drain", "agent-1"]);
    expect(await stateOf("agent-1")).toBe("draining");
    job.open();
    await expectRanOnce(cluster, job, 1);
    await until(async () => (await stateOf("agent-1")) === "drained", "the agent to be drained");

    const pinned = await cluster.ok(["submit", "--require", "name=agent-1", "--", "true"]);
    const where = await cluster.ok(["run", "--array", "1-3", "--", "printenv", "ALLOT_AGENT"]);
    expect(where.split("\n")).toEqual(["agent-2", "agent-2", "agent-2"]);
    expect((await api.showJob(pinned)).state).toBe("pending");
    await cluster.ok(["agent", "resume", "agent-1"]);
    await expectSuccess(cluster, pinned);

    await cluster.ok(["agent", "drain", "agent-2"]);
    await cluster.ok(["agent", "remove", "agent-2"]);
    expect(await stateOf("agent-2")).toBeUndefined();
  });

  test("a second agent of one name is refused, from this folder or another", async () => {
    const cluster = await clusterForTest();
    const command = ["agent", "start", "--name", "agent-1"];
    const here = await cluster.run(command);
    expect(here.code).toBe(1);
    expect(here.stderr).toMatch(/agent-1.* already running/);

    const elsewhere = folderForTest();
    writeFileSync(join(elsewhere.cwd, "join"), await cluster.ok(["token", "create", "--agent"]));
    const there = await elsewhere.run([...command, "--join-file", "join"]);
    expect(there.code).toBe(1);
    expect(there.stderr.trim().split("\n").at(-1)).toContain("agent-1");
    await until(() => elsewhere.survivors().length === 0, "its executor to end", 10_000);
    await cluster.ok(["run", "--", "true"]);
  });
});
