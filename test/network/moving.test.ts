/** An agent that is given another cluster's join file. */
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { gatedJob, isAlive } from "../cluster/support.ts";
import { folderForTest, type TestCluster } from "../support/cluster.ts";
import { startNatsIn } from "../support/nats-server.ts";
import { until } from "../support/wait.ts";
import { initIn } from "./support.ts";

async function newHead() {
  const head = folderForTest();
  const { dir, natsPort } = await initIn(join(head.root, "lab"));
  head.useFolder(dir);
  return { head, natsPort };
}

test("it refuses while its tasks run, then starts anew, and stays itself after a restore", async () => {
  const machine = folderForTest();
  const start = (joinFile: string) =>
    machine.start(["agent", "start", "--name", "far", "--cpus", "1", "--join-file", joinFile]);
  const invite = async (head: TestCluster, joinFile: string) => {
    await head.ok(["up", "--agents", "0"]);
    writeFileSync(join(machine.cwd, joinFile), await head.ok(["token", "create", "--agent"]));
  };
  const registered = async (joinFile: string) => {
    const agent = start(joinFile);
    await until(() => agent.stderr().includes('"registered"'), "it to register");
    return agent;
  };
  const [{ head: first }, { head: second }] = [await newHead(), await newHead()];
  await invite(first, "first");
  await invite(second, "second");

  const agent = await registered("first");
  const job = await gatedJob(first, []);
  await job.started(1);
  agent.child.kill("SIGTERM");
  await agent.done;
  const refused = await start("second").done;
  expect(refused.code).toBe(2);
  expect(refused.stderr).toContain(`still works for the cluster at ${first.url}`);
  expect(refused.stderr).not.toContain('"started"');
  expect(job.pids().map(isAlive)).toEqual([true]);

  await registered("first");
  expect(job.pids().map(isAlive)).toEqual([true]);
  await machine.ok(["down"]);
  expect(job.pids().map(isAlive)).toEqual([false]);
  const isRequeued = async () => (await first.json(["job", "show", job.id])).state === "pending";
  await until(isRequeued, "the first cluster to requeue it");
  await registered("second");
  // This job has the id of the one that it ran for the first cluster.
  expect(await second.ok(["run", "--", "sh", "-c", "echo $ALLOT_JOB_ID"])).toBe(job.id);
  expect(readdirSync(join(machine.dir, "former"))).toHaveLength(1);

  const archive = join(second.cwd, "all.tar.gz");
  await second.ok(["backup", archive]);
  await machine.ok(["down"]);
  const { head: third, natsPort } = await newHead();
  const stop = await startNatsIn(third.dir, natsPort);
  await third.ok(["restore", archive]).finally(stop);
  await invite(third, "third");
  await registered("third");
  expect(await third.ok(["logs", job.id])).toBe(job.id);
  expect(readdirSync(join(machine.dir, "former"))).toHaveLength(1);
  await machine.ok(["down"]);
});
