import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startTestCluster, type TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";
import { save, sh } from "./support.ts";

let cluster: TestCluster;
beforeAll(async () => {
  cluster = await startTestCluster({ cpus: 2, mem: "1G", flags: ["--interactive-share", "50%"] });
});
afterAll(() => cluster?.close());

const agentNamed = async (name: string) =>
  (await cluster.json(["agent", "list"])).find((agent) => agent.name === name);

test("status, up and framework list describe the cluster", async () => {
  const status = await cluster.json(["status"]);
  expect(status).toMatchObject({ bus: "nats", url: cluster.url, leader: "master-1" });
  expect(status.processes.map(({ kind }) => kind).sort()).toEqual([
    "agent",
    "executor",
    "framework",
    "master",
    "nats",
  ]);
  expect(await cluster.ok(["status"])).toMatch(/^CPUs used +0\/2$/m);
  expect(await cluster.ok(["up"])).toBe(`the cluster is already up at ${cluster.url}`);
  expect(await cluster.ok(["framework", "list"])).toMatch(/^batch +active/m);
});

test("role set changes what it is given, and none removes it", async () => {
  const flags = `--weight 2.5 --guarantee cpus=1,mem=512M --limit cpus=2 --reclaim-after 1m
    --default-mem 64M --default-time-limit 1h --max-time-limit 2d`.split(/\s+/);
  expect(await cluster.ok(["role", "set", "lab", ...flags])).toMatch(/lab +2.5 .*mem=512M.* 2d$/);
  await cluster.ok(["role", "set", "lab", "--limit", "none"]);
  expect((await cluster.json(["role", "list"])).find(({ name }) => name === "lab")).toMatchObject({
    weight: 2.5,
    guarantee: { cpus: 1, mem: 512 },
    limit: null,
    reclaimAfterMs: 60_000,
    defaultMem: 64,
    defaultTimeLimitMs: 3_600_000,
    maxTimeLimitMs: 172_800_000,
  });
  const { code, stderr } = await cluster.run(["role", "set", "big", "--guarantee", "cpus=99"]);
  expect({ code, stderr }).toEqual({ code: 0, stderr: expect.stringContaining("warning") });
});

test("a setting given to up reaches the allocator", async () => {
  const plan = await cluster.json(["plan", "--interactive", "--cpus", "2", "--", "true"]);
  expect(plan).toMatchObject({ startsNow: false });
  expect(plan.reasons[0].message).toMatch(/interactive/);
});

test("an image is added from a folder, listed and removed", async () => {
  mkdirSync(join(cluster.cwd, "root"));
  save(cluster, "root/hello", "hello");
  const image = await cluster.json(["image", "add", "lib/tools:1", "root"]);
  expect(await cluster.json(["image", "list"])).toEqual([image]);
  expect(await cluster.ok(["image", "remove", "lib/tools:1"])).toBe("image lib/tools:1 is removed");
  const { code, stderr } = await cluster.run(["image", "add", "bad", "root/hello"]);
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining("not a tar") });
  expect(await cluster.json(["image", "list"])).toEqual([]);
});

test("a scheduler is spawned with its variables, and stopped", async () => {
  const source = "export default { registered: () => console.log(process.env.A, process.env.B) }";
  const args = [save(cluster, "mine.mjs", source), "--name", "mine", "--env", "A=1", "--env", "B"];
  const { job } = await cluster.json(["framework", "spawn", ...args], { env: { B: "2" } });
  await until(async () => (await cluster.ok(["logs", job])) === "1 2", "its registration");
  expect(await cluster.ok(["framework", "stop", "mine"])).toMatch(/mine is stopped$/);
  expect(await cluster.ok(["framework", "list"])).not.toContain("mine");
});

test("an agent joins with what it was given, and is drained, resumed and removed", async () => {
  const flags = `--name extra --cpus 3 --mem 1G --gpus 2 --resource licence=2 --attribute rack=a
    --host 127.0.0.2 --lane cpus=1:00:00:30`.split(/\s+/);
  const agent = cluster.start(["agent", "start", ...flags]);
  await until(async () => (await agentNamed("extra"))?.state === "active", "the agent");
  expect(await agentNamed("extra")).toMatchObject({
    host: "127.0.0.2",
    total: { cpus: 3, mem: 1024, gpus: 2, licence: 2 },
    attributes: { name: "extra", rack: "a" },
    lanes: [{ resources: { cpus: 1 }, maxDurationMs: 30_000 }],
  });
  expect(await cluster.ok(["agent", "list"])).toMatch(
    /^extra .*licence=0\/2 +rack=a +cpus=1:30s +(cgroup-v.|process-group) +(runs-on|freezes) +0\.1\.0\+\w+$/m,
  );

  await cluster.ok(["agent", "drain", "extra", "--deadline", "1s"]);
  const wants = ["--gpus", "2", "--resource", "licence=1", "--require", "rack=a"];
  const id = await cluster.ok(["submit", ...wants, ...sh("echo $CUDA_VISIBLE_DEVICES")]);
  expect((await cluster.run(["wait", id, "--timeout", "200ms"])).code).toBe(124);
  expect(await cluster.ok(["agent", "resume", "extra"])).toBe("agent extra is active");
  expect(await cluster.ok(["logs", "-f", id])).toBe("0,1");

  await cluster.ok(["agent", "drain", "extra"]);
  agent.child.kill("SIGTERM");
  expect((await agent.done).code).toBe(0);
  await cluster.ok(["agent", "remove", "extra"]);
  expect(await agentNamed("extra")).toBeUndefined();
  expect((await cluster.run(["agent", "drain", "extra"])).code).toBe(2);
});
