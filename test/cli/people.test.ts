/** People come and go: defaults, removals, and the records of a period. */
import { userInfo } from "node:os";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { Api } from "../../src/client/api.ts";
import { Scheduler } from "../mesos/client.ts";
import { startTestCluster, type TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";

let cluster: TestCluster;
beforeAll(async () => {
  const flags = ["--mesos-port", "0"];
  cluster = await startTestCluster({ bus: "embedded", flags });
});
afterAll(() => cluster?.close());

const dayIn = (days: number) => new Date(Date.now() + days * 86_400_000).toISOString().slice(0, 10);
const refusal = async (...args: string[]) => {
  const { code, stderr } = await cluster.run(args);
  expect(code).not.toBe(0);
  return stderr.replaceAll("\n", " ");
};

test("defaults are set, shown and removed, and * points to them", async () => {
  const { stderr } = await cluster.run(["role", "set", "*", "--limit", "cpus=1"]);
  expect(stderr).toContain("--default");
  expect(await refusal("role", "set", "lab", "--default", "--weight", "2")).toContain("one role");
  await cluster.ok(["role", "set", "--default", "--limit", "cpus=1", "--weight", "2"]);
  const set = (weight) => cluster.json(["role", "set", "lab", "--weight", weight]);
  expect(await set("1")).toMatchObject({ weight: 1, limit: { cpus: 1 } });
  expect(await set("none")).toMatchObject({ weight: 2 });
  await cluster.ok(["role", "set", "--default", "--limit", "none"]);
  const defaults = await cluster.json(["role", "list", "--default"]);
  expect(defaults).toMatchObject({ weight: 2, limit: null });
});

test("a role is removed only once nothing waits in it", async () => {
  const job = await cluster.ok(["submit", "--role", "gone", "--hold", "--", "true"]);
  await cluster.ok(["role", "set", "gone", "--weight", "3"]);
  const { id } = await cluster.json(["token", "create", "--user", "bob", "--role", "gone"]);
  expect(await refusal("role", "remove", "gone")).toContain("unended jobs (1)");
  await cluster.ok(["cancel", job]);
  const removed = await cluster.run(["role", "remove", "gone"]);
  expect(removed).toMatchObject({ code: 0, stderr: expect.stringContaining(id) });
  expect((await cluster.json(["role", "list"])).map(({ name }) => name)).not.toContain("gone");
});

test("someone is put out with all their work, and their data goes only when asked", async () => {
  // Tasks must run for a volume to be made, and an agent that is not root runs only its own user's.
  const user = userInfo().uid === 0 ? "daemon" : `not-${userInfo().username}`;
  const canRun = user === "daemon";
  const create = () => cluster.ok(["token", "create", "--user", user, "--role", "lab"]);
  const [token] = [await create(), await create()];
  const api = new Api({ urls: cluster.urls, token });
  onTestFinished(() => api.close());
  await api.secrets.set("own", "value", {});
  await api.secrets.set("team", "value", { role: "lab" });
  await api.addSchedule("nightly", { cron: "0 3 * * *" }, { command: "true" });
  const service = { service: true, cwd: "sandbox", volumes: ["db"], secrets: { A: "own" } };
  await api.submit({ type: "transactional", command: "sleep 600", ...service, hold: !canRun });
  await Promise.all(Array.from({ length: 120 }, () => api.submit({ command: "true", hold: true })));
  const others = await cluster.ok(["submit", "--hold", "--", "true"]);
  const scheduler = new Scheduler((await cluster.json(["status"])).mesosUrl, token);
  await scheduler.subscribe({ user, failover_timeout: 86_400 });
  if (canRun)
    await until(async () => (await api.services.listVolumes())[0]?.folders[0], "its volume");

  const volumes = canRun ? ["db"] : [];
  expect(await cluster.json(["user", "remove", user])).toMatchObject({
    tokens: { length: 2 },
    schedules: ["nightly"],
    cancelled: 121,
    frameworks: { length: 1 },
    kept: { secrets: ["own"], volumes },
    warnings: [expect.stringContaining("team of lab")],
  });
  await expect(api.listRoles()).rejects.toMatchObject({ code: "unauthorized" });

  expect(await cluster.ok(["user", "remove", user, "--purge"])).toContain("deleted their secrets");
  for (const noun of ["secret", "volume", "schedule"])
    expect(await cluster.json([noun, "list", "--user", user])).toEqual([]);
  const unended = (await cluster.json(["job", "list", "--all"])).filter(({ endedAt }) => !endedAt);
  expect(unended.map(({ id }) => id)).toEqual([others]);
  expect(await refusal("user", "remove", userInfo().username)).toContain("yourself");
});

test("usage and the audit log take a period", async () => {
  const [first, next] = [dayIn(-1), dayIn(2)];
  await cluster.ok(["run", "--role", "billed", "--", "true"]);
  await cluster.ok(["role", "set", "billed", "--weight", "2"]);
  const roles = async (...period) =>
    (await cluster.json(["usage", "--by", "role", ...period])).rows.map(({ name }) => name);
  expect(await roles("--since", first, "--until", next)).toContain("billed");
  expect(await roles("--until", first)).toEqual([]);
  expect(await refusal("usage", "--since", first, "--until", first)).toContain("left out");
  expect((await cluster.json(["audit", "--since", first]))[0]).toMatchObject({ target: "billed" });
  expect(await cluster.json(["audit", "--since", next])).toEqual([]);
  expect(await refusal("audit", "--since", "today")).toContain("--since: must be a date");
});
