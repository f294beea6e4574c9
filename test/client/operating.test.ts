/** What the library does of the command line's work, beyond submitting, on a real cluster. */
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Cluster, connect } from "../../src/index.ts";
import { appears, save, untilSaved } from "../cli/support.ts";
import { collect } from "../gateway/stage.ts";
import { startTestCluster, type TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";

let local: TestCluster;
let cluster: Cluster;
beforeAll(async () => {
  local = await startTestCluster({ agents: 2, cpus: 2 });
  cluster = await connect({ url: local.url, token: local.token });
});
afterAll(async () => {
  await cluster?.close();
  await local?.close();
});

const textOf = async (pieces: AsyncIterable<Uint8Array>) =>
  Buffer.concat(await collect(pieces)).toString();

test("a job is changed, signalled, requeued, and cancelled in part and by name", async () => {
  const command = `trap 'touch got-$ALLOT_TASK_INDEX' USR1
    touch up-$ALLOT_TASK_INDEX-$ALLOT_ATTEMPT; while :; do sleep 0.05; done`;
  const job = await cluster.submit({ command, cwd: local.cwd, count: 2, cpus: 64, begin: "1h" });
  await job.update({ name: "renamed", cpus: 0.1, begin: "now" });
  for (const name of ["up-0-1", "up-1-1"]) await appears(local, name);
  await job.signal("USR1", { tasks: [1] });
  await appears(local, "got-1");
  await job.cancel({ tasks: [1] });
  await job.requeue({ tasks: [0] });
  await appears(local, "up-0-2");
  expect(await collect(cluster.jobs.list({ state: "running" }))).toMatchObject([{ id: job.id }]);
  expect(await cluster.jobs.cancel({ name: "renamed" })).toBe(1);
  expect((await (await cluster.job("renamed")).wait()).state).toBe("cancelled");
  expect(await textOf(cluster.jobs.export())).toMatch(/^\d+ /m);
  expect(await cluster.jobs.release()).toBe(0);
  expect(await cluster.jobs.usage({ by: "user" })).toMatchObject({ by: "user" });
});

test("an admin runs agents, roles and tokens, and a user may not", async () => {
  const made = await cluster.tokens.create({ user: "nobody" });
  const user = await connect({ url: local.url, token: made.token });
  await expect(user.agents.drain("agent-2")).rejects.toMatchObject({ code: "unauthorized" });
  await user.close();
  await cluster.tokens.revoke(made.id);
  expect((await cluster.tokens.list()).map(({ id }) => id)).not.toContain(made.id);
  expect(await collect(cluster.tokens.audit({ limit: 1 }))).toHaveLength(1);

  expect((await cluster.agents.drain("agent-2", { deadline: "1h" })).state).toMatch(/^drain/);
  const { state } = await cluster.agents.resume("agent-2");
  expect(await collect(cluster.agents.list())).toMatchObject([{ state }, { state }]);

  await cluster.roles.set("lab", { weight: 3 });
  expect(await cluster.roles.list()).toContainEqual(
    expect.objectContaining({ name: "lab", weight: 3 }),
  );
  expect(await cluster.images.list()).toEqual([]);
  await expect(cluster.images.add("x", "no-such-file")).rejects.toMatchObject({ code: "invalid" });
});

describe("a framework's task", () => {
  const options = { name: "porter", id: "porter" };
  const resources = { cpus: 0.5 };
  let place: object;

  test("is given to a successor with its agent, host and ports", async () => {
    const command = `echo one; echo two; echo oops >&2; ${untilSaved("enough")}; echo three`;
    let isRunning = false;
    const first = await cluster.framework(options, {
      offers([{ id, agent, host, ports }], driver) {
        place = { agent, host, ports };
        driver.accept(id, [{ id: "web/1", resources, command, ports, cwd: local.cwd }]);
      },
      taskUpdate: ({ state }) => (isRunning ||= state === "running"),
    });
    first.demand({ id: "web", resources, count: 1, ports: 2 });
    await until(() => isRunning, "the task");
    await first.stop({ keepTasks: true });

    let found: unknown;
    await cluster.framework(options, { registered: ({ tasks }) => (found = tasks) });
    await until(() => found !== undefined, "its successor");
    expect(place).toMatchObject({ ports: [expect.any(Number), expect.any(Number)] });
    expect(found).toMatchObject([{ taskId: "web/1", state: "running", ...place }]);
  });

  test("is listed, and its output is read, while it runs and after", async () => {
    const listed = () => collect(cluster.frameworks.tasks("porter"));
    expect(await listed()).toMatchObject([{ id: "web/1", state: "running", ...place }]);
    expect(await local.ok(["framework", "tasks", "porter"])).toMatch(/^web\/1 +running .* agent-/m);
    const followed = textOf(cluster.frameworks.logs("porter", "web/1", { follow: true }));
    save(local, "enough");
    expect(await followed).toBe("one\ntwo\nthree\n");
    expect(await listed()).toMatchObject([{ id: "web/1", state: "succeeded", exitCode: 0 }]);
    expect(await local.run(["framework", "logs", "porter", "web/1", "--tail", "1"])).toMatchObject({
      code: 0,
      stdout: "three\n",
      stderr: "oops\n",
    });
  });

  test("is not shown to another user, and a wrong name is an error", async () => {
    const { id } = (await cluster.frameworks.list()).find(({ name }) => name === "porter");
    const { token } = await cluster.tokens.create({ user: "nobody" });
    const env = { ALLOT_URL: local.url, ALLOT_TOKEN: token };
    for (const name of ["porter", id]) {
      const refused = await local.run(["framework", "logs", name, "web/1"], { env });
      expect([refused.code === 0, refused.stdout]).toEqual([false, ""]);
    }
    for (const wrong of [cluster.frameworks.tasks("x"), cluster.frameworks.logs("porter", "x")])
      await expect(collect<unknown>(wrong)).rejects.toMatchObject({ code: "not-found" });
  });
});

test("the bus's secret is replaced under a running job, where there is no authority", async () => {
  const job = await cluster.submit({
    command: "echo >> once; until [ -e rotated ]; do sleep 0.1; done",
    cwd: local.cwd,
  });
  await appears(local, "once");
  const done = { key: "bus", generation: 1, state: "steady", behind: [], behindCount: 0 };
  expect([await cluster.keys.rotate("bus"), await cluster.keys.show("bus")]).toEqual([done, done]);
  await expect(cluster.keys.rotate("ca")).rejects.toMatchObject({ code: "conflict" });
  await (await cluster.submit({ command: "touch rotated", cwd: local.cwd })).wait();
  expect((await job.wait()).state).toBe("succeeded");
});
