/** What a running task can ask of its cluster, and what others can see of it. */
import { once } from "node:events";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { ROUTES } from "../../src/gateway/routes/table.ts";
import { onTerminal, save, sh } from "../cli/support.ts";
import { allotBin, startTestCluster, type TestCluster } from "../support/cluster.ts";
import { describeAsRoot, describeWith, until } from "../support/wait.ts";

const WAITS = { command: ["echo", "hush"], cpus: 999 };
const TELLS = { command: ["sh", "-c", "echo $ALLOT_JOB_TOKEN; exec sleep 600"], cpus: 0.1 };

let cluster: TestCluster;
beforeAll(async () => {
  cluster = await startTestCluster({ cpus: 8, flags: ["--mesos-port", "0"] });
});
afterAll(() => cluster?.close());

function send(token, method, path, body = undefined, headers = {}) {
  return fetch(`${cluster.url}/v1${path}`, {
    method,
    headers: { authorization: `Bearer ${token}`, ...headers },
    body: body && JSON.stringify(body),
  });
}

async function ok(...request) {
  const response = await send(...request);
  const text = await response.text();
  expect(response.status, text).toBe(200);
  return response.headers.get("content-type").includes("json") ? JSON.parse(text) : text;
}

async function statusOf(...request) {
  const { status, body } = await send(...request);
  await body?.cancel();
  return status;
}

/** Starts a job that lasts for the test, and gives the first line of its output as `token`. */
async function start(by, file = TELLS) {
  const { id } = await ok(by, "POST", "/jobs", file);
  onTestFinished(async () => void (await ok(cluster.token, "POST", `/jobs/${id}/cancel`)));
  const line = await until(() => ok(cluster.token, "GET", `/jobs/${id}/logs`), "its output");
  return { id, token: line.trim() };
}

describe("a task", () => {
  test("finds allot and the cluster with no setting, as does the library", async () => {
    const library = JSON.stringify(join(dirname(allotBin()), "index.mjs"));
    const program = `import { connect } from ${library};
      const cluster = await connect();
      const { role, ancestors } = await (await cluster.submit({ command: ["true"] })).wait();
      console.log(role, ancestors.length);
      await cluster.close();`;
    const line = `allot run -- '${process.execPath}' ${save(cluster, "flow.mjs", program)}`;
    const args = ["run", "--role", "lab", "--env", "PATH=/usr/bin:/bin", ...sh(line)];
    expect(await cluster.ok(args)).toBe("lab 2");
  });

  test("may act on its own job and its descendants, and only read the rest", async () => {
    const own = await start(cluster.token, { ...TELLS, role: "lab" });
    const child = await start(own.token);
    const grandchild = await ok(child.token, "POST", "/jobs", WAITS);
    const other = await ok(cluster.token, "POST", "/jobs", WAITS);
    const shown = (id) => ok(own.token, "GET", `/jobs/${id}`);
    expect(await shown(grandchild.id)).toMatchObject({
      role: "lab",
      ancestors: [child.id, own.id],
      components: [{ command: WAITS.command }],
    });
    expect((await shown(other.id)).components[0].command).toEqual([]);
    for (const [token, id, status] of [
      [own.token, own.id, 200],
      [own.token, grandchild.id, 200],
      [own.token, other.id, 403],
      [child.token, own.id, 403],
    ]) {
      expect(await statusOf(token, "GET", `/jobs/${id}/logs`), id).toBe(status);
      expect(await statusOf(token, "POST", `/jobs/${id}/hold`), id).toBe(status);
    }
    const { user } = await shown(own.id);
    expect(await statusOf(own.token, "POST", "/jobs", { ...WAITS, role: user })).toBe(403);
    const [refusal] = (await ok(cluster.token, "GET", "/audit")).entries;
    expect(refusal).toMatchObject({ user, token: `job ${own.id}`, outcome: "refused" });
  });

  test("is no admin, though its user is, and has no route that changes anything else", async () => {
    const { token } = await start(cluster.token);
    const other = await ok(cluster.token, "POST", "/jobs", WAITS);
    const open = [];
    for (const { id, method, path, access } of ROUTES) {
      if (access === "public" || (access === "user" && method === "GET")) continue;
      const status = await statusOf(token, method, path.slice(3).replace(/\{\w+\}/, other.id));
      if (status !== 403) open.push(id);
    }
    expect(open).toEqual(["submitJob", "runJob", "planJob", "sendFiles"]);
    expect(await statusOf(token, "GET", "/schedules")).toBe(403);
    const headers = { authorization: `Bearer ${token}` };
    const attach = `${cluster.url}/v1/attach?version=1&framework=mine&instance=i`;
    const [error] = await once(new WebSocket(attach, { headers }), "error");
    expect(error.message).toMatch(/403/);
    const { mesosUrl } = await ok(token, "GET", "/status");
    expect((await fetch(`${mesosUrl}/state`, { headers })).status).toBe(401);
  });

  test("loses its token with its attempt, and nobody can make one up", async () => {
    const { id, token } = await start(cluster.token);
    const flipped = token.replace(/.$/, (last) => (last === "0" ? "1" : "0"));
    for (const wrong of [flipped, token.replace(".1.", ".2."), "allot_job_", "allot_job_x.y_"])
      expect(await statusOf(wrong, "GET", "/status"), wrong).toBe(401);
    await ok(token, "POST", `/jobs/${id}/cancel`);
    await ok(cluster.token, "GET", `/jobs/${id}?wait=60s`);
    expect(await statusOf(token, "GET", "/status")).toBe(401);
  });

  test("of a service has no token", async () => {
    const components = { main: { ...TELLS, service: true } };
    expect((await start(cluster.token, { type: "big-data", components })).token).toBe("");
  });
});

