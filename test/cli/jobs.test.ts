import { userInfo } from "node:os";
import stringWidth from "string-width";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startTestCluster, type TestCluster } from "../support/cluster.ts";
import { describeWith, until } from "../support/wait.ts";
import {
  appears,
  lastJobId,
  onTerminal,
  read,
  save,
  sh,
  shell,
  sortedLines,
  untilSaved,
} from "./support.ts";

let cluster: TestCluster;
beforeAll(async () => {
  cluster = await startTestCluster({ bus: "embedded", cpus: 2 });
});
afterAll(() => cluster?.close());

const submit = (...args: string[]) => cluster.ok(["submit", ...args]);
const codeOf = async (...args: string[]) => (await cluster.run(args)).code;
const show = (id: string) => cluster.json(["job", "show", id]);
const tasksOf = (id: string, ...flags: string[]) => cluster.json(["task", "list", id, ...flags]);

test("a job is submitted, waited for and shown", async () => {
  const flags = ["--name", "first", "--role", "team", "--priority", "-3", "--mem", "64M"];
  const { stdout, stderr } = await cluster.run(["submit", ...flags, "--", "true"]);
  expect({ stdout, stderr }).toEqual({ stdout: expect.stringMatching(/^\d+\n$/), stderr: "" });
  expect(await cluster.run(["wait", "last"])).toMatchObject({ code: 0, stdout: "", stderr: "" });
  const id = stdout.trim();
  const job = await show(id);
  expect(job).toMatchObject({
    id,
    name: "first",
    user: userInfo().username,
    role: "team",
    state: "succeeded",
    priority: -3,
    submittedAt: expect.stringMatching(/^\d{4}-.*\.\d{3}Z$/),
    counts: { succeeded: 1 },
    components: [{ resources: { cpus: 1, mem: 64 } }],
  });
  expect(await cluster.json(["job", "list", "--state", "succeeded", "--all"])).toContainEqual(job);
  expect(await cluster.json(["job", "list", "--user", "nobody"])).toEqual([]);
  expect(await cluster.ok(["job", "show", id])).toMatch(/^State +succeeded$/m);
  expect(await cluster.ok(["task", "list", id])).toMatch(/^main +0 +succeeded +0 /m);
});

test("a script is stored as it was when submitted, and waits for the job before it", async () => {
  const first = await submit(...sh(untilSaved("go")));
  const second = await submit("--after", first, save(cluster, "s.sh", "#!/bin/sh\necho old\n"));
  save(cluster, "s.sh", "#!/bin/sh\necho new\n");
  expect(await cluster.ok(["why", second])).toContain(`job ${first}`);
  expect(await codeOf("wait", second, "--timeout", "50ms")).toBe(124);
  save(cluster, "go");
  expect(await cluster.ok(["logs", "-f", second])).toBe("old");
  expect(await cluster.json(["wait", first, second])).toMatchObject([
    { id: first },
    { name: "s.sh" },
  ]);
});

test("retry runs what failed, and then what was cancelled for its sake", async () => {
  const task = "echo $ALLOT_TASK_INDEX >> ran; [ $ALLOT_TASK_INDEX = 1 -o -e mended ]";
  const id = await submit("--array", "1-3", ...sh(task));
  const strict = await submit("--after", id, "--", "true");
  const lenient = await submit("--after-any", id, "--", "true");
  expect(await codeOf("wait", lenient)).toBe(0);
  expect(await codeOf("wait", lenient, strict)).toBe(1);
  expect(await tasksOf(strict)).toMatchObject([
    { state: "cancelled", reason: "dependency-failed" },
  ]);
  const late = await cluster.run(["submit", "--after", id, "--", "true"]);
  expect(late).toMatchObject({ code: 0, stderr: expect.stringMatching(/was cancelled .*follow/) });
  expect(await tasksOf(id, "--state", "failed")).toMatchObject([{ index: 2 }, { index: 3 }]);

  save(cluster, "mended");
  await cluster.ok(["job", "retry", id, "--task", "3"]);
  expect(await codeOf("wait", id)).toBe(1);
  await cluster.ok(["job", "retry", id]);
  expect(await codeOf("wait", id, strict)).toBe(0);
  expect(sortedLines(read(cluster, "ran"))).toEqual(["1", "2", "2", "3", "3"]);
  expect(await codeOf("job", "retry", id)).toBe(1);
});

test("cancel stops every job that it can", async () => {
  const id = await submit("--array", "1-5", ...sh("touch began; exec sleep 99"));
  await appears(cluster, "began");
  const { code, stderr } = await cluster.run(["cancel", "99999", id]);
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining("99999") });
  expect(await codeOf("wait", id)).toBe(1);
  expect(await show(id)).toMatchObject({ state: "cancelled", counts: { cancelled: 5 } });
});

