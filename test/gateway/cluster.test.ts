/** The API of a real cluster over NATS, with two masters, as docs/api.md describes it. */
import { execFile } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Api } from "../../src/client/api.ts";
import { locate } from "../../src/client/locate.ts";
import { ROUTES } from "../../src/gateway/routes/table.ts";
import { RESULTS } from "../../src/gateway/schemas/results.ts";
import { connect, type JobHandle } from "../../src/index.ts";
import { ROOT, startTestCluster, type TestCluster } from "../support/cluster.ts";
import { describeWith, until } from "../support/wait.ts";
import { collect } from "./stage.ts";

const run = promisify(execFile);
const manual = readFileSync(join(ROOT, "docs/api.md"), "utf8");
const example = (language) => new RegExp(`\`\`\`${language}\n([^]*?)\`\`\``).exec(manual)[1];

let cluster: TestCluster;
let api: Api;
beforeAll(async () => {
  cluster = await startTestCluster({ masters: 2 });
  api = new Api(await locate({ env: cluster.env }));
});
afterAll(() => cluster?.close());

test("the manual lists every route, and who may call it", () => {
  const listed = [...manual.matchAll(/^\| `([A-Z]+ \/\S*)` +\| (\w+) +\|/gm)];
  expect(listed.map(([, route, who]) => `${route} ${who}`).sort()).toEqual(
    ROUTES.map(({ method, path, access }) => `${method} ${path} ${access}`).sort(),
  );
});

describeWith("with curl", ["curl"], () => {
  test("the manual's example works", async () => {
    const env = { ...cluster.env, ALLOT_URL: cluster.url, ALLOT_TOKEN: cluster.token };
    const { stdout } = await run("sh", ["-ec", example("sh")], { env });
    const [submitted, shown, output] = stdout.split("\n");
    expect(JSON.parse(shown)).toMatchObject({ ...JSON.parse(submitted), state: "succeeded" });
    expect(output).toBe("hello");
  });
});

test("a job that is to be stored only if possible is stored once, or not at all", async () => {
  const huge = { command: ["true"], name: "huge", cpus: 100_000 };
  expect(await api.submitIfPossible(huge, "key-of-huge")).toBeUndefined();
  // The refusal leaves no trace, so its key is free for the same job without the condition.
  const { id } = await api.submit(huge, "key-of-huge");
  await api.cancelJob(id);
  const small = { command: ["true"], name: "small" };
  // A master that is slow to answer also gives a refusal.
  const first = await until(() => api.submitIfPossible(small, "key-of-small"), "a stored job");
  expect(Number(first.id)).toBe(Number(id) + 1);
  const again = await until(() => api.submitIfPossible(small, "key-of-small"), "the same job");
  expect(again.id).toBe(first.id);
});

test("answers have the shapes that openapi.json gives them", async () => {
  const { id } = await api.submit({ command: ["true"], role: "shapes", timeLimit: "1m" });
  const answers = [
    ["Job", await api.waitJob(id)],
    ["Task", (await collect(api.listTasks(id)))[0]],
    ["Why", await api.why(id)],
    ["Plan", await api.plan({ command: ["true"] })],
    ["RoleChange", await api.setRole("shapes", { weight: 2, limit: { mem: "1G" } })],
    ["Roles", await api.listRoles()],
    ["Frameworks", await api.listFrameworks()],
    ["Agent", await api.drainAgent("agent-1", "1h")],
    ["Agent", await api.resumeAgent("agent-1")],
    ["Agent", (await collect(api.listAgents()))[0]],
    ["Status", await api.status()],
  ];
  // Parsing drops what a schema lacks, so this also finds fields that are not described.
  for (const [name, answer] of answers) expect(RESULTS[name].parse(answer), name).toEqual(answer);
});

test("a job's end is an event, and then a row of the trace", async () => {
  const headers = { authorization: `Bearer ${cluster.token}` };
  const events = await fetch(`${cluster.url}/v1/events`, { headers });
  const { id } = await api.submit({ command: ["true"], cpus: 2, timeLimit: "77s" });
  const ended = new RegExp(`^data: {"id":"${id}".*"state":"succeeded"`, "m");
  let text = "";
  for await (const chunk of events.body) {
    text += Buffer.from(chunk);
    if (ended.test(text)) break;
  }
  const trace = Buffer.concat(await collect(api.exportJobs())).toString();
  expect(trace).toMatch(/^(\d+ ){4}2 \S+ \S+ 2 77 -1 1 .*\n$/m);
});

test("a log, a wait and a submission go on when the leader and its gateway are killed", async () => {
  const { leader, processes } = await cluster.json(["status"]);
  const { urls, token } = await locate({ env: cluster.env });
  const first = urls[Number(leader.at(-1)) - 1];
  const library = await connect({ url: [first, ...urls].join(), token });
  const data = randomBytes(24 << 20);
  writeFileSync(join(cluster.cwd, "data"), data);
  const command = "cat data; until [ -e go ]; do sleep 0.05; done; cat data";
  const job = await library.submit({ command, cwd: cluster.cwd });
  const waiting = job.wait();
  const read = createHash("sha256");
  let second: JobHandle | undefined;
  for await (const { bytes } of job.logs({ follow: true })) {
    read.update(bytes);
    if (second) continue;
    process.kill(processes.find(({ name }) => name === leader).pid, "SIGKILL");
    second = await library.submit({ name: "second", command: ["touch", "go"], cwd: cluster.cwd });
  }
  expect(read.digest("hex")).toBe(createHash("sha256").update(data).update(data).digest("hex"));
  expect((await waiting).state).toBe("succeeded");
  await until(async () => (await library.status()).leader !== leader, "a new leader");
  expect((await library.status()).url).not.toBe(first);
  const jobs = await collect(api.listJobs());
  expect(jobs.filter(({ name }) => name === "second")).toMatchObject([{ id: second.id }]);
  await library.close();
});