describeAsRoot("another user's task", "it runs as nobody", () => {
  test("loses its token with its user's last token, and its streams end", async () => {
    const user = await ok(cluster.token, "POST", "/tokens", { user: "nobody" });
    const { token } = await start(user.token);
    const events = await send(token, "GET", "/events");
    await ok(cluster.token, "DELETE", `/tokens/${user.id}`);
    expect(await statusOf(token, "POST", "/jobs", WAITS)).toBe(401);
    await events.text().catch(() => {});
  });
});

test("an idempotency key gives its job again, and is refused for another", async () => {
  const submit = (file) => send(cluster.token, "POST", "/jobs", file, { "idempotency-key": "k" });
  const file = { command: ["true"], env: { A: "1", PATH: "/bin" } };
  const { id } = await (await submit(file)).json();
  await ok(cluster.token, "GET", `/jobs/${id}?wait=60s`);
  const again = await submit({ env: { PATH: "/usr/bin", A: "1" }, command: ["true"] });
  expect(await again.json()).toEqual({ id });
  const other = await submit({ ...file, env: { A: "2" } });
  expect([other.status, (await other.json()).error.message]).toEqual([
    409,
    expect.stringContaining(`used for job ${id}`),
  ]);
});

describeWith("on a terminal", ["script"], () => {
  test("run shows that a silent task is running", () => {
    expect(onTerminal(cluster, 80, "allot run -- sleep 1.5")).toMatch(/job \d+ .* running/);
  });

  test("top draws again and again, until its job has ended", () => {
    const line = "NO_COLOR=1 allot top $(allot submit -- sleep 3)";
    expect(onTerminal(cluster, 100, line)).toMatch(
      /1 task: .*\n\nJOB .*no task is running\n.* has ended/s,
    );
  });
});

test("top and task list show what a task uses now, and job show what it used", async () => {
  const hog = "held=$(head -c 40000000 /dev/zero | tr '\\0' x); echo up; while :; do :; done";
  const busy = await start(cluster.token, { command: ["sh", "-c", hog], cpus: 2, mem: "1G" });
  const idle = await start(cluster.token);
  const [first, second] = await cluster.json(["top"]);
  expect([first.job, second.job, second.cpus]).toEqual([busy.id, idle.id, 0]);
  expect(first.cpus).toBeGreaterThan(0);
  expect(first.cpus).toBeLessThan(1.2);
  const [task] = await cluster.json(["task", "list", busy.id]);
  expect(task.cpuSeconds).toBeGreaterThanOrEqual(first.cpuSeconds);
  expect(task.mem).toBeGreaterThan(38);
  expect(task.peakMem).toBeGreaterThanOrEqual(task.mem);
  expect(task.peakMem).toBeLessThan(400);
  expect(await cluster.ok(["top", busy.id])).toMatch(
    /^JOB .*\n\d+ +sh .* [\d.]+\/2 +[\d.]+M\/1G .*$/,
  );
  const [plain] = (await ok(cluster.token, "GET", `/jobs/${busy.id}/tasks?measure=false`)).tasks;
  expect(plain).toMatchObject({ state: "running", cpuSeconds: null });

  await ok(cluster.token, "PATCH", `/jobs/${busy.id}`, { timeLimit: "1s" });
  await ok(cluster.token, "GET", `/jobs/${busy.id}?wait=60s`);
  expect(await cluster.ok(["job", "show", busy.id])).toMatch(
    /^Used .*s of 1s\nSuggested +--time-limit 1m$/m,
  );
});
