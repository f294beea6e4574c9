/** Steady load through real Traefik, with no retry anywhere, while the instances are replaced. */
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { save } from "../cli/support.ts";
import { startTestCluster, type TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";
import { startTraefik, type Traefik } from "./traefik.ts";

const CLIENTS = 2;
const PAUSE_MS = 20;

/** Each answer takes a while, and SIGTERM ends it at once, so a request that comes late fails. */
const SERVER = `require("node:http")
  .createServer((_, out) => setTimeout(() => out.end(String(process.pid)), 20))
  .listen(process.env.ALLOT_PORT_HTTP)`;

let cluster: TestCluster;
let traefik: Traefik;
beforeAll(async () => {
  cluster = await startTestCluster({ agents: 2, cpus: 4, flags: ["--host", "127.0.0.1"] });
  traefik = await startTraefik(cluster);
});
afterAll(async () => {
  await traefik?.stop();
  await cluster.close();
});

/** Only `stableFor` is not the default, to save time. */
function fileOf(name: string, { surge = false, ...more }): string {
  const web = { command: ["node", "-e", SERVER], service: true, cpus: 0.1, ports: ["http"] };
  const served = { ready: { http: "http" }, route: { host: `${name}.test`, port: "http" } };
  const job = { name, type: "transactional", ...web, ...served, require: { name: "agent-1" } };
  const update = { stableFor: "1s", surge };
  return save(cluster, `${name}.json`, JSON.stringify({ ...job, update, ...more }));
}

/** Returns the failures from before `replace` until each new instance has answered. */
async function underLoad(name: string, keys, replace: (job: string) => Promise<unknown>) {
  const job = await cluster.ok(["submit", fileOf(name, keys)]);
  const ask = () => traefik.ask(`${name}.test`);
  const pids = new Set<string>();
  await until(async () => {
    const { status, body } = await ask();
    return status === 200 && pids.add(body).size === keys.count;
  }, "every instance to answer");

  const failures: string[] = [];
  let requests = 0;
  let isOver = false;
  const client = async (): Promise<void> => {
    for (; !isOver; await sleep(PAUSE_MS)) {
      const { status, body } = await ask().catch((error) => ({ status: 0, body: `${error}` }));
      requests += 1;
      if (status === 200) pids.add(body);
      else failures.push(`${status} ${body}`);
    }
  };
  const clients = Array.from({ length: CLIENTS }, client);
  try {
    await replace(job);
    await until(() => pids.size === 2 * keys.count, "every successor to answer");
  } finally {
    isOver = true;
    await Promise.all(clients);
  }
  console.log(`${name}: ${failures.length} of ${requests} requests failed`);
  return failures;
}

const updated = (name: string, keys) =>
  underLoad(name, keys, (job) =>
    cluster.ok(["job", "update", job, fileOf(name, { ...keys, env: { V: "2" } }), "--wait"]),
  );

test.concurrent("an update of three replicas fails no request", async () => {
  expect(await updated("update", { count: 3 })).toEqual([]);
});

test.concurrent("a restart of three replicas fails no request", async () => {
  const restart = (job) => cluster.ok(["job", "restart", job, "--wait"]);
  expect(await underLoad("restart", { count: 3 }, restart)).toEqual([]);
});

test.concurrent("a drain of three replicas fails no request", async () => {
  const keys = { count: 3, require: {}, prefer: { name: "agent-2" } };
  const failures = await underLoad("drain", keys, async (job) => {
    const tasks = await cluster.json(["task", "list", job]);
    expect(tasks.map(({ agent }) => agent)).toEqual(Array(3).fill("agent-2"));
    await cluster.ok(["agent", "drain", "agent-2"]);
    const headers = { authorization: `Bearer ${cluster.token}` };
    const list = async () => (await fetch(`${cluster.url}/v1/agents`, { headers })).json();
    await until(async () => (await list()).agents[1].state === "drained", "the drain to end");
  });
  expect(failures).toEqual([]);
});

test.concurrent("an update of one replica with surge fails no request", async () => {
  expect(await updated("surge", { count: 1, surge: true })).toEqual([]);
});

test.concurrent("the same load does see the gap of one replica without surge", async () => {
  const command = ["node", "-e", `setTimeout(() => ${SERVER}, 1000)`];
  expect(await updated("gap", { count: 1, command })).not.toEqual([]);
});
