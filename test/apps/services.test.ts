/** Services on a real cluster, as their operator meets them. The simulator has the many cases. */
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { connect } from "../../src/index.ts";
import { save } from "../cli/support.ts";
import { startTestCluster, type TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";

/** Notes each start in its sandbox and in its volume, and dies some time after it if told to. */
const SERVER = `
  const { appendFileSync } = require("node:fs");
  const { ALLOT_PORT_HTTP, ALLOT_SANDBOX, ALLOT_VOLUME_MY_DATA, ALLOT_ADDR_FILE, V, DIES } = process.env;
  for (const dir of [ALLOT_SANDBOX, ALLOT_VOLUME_MY_DATA]) if (dir) appendFileSync(dir + "/starts", V);
  const facts = { pid: process.pid, V, sandbox: ALLOT_SANDBOX, volume: ALLOT_VOLUME_MY_DATA, file: ALLOT_ADDR_FILE };
  require("node:http").createServer((_, out) => out.end(JSON.stringify(facts))).listen(ALLOT_PORT_HTTP);
  if (DIES) setTimeout(() => process.exit(3), Number(DIES));
`;

let cluster: TestCluster;
beforeAll(async () => {
  cluster = await startTestCluster({ agents: 2, cpus: 4 });
  save(cluster, "server.cjs", SERVER);
});
afterAll(() => cluster.close());

const server = (more = {}) => ({
  ...{ command: ["node", "server.cjs"], service: true, cpus: 0.1, ports: ["http"], grace: "200ms" },
  ...{ ready: { http: "http" }, env: { V: "1" }, ...more },
});
const fileOf = (name, components) =>
  save(cluster, `${name}.json`, JSON.stringify({ name, type: "transactional", components }));
const submit = async (file) => (await cluster.json(["submit", file])).id;
const starts = (dir) => readFileSync(join(dir, "starts"), "utf8");

async function tasksOf(job, component) {
  const headers = { authorization: `Bearer ${cluster.token}` };
  const url = `${cluster.url}/v1/jobs/${job}/tasks?component=${component}`;
  return (await (await fetch(url, { headers })).json()).tasks;
}

/** What each instance says of itself, once all are ready and `isAsWanted`. */
function ready(job, component, isAsWanted = (_) => true) {
  return until(async () => {
    const tasks = await tasksOf(job, component);
    if (!tasks.every(({ state, reason }) => state === "running" && reason === null)) return false;
    const ask = async (task) => {
      const url = `http://127.0.0.1:${task.addresses.http.split(":").at(-1)}`;
      return { ...task, ...(await (await fetch(url)).json()) };
    };
    const all = await Promise.all(tasks.map(ask));
    return all.every(isAsWanted) && all;
  }, `${component} to be ready`);
}

describe.concurrent("at once", () => {
  test.each(["http", "tcp"])(
    "a replica that hangs fails a %s check, and is restarted",
    async (kind) => {
      const api = server({ count: 2, ready: { [kind]: "http", restartAfter: "1s" } });
      const job = await submit(fileOf(`hang-${kind}`, { api, web: server({ calls: ["api"] }) }));
      const [[hung, other], [web]] = [await ready(job, "api"), await ready(job, "web")];
      const listed = () => JSON.parse(readFileSync(web.file, "utf8")).api.http;
      expect(listed()).toHaveLength(2);
      process.kill(hung.pid, "SIGSTOP");
      await until(() => listed().length === 1, "the hung replica to be withdrawn");
      expect(listed()).toEqual([other.addresses.http]);
      await until(() => listed().length === 2, "it to be back");
      const [again] = await ready(job, "api");
      expect([again.attempts, again.sandbox, starts(again.sandbox)]).toEqual([
        2,
        hung.sandbox,
        "11",
      ]);
      await cluster.ok(["cancel", job]);
    },
  );

  test("a version that dies 4 s after it is ready replaces one instance, and is rolled back", async () => {
    const file = (env, stableFor) =>
      fileOf("dies", { api: server({ count: 3, env, update: { stableFor } }) });
    const job = await submit(file({ V: "1" }, "200ms"));
    const before = await ready(job, "api");
    const outcome = await cluster.run([
      "job",
      "update",
      job,
      file({ V: "2", DIES: "4000" }),
      "--wait",
    ]);
    const story = "the update failed: api[0] ended (exit code 3). It was rolled back to version 1";
    expect([outcome.code, outcome.stderr]).toEqual([1, expect.stringContaining(story)]);
    for (const command of [["job", "show"], ["why"]])
      expect(await cluster.ok([...command, job])).toContain(story);
    const after = await ready(job, "api");
    expect(after.map(({ sandbox }) => starts(sandbox))).toEqual(["121", "1", "1"]);
    expect(after.slice(1).map(({ pid }) => pid)).toEqual(before.slice(1).map(({ pid }) => pid));
    await cluster.ok(["cancel", job]);
  });

  test("--dry-run, another PATH, job rollback and job restart; and the same in the library", async () => {
    const quick = (V) => server({ env: { V }, update: { stableFor: 0, withdrawFor: 0 } });
    const file = (V) => fileOf("plain", { api: quick(V) });
    const job = await submit(file("1"));
    const [{ sandbox }] = await ready(job, "api");
    const update = (V, flag, env = {}) =>
      cluster.ok(["job", "update", job, file(V), flag], { env });
    expect(await update("1", "--wait", { PATH: `${cluster.env.PATH}:/more` })).toMatch(
      /kept the old PATH/,
    );
    expect(await update("2", "--dry-run")).toBe("api: would restart in place, as env.V changed");
    expect(starts(sandbox)).toBe("1");
    expect(await update("2", "--wait")).toMatch(/the update to version 2 is done/);
    await cluster.ok(["job", "restart", job, "--component", "api", "--task", "0", "--wait"]);
    expect(await cluster.json(["job", "rollback", job, "--wait"])).toMatchObject({ version: 1 });
    expect(starts(sandbox)).toBe("1221");

    const library = await connect({ url: cluster.url, token: cluster.token });
    const handle = await library.job(job);
    const next = {
      type: "transactional",
      components: { api: { ...quick("3"), cwd: cluster.cwd } },
    } as const;
    expect((await handle.planRoll(next)).components).toMatchObject([{ action: "restart" }]);
    for (const begin of [
      () => handle.roll(next),
      () => handle.restart(),
      () => handle.rollback(),
    ]) {
      await begin();
      expect((await handle.waitForRollout()).rollout?.state).toBe("done");
    }
    expect(starts(sandbox)).toBe("1221331");
    await library.close();
    await cluster.ok(["cancel", job]);
    await until(() => !existsSync(sandbox), "the sandbox to be given up");
  });
});

test("a volume outlives a drain, the cluster and its job, and is never replaced by an empty one", async () => {
  const file = fileOf("db", { db: server({ volumes: ["my-data"] }) });
  const first = await submit(file);
  const [{ volume, agent }] = await ready(first, "db");
  expect(await cluster.ok(["agent", "drain", agent])).toContain(`waits for db[0] of job ${first}`);
  await cluster.ok(["agent", "resume", agent]);
  await cluster.ok(["down"]);
  await cluster.ok(["up"]);
  await ready(first, "db", ({ attempts }) => attempts === 2);
  expect((await cluster.run(["volume", "remove", "my-data"])).stderr).toContain(`job ${first} has`);
  await cluster.ok(["cancel", first]);
  const second = await submit(file);
  const [{ pid }] = await ready(second, "db");
  expect(starts(volume)).toBe("111");
  expect(await cluster.json(["volume", "list"])).toMatchObject([
    { name: "my-data", job: second, folders: [{ index: 0, agent }] },
  ]);

  rmSync(volume, { recursive: true });
  process.kill(pid, "SIGKILL");
  await until(async () => (await tasksOf(second, "db"))[0].reason === "no-volume", "the refusal");
  expect(existsSync(volume)).toBe(false);
  await cluster.ok(["cancel", second]);
  await cluster.run(["wait", second]);
  await cluster.ok(["volume", "remove", "my-data"]);

  const third = await submit(file);
  const [fresh] = await ready(third, "db");
  expect(starts(fresh.volume)).toBe("1");
  await cluster.ok(["cancel", third]);
  await cluster.run(["wait", third]);
  await cluster.ok(["volume", "remove", "my-data"]);
  expect([existsSync(fresh.volume), await cluster.json(["volume", "list"])]).toEqual([false, []]);
});
