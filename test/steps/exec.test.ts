/** `allot exec`, on two agents and two masters over NATS. */
import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { locate } from "../../src/client/locate.ts";
import { connect } from "../../src/index.ts";
import { appears, read, save, sh, sortedLines, untilBlocked, untilSaved } from "../cli/support.ts";
import { startOnTerminal } from "../cli/terminal.ts";
import { CONTAINER_NEEDS, makeRoot } from "../host/image.ts";
import { startTestCluster, type TestCluster } from "../support/cluster.ts";
import { describeWith, until } from "../support/wait.ts";

let cluster: TestCluster;
/** A gang with one CPU on each agent. */
let gang: string;

beforeAll(async () => {
  cluster = await startTestCluster({ agents: 2, masters: 2 });
  const flags = ["--gang", "2", "--max-per-agent", "1", "--env", "OWN=the task's"];
  gang = await cluster.ok([
    "submit",
    ...flags,
    ...sh("echo $$ > task-$ALLOT_TASK_INDEX; exec sleep 999"),
  ]);
  await appears(cluster, "task-1");
});
afterAll(() => cluster?.close());

const exec = (flags: string[], line: string, options = {}) =>
  cluster.run(["exec", gang, ...flags, ...sh(line)], options);

const hasEnded = (file: string) =>
  until(() => !existsSync(`/proc/${read(cluster, file).trim()}/cwd`), `the end of ${file}`);

test("a step has its task's variables and cgroup, and its own input, streams and exit code", async () => {
  const line = `cmp /proc/self/cgroup /proc/$(cat task-1)/cgroup; echo "$OWN $ALLOT_TASK_INDEX $MORE"
    sha256sum > /dev/stderr; exit 7`;
  const input = randomBytes(1 << 20);
  expect(await exec(["--task", "1", "--env", "MORE=x"], line, { input })).toMatchObject({
    code: 7,
    stdout: "the task's 1 x\n",
    stderr: `${createHash("sha256").update(input).digest("hex")}  -\n`,
  });
});

test("ranks are numbered across a gang's agents, and each reads all of the input", async () => {
  const line =
    'printf "$ALLOT_RANK/$ALLOT_RANKS "; echo $ALLOT_TASK_INDEX $(cat); exit $((ALLOT_RANK / 3))';
  const { code, stdout, stderr } = await exec(["--all", "--ranks", "2", "--label"], line, {
    input: "in",
  });
  expect(sortedLines(stdout)).toEqual(["0: 0/4 0 in", "1: 1/4 0 in", "2: 2/4 1 in", "3: 3/4 1 in"]);
  expect(stderr).toMatch(/rank 3 \(task 1 of .*\) failed: exit code 1\n.*1 of 4 ranks failed/);
  expect(code).toBe(1);
});

test("what cannot be done is refused in plain words", async () => {
  const refusals = await Promise.all([
    cluster.run(["exec", gang, "--", "no-such-program"]),
    exec(["--cpus", "2"], "true"),
    exec(["--component", "other"], "true"),
    cluster.run(["exec", gang, "ls"]),
  ]);
  expect(refusals).toMatchObject([
    { code: 127, stderr: expect.stringContaining("command not found") },
    { code: 125, stderr: expect.stringContaining("more CPUs or GPUs than") },
    { code: 125, stderr: expect.stringContaining("has no component") },
    { code: 125, stderr: expect.stringContaining("after --") },
  ]);
});

test("only the job's owner or an admin starts a step, and only in that job", async () => {
  const { token } = await cluster.json(["token", "create", "--user", "nobody"]);
  const env = { ALLOT_URL: cluster.url, ALLOT_TOKEN: token };
  expect(await exec([], "touch intruded", { env })).toMatchObject({
    code: 125,
    stderr: expect.stringContaining("belongs to"),
  });
  const call = (secret: string, path: string, body?: object) =>
    fetch(`${cluster.url}/v1/jobs/${path}`, {
      method: body ? "POST" : "GET",
      headers: { authorization: `Bearer ${secret}` },
      body: JSON.stringify(body),
    });
  const { places } = await (await call(cluster.token, `${gang}/steps/places`)).json();
  const own = await cluster.ok(["submit", "--hold", "--", "true"], { env });
  const query = new URLSearchParams({ step: "a", place: places[0].place });
  const body = { command: ["touch", "intruded"], ranks: [{ rank: 0 }] };
  expect((await call(token, `${gang}/steps?${query}`, body)).status).toBe(403);
  expect((await call(token, `${own}/steps?${query}`, body)).status).toBe(400);
  expect(existsSync(join(cluster.cwd, "intruded"))).toBe(false);
});