test("update changes the order of waiting jobs, and a running task's time limit", async () => {
  const blocker = await submit("--cpus", "2", ...sh("touch blocking; exec sleep 999"));
  await appears(cluster, "blocking");
  const early = await submit("--cpus", "2", ...sh("echo early >> order"));
  const late = await submit("--cpus", "2", ...sh("echo late >> order"));
  await cluster.ok(["job", "update", late, "--priority", "1"]);
  await cluster.ok(["job", "update", blocker, "--time-limit", "100ms"]);
  await cluster.ok(["wait", early, late]);
  expect(read(cluster, "order")).toBe("late\nearly\n");
  expect(await tasksOf(blocker)).toMatchObject([{ state: "failed", reason: "time-limit" }]);
});

test("an interactive job preempts batch work, in the way that that asked for", async () => {
  const task = sh(`touch attempt$ALLOT_ATTEMPT; ${untilSaved("enough")}`);
  const id = await submit("--cpus", "2", "--on-preempt", "requeue", ...task);
  await appears(cluster, "attempt1");
  expect(await cluster.ok(["run", "--interactive", "--", "echo", "first"])).toBe("first");
  save(cluster, "enough");
  await cluster.ok(["wait", id]);
  expect(await tasksOf(id)).toMatchObject([{ attempts: 2, preemptions: 1 }]);
});

test("task list shows a task's address", async () => {
  const id = await submit(
    "--port",
    "http",
    ...sh("echo $ALLOT_PORT_HTTP > p; mv p port; sleep 99"),
  );
  await appears(cluster, "port");
  const address = new RegExp(` http=\\S+:${read(cluster, "port").trim()}\\b`);
  expect(await cluster.ok(["task", "list", id])).toMatch(address);
  await cluster.ok(["cancel", id]);
});

test("an application is planned, shown, scaled and rolled, and has logs", async () => {
  const service = "cpus: 0.25, service: true, ports: [p]";
  const shop = (version: number, count = 1) =>
    save(
      cluster,
      "shop.yaml",
      `type: auto
components:
  db: { command: [sleep, 999], ${service} }
  web: { command: "echo v${version} $ALLOT_ADDR_DB_P; exec sleep 999", calls: db, count: ${count}, ${service} }`,
    );
  expect(await cluster.ok(["plan", shop(1)])).toMatch(/^ {2}1 db, 1 web on agent-1$/m);
  const id = await submit("shop.yaml");
  const logs = () => cluster.ok(["logs", id, "--component", "web"]);
  await cluster.ok(["job", "scale", id, "web", "2"]);
  await until(async () => sortedLines(await logs()).length === 2, "a second instance");
  await cluster.ok(["job", "update", id, shop(2, 2)]);
  await until(async () => sortedLines(await logs()).length === 4, "both to roll");
  const [db] = await tasksOf(id);
  expect(sortedLines(await logs())).toEqual([1, 1, 2, 2].map((n) => `v${n} ${db.addresses.p}`));
  expect(await cluster.ok(["job", "show", id])).toMatch(/^Type +auto, placed as big-data/m);
  await cluster.ok(["cancel", id]);
});

test("logs and job show say where output went, if to a file", async () => {
  await cluster.ok(["run", "--stdout", "kept.txt", ...sh("echo out; echo err >&2")]);
  expect(await cluster.run(["logs", "last"])).toMatchObject({ stdout: "", stderr: "err\n" });
  await cluster.ok(["run", "--stdout", "kept.txt", "--stderr", "kept.txt", "--", "true"]);
  const { stderr } = await cluster.run(["logs", "last"]);
  expect(stderr).toMatch(/^allot: job \d+ writes its output to kept.txt\n$/);
  expect(await cluster.ok(["job", "show", "last"])).toMatch(/true > kept.txt 2>&1$/m);
});

test("logs picks tasks, components and last lines", async () => {
  const file = `components:
    a: { command: "seq 3 | sed s/^/a$ALLOT_TASK_INDEX-/", count: 2 }
    b: { command: echo b >&2 }`;
  await cluster.ok(["wait", await submit(save(cluster, "logs.yaml", file))]);
  const logs = (...flags) => cluster.run(["logs", "last", ...flags]);
  expect(await logs("--component", "b")).toMatchObject({ stdout: "", stderr: "b\n" });
  expect((await logs("--task", "1", "--tail", "2")).stdout).toBe("a1-2\na1-3\n");
});

