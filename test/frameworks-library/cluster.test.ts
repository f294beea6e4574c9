/** The library and its examples, as built, against separate processes over NATS. */
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Cluster, connect } from "../../src/index.ts";
import { collect } from "../gateway/stage.ts";
import { ROOT, startTestCluster, type TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";
import { fixture, installPackage, node } from "./support.ts";

let local: TestCluster;
let cluster: Cluster;
beforeAll(async () => {
  local = await startTestCluster({ agents: 2, cpus: 2, masters: 2 });
  installPackage(local);
  const { urls } = JSON.parse(readFileSync(join(local.dir, "cluster.json"), "utf8"));
  cluster = await connect({ url: urls.join(","), token: local.token });
});
afterAll(async () => {
  await cluster?.close();
  await local?.close();
});

const idle = () => until(async () => !(await cluster.status()).used.cpus, "an idle cluster");

test("the three examples run at once, beside a batch job", async () => {
  cpSync(join(ROOT, "examples/frameworks"), local.cwd, { recursive: true });
  expect(readFileSync(join(local.cwd, "minimal.mjs"), "utf8").split("\n").length).toBeLessThan(40);
  const texts = ["To be, or not to be", "Be quick", "or not"];
  const shards = texts.map((text, at) => {
    writeFileSync(join(local.cwd, `${at}.txt`), text);
    return `${local.cwd}/${at}.txt@agent-${1 + (at % 2)}`;
  });
  const ranks = join(local.cwd, "ranks");
  mkdirSync(ranks);
  const barrier = `touch ${ranks}/$RANK; until [ $(ls ${ranks} | wc -l) = $SIZE ]; do sleep 0.05; done`;

  const job = await cluster.submit({ command: ["sleep", "0.1"], array: "1-40" });
  const [minimal, words, gang] = await Promise.all([
    node(local, "minimal.mjs"),
    node(local, "word-count/main.mjs", ...shards),
    node(local, "gang.mjs", "3", "sh", "-c", barrier),
  ]);
  expect(minimal.stdout).toMatch(/^(task-\d+ succeeded on agent-\d\n){10}$/);
  expect(words.stdout).toBe("3 be\n2 not\n2 or\n2 to\n1 quick\n");
  expect(words.stderr.match(/map-\d succeeded on .*/g).sort()).toEqual([
    "map-0 succeeded on agent-1",
    "map-1 succeeded on agent-2",
    "map-2 succeeded on agent-1",
  ]);
  expect(gang.stdout).toBe("the gang of 3 succeeded\n");
  expect((await job.wait()).state).toBe("succeeded");
});

test.each(["frameworks.md", "library.md"])(
  "the programs in %s print what it says",
  async (page) => {
    const text = readFileSync(join(ROOT, "docs", page), "utf8");
    const blocks = [...text.matchAll(/```js\n(\/\/ (\S+)\n.*?)```\n(?:\n```text\n(.*?)```)?/gs)];
    expect(blocks).toHaveLength(text.split("```js").length - 1);
    for (const [, source, name] of blocks) writeFileSync(join(local.cwd, name), source);
    const programs = blocks.filter(([, , , output]) => output !== undefined);
    expect(programs.length).toBeGreaterThan(1);
    for (const [, , name, output] of programs)
      expect((await node(local, name)).stdout).toBe(output);
  },
);

test("a spawned framework that is killed comes back, and finds its tasks still running", async () => {
  const options = { module: fixture("keeper"), executors: { own: fixture("executor") } };
  const flags = ["--executor", `own=${fileURLToPath(options.executors.own)}`];
  const [one, other] = await Promise.all([
    cluster.spawnFramework({ ...options, env: { GREETING: "one" } }),
    local.json(["framework", "spawn", fileURLToPath(options.module), ...flags]),
  ]);
  const said = async ({ job }) => {
    const output = await collect((await cluster.job(job)).logs({ stream: "stdout" }));
    const lines = Buffer.concat(output.map(({ bytes }) => bytes)).toString();
    return lines.split("\n").flatMap((line) => (line ? [JSON.parse(line)] : []));
  };
  for (const copy of [one, other]) {
    const running = async () => (await said(copy)).filter(({ state }) => state === "running");
    await until(async () => (await running()).length === 3, "three tasks");
  }
  const sleepers = () => local.survivors().filter(({ command }) => command === "sleep 600 ");
  const before = sleepers();
  expect(before).toHaveLength(4);

  process.kill((await said(one))[0].pid, "SIGKILL");
  await until(async () => (await said(one)).some(({ message }) => message?.echo), "the executor");
  expect((await said(one)).filter(({ found }) => found)).toMatchObject([
    { found: [], greeting: "one" },
    { found: ["a", "b", "e"], greeting: "one" },
  ]);
  expect(sleepers()).toEqual(before);

  await cluster.stopFramework(one.name);
  await until(() => sleepers().length === 2, "its tasks to end");
  const ids = (await local.json(["framework", "list"])).map(({ id }) => id);
  expect([ids.includes(one.id), ids.includes(other.id)]).toEqual([false, true]);
  await local.ok(["framework", "stop", other.id]);
  await idle();
});

test("100,000 calls are right though a worker and then the leader are killed", async () => {
  const pool = await cluster.functions({ module: fixture("functions"), workers: 2, retries: 1 });
  const victim = await pool.call("pid");
  const { leader, processes } = await local.json(["status"]);
  const numbers = Array.from({ length: 100_000 }, (_, at) => at);
  const results = [];
  for await (const result of pool.map("double", numbers)) {
    if (results.push(result) === 30_000) process.kill(victim, "SIGKILL");
    if (results.length !== 60_000) continue;
    process.kill(processes.find(({ name }) => name === leader).pid, "SIGKILL");
  }
  expect(results.filter((result, at) => result === 2 * at)).toHaveLength(100_000);
  await until(() => pool.workers === 2, "a new worker");
  // Longer than the master's links would wait for a silent peer.
  expect(await pool.call("compute", 3500)).toBe(3500);
  await pool.close();
  await idle();
});

test("a framework moves to another gateway when its own dies", async () => {
  await local.ok(["up"]);
  const { gateways } = JSON.parse(readFileSync(join(local.dir, "cluster.json"), "utf8"));
  const url = [gateways["master-1"], gateways["master-2"]].join(",");
  const own = await connect({ url, token: local.token });
  const states = [];
  const resources = { cpus: 1 };
  const driver = await own.framework(
    { name: "mover" },
    {
      offers: ([{ id }], driver) => driver.accept(id, [{ id, resources, command: "exit 0" }]),
      taskUpdate: ({ state }) => states.push(state),
    },
  );
  const { processes } = await local.json(["status"]);
  process.kill(processes.find(({ name }) => name === "master-1").pid, "SIGKILL");
  driver.demand({ id: "d", resources, count: 1 });
  await until(() => states.includes("succeeded"), "the task");
  await own.close();
});