test("a step that does not fit waits for its sibling, and Ctrl-C stops all of a step", async () => {
  const first = cluster.start([
    "exec",
    gang,
    "--all",
    "--cpus",
    "1",
    ...sh("sleep 99 & echo $! > child-$ALLOT_RANK; wait"),
  ]);
  await appears(cluster, "child-1");
  const second = cluster.start([
    "exec",
    gang,
    "--task",
    "1",
    "--cpus",
    "0.5",
    ...sh("echo $ALLOT_CPUS"),
  ]);
  await until(() => second.stderr().includes("waits for the job's other steps"), "a notice");
  first.child.kill("SIGINT");
  expect((await first.done).code).toBe(130);
  expect(await second.done).toMatchObject({ code: 0, stdout: "0.5\n" });
  await hasEnded("child-1");
});

test("a step ends with its job", async () => {
  const job = await cluster.ok(["submit", "--cpus", "0.1", "--", "sleep", "99"]);
  const step = cluster.start(["exec", job, ...sh("touch inside; exec sleep 99")]);
  await appears(cluster, "inside");
  await cluster.ok(["cancel", job]);
  expect(await step.done).toMatchObject({ code: 143, stderr: expect.stringContaining("SIGTERM") });
  await cluster.run(["wait", job]);
  expect((await cluster.run(["exec", job, "--", "true"])).stderr).toContain("has ended");
});

test("the library runs a step, and passes it input and signals", async () => {
  const client = await connect({ url: cluster.url, token: cluster.token });
  onTestFinished(() => client.close());
  const job = await client.job(gang);
  const line = "trap 'exit 4' USR1; cat; while :; do sleep 0.02; done";
  const step = await job.exec(["sh", "-c", line], { task: 1, stdin: "hello" });
  const pieces = [];
  for await (const { rank, stream, bytes } of step.output()) {
    if (pieces.push([rank, stream, Buffer.from(bytes).toString()]) === 1)
      await step.signal("SIGUSR1");
  }
  expect(pieces[0]).toEqual([0, "stdout", "hello"]);
  expect(await step.wait()).toMatchObject([{ rank: 0, index: 1, reason: "exit", exitCode: 4 }]);
  const unread = await job.exec(["head", "-c", "2000000", "/dev/zero"], { all: true });
  expect((await unread.wait()).map(({ exitCode }) => exitCode)).toEqual([0, 0]);
});

describeWith("in a container", [...CONTAINER_NEEDS, "script"], () => {
  test("a shell opens on a terminal on another agent, and sees the task's processes", async () => {
    mkdirSync(join(cluster.root, "rootfs"));
    execFileSync("tar", ["-cf", "box.tar", "-C", makeRoot(join(cluster.root, "rootfs")), "."], {
      cwd: cluster.cwd,
    });
    await cluster.ok(["image", "add", "box", "box.tar"]);
    const flags = ["--image", "box", "--require", "name=agent-2", "--cpus", "0.1"];
    const job = await cluster.ok(["submit", ...flags, "--", "sleep", "4321"]);
    const { type, shows, isRaw } = startOnTerminal(cluster, `exec ${job}`);
    await isRaw();
    type('ps; cat /srv/greeting; echo "$ALLOT_AGENT $TERM $(stty size)"\r');
    await shows("sleep 4321");
    await shows("hello from the image");
    await shows("agent-2 vt220 30 100");
    type("sh -c 'echo sleep\"\"ing; exec sleep 99'\r");
    await shows("sleeping");
    type("\x03");
    type("exit $?\r");
    await shows("code 130 restored.");

    const plain = await cluster.run(["exec", job, ...sh("cat; exit 3")], { input: "in" });
    expect(plain).toMatchObject({ code: 3, stdout: "in" });
    const stopped = cluster.start(["exec", job, ...sh("echo up; exec sleep 98")]);
    await until(stopped.stdout, "its start");
    stopped.child.kill("SIGTERM");
    await stopped.done;
    expect(await cluster.ok(["exec", job, "--", "ps"])).not.toContain("sleep 98");
    await cluster.ok(["cancel", job]);
  });
});

test("output waits for its reader, and arrives whole and once though the leader is killed", async () => {
  const { leader, processes } = await cluster.json(["status"]);
  const { urls, token } = await locate({ env: cluster.env });
  const env = { ALLOT_URL: [urls[Number(leader.at(-1)) - 1], ...urls].join(), ALLOT_TOKEN: token };
  const data = randomBytes(16 << 20);
  save(cluster, "data", data);
  const line = `echo start >> starts; cat data & echo $! > writer; wait; ${untilSaved("go")}; exit 5`;
  const child = cluster.spawn(["exec", gang, ...sh(line)], { env });
  await untilBlocked(() => Number(read(cluster, "writer")));
  process.kill(processes.find(({ name }) => name === leader).pid, "SIGKILL");
  const [output, exited] = [child.stdout.toArray(), once(child, "exit")];
  save(cluster, "go");
  expect(Buffer.concat(await output).equals(data)).toBe(true);
  expect(await exited).toEqual([5, null]);
  expect(read(cluster, "starts")).toBe("start\n");
});