test("a job that fits no agent waits, says what is short, and blocks no other", async () => {
  const { code, stdout, stderr } = await cluster.run(["submit", "--mem", "1T", "--", "true"]);
  expect({ code, stderr }).toEqual({ code: 0, stderr: expect.stringMatching(/1024 GiB.*4 GiB/) });
  const id = stdout.trim();
  expect(await cluster.json(["why", id])).toMatchObject({
    reasons: [{ code: expect.any(String), message: expect.stringContaining("4 GiB") }],
    expectedStartAt: null,
  });
  await cluster.ok(["run", "--", "true"]);
  await cluster.ok(["cancel", id]);
});

test("plan says where a job would run, and submits nothing", async () => {
  const before = await lastJobId(cluster);
  expect(await cluster.json(["plan", "--array", "7-9", "--", "true"])).toMatchObject({
    startsNow: true,
    placements: [7, 8].map((index) => ({ component: "main", index, agent: "agent-1" })),
    preempts: [],
  });
  expect(await cluster.ok(["plan", "--gpus", "99", "--", "true"])).toMatch(
    /could not run.*\n.*GPU/,
  );
  expect(await lastJobId(cluster)).toBe(before);
});

test("export gives a row of 18 fields for a job that ran", async () => {
  await cluster.ok(["run", "--", "true"]);
  const rows = (await cluster.ok(["job", "export"])).split("\n").filter((row) => row[0] !== ";");
  expect(new Set(rows.map((row) => row.trim().split(/\s+/).length))).toEqual(new Set([18]));
});

test("a long list is whole as JSON, and stops quietly for a reader that has gone", async () => {
  const id = await submit("--array", "1-5000", "--cpus", "3", "--", "true");
  expect((await tasksOf(id)).map(({ index }) => index - 1)).toEqual([...Array(5000).keys()]);
  const { stdout, stderr } = shell(cluster, `allot task list ${id} | head -1`);
  expect({ stdout, stderr }).toEqual({ stdout: expect.stringMatching(/^COMPONENT/), stderr: "" });
  await cluster.ok(["cancel", id]);
});

test("the cluster is found by URL, and refuses a wrong token", async () => {
  const reach = (token) =>
    cluster.run(["job", "list", "--url", cluster.url], {
      env: { ALLOT_DIR: undefined, ALLOT_TOKEN: token },
    });
  expect((await reach(cluster.token)).code).toBe(0);
  expect((await reach("wrong")).code).toBe(3);
});

describeWith("on a terminal", ["script"], () => {
  test("tables fit, and a user's text cannot steer the terminal", async () => {
    await cluster.ok(["run", "--name", `\x1b[2J\n${"広い".repeat(60)}`, "--", "true"]);
    for (const columns of [100, 40]) {
      const lines = onTerminal(cluster, columns, "NO_COLOR=1 allot job list").trimEnd().split("\n");
      expect(lines[1]).toMatch(/\\u001b.*… +succeeded/);
      expect(lines.join("")).not.toMatch(/\p{Cc}/u);
      expect(Math.max(...lines.map((line) => stringWidth(line)))).toBeLessThanOrEqual(columns);
    }
    expect(onTerminal(cluster, 100, "allot job list")).toContain("\x1b[32msucceeded");
  });

  test("facts wrap under their labels, and a table tells of the columns that it drops", async () => {
    await cluster.ok(["run", "--", "echo", "\x1b[2J", ...Array(20).fill("word")]);
    const screen = onTerminal(
      cluster,
      40,
      "export NO_COLOR=1; allot job show last; allot job list",
    );
    const lines = screen.trimEnd().split("\n");
    expect(lines.join("")).not.toMatch(/\p{Cc}/u);
    expect(Math.max(...lines.map((line) => stringWidth(line)))).toBeLessThanOrEqual(40);
    expect(screen.match(/\bword\b/g)).toHaveLength(20);
    expect(screen).toMatch(/^ {11}word word/m);
    expect(screen).toMatch(/^allot: \d more columns in --json$/m);
  });

  test.each(["allot run JOB", "allot wait $(allot submit JOB)"])("`%s` shows a bar", (line) => {
    const screen = onTerminal(cluster, 80, line.replace("JOB", "--array 1-6%1 -- sleep 0.3"));
    expect(screen).toMatch(/█.*░+ +\d\/6 +[\d.]+\/(s|min) +\w+ left/);
    expect(screen.split("\r\x1b[K").at(-1)).not.toContain("█");
  });

  test("the bar never erases an unfinished line of output", () => {
    const screen = onTerminal(cluster, 80, "allot run -- sh -c 'printf a; sleep 0.8; echo b'");
    expect(screen).toContain("ab\n");
  });
});
