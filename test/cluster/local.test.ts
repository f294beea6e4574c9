import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import {
  appendFileSync,
  existsSync,
  readdirSync,
  readFileSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { localProcesses } from "../../src/services/local/local.ts";
import { MAX_LOG_BYTES } from "../../src/services/state/log-file.ts";
import { register } from "../../src/services/state/processes.ts";
import { allotBin, clusterForTest, folderForTest, type TestCluster } from "../support/cluster.ts";
import { startNatsServer } from "../support/nats-server.ts";
import { describeAsRoot, until } from "../support/wait.ts";
import { expectSuccess, gatedJob, isAlive, kill9, pidOf } from "./support.ts";

const SMALL = ["--cpus", "2", "--mem", "1G"];

function names(cluster: TestCluster): string[] {
  return localProcesses(cluster.dir).map(({ kind, name }) => `${kind} ${name}`);
}

function filesIn(folder: string): string[] {
  return readdirSync(folder, { recursive: true, encoding: "utf8" })
    .map((name) => join(folder, name))
    .filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile());
}

async function occupy(port: number): Promise<string> {
  const server = createServer().listen(port, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return String((server.address() as AddressInfo).port);
}

describe.each(["nats", "embedded"] as const)("a cluster on %s", (bus) => {
  const busFlags = bus === "embedded" ? ["--embedded"] : [];

  test("keeps jobs, output and roles across down and up, and requeues for free", async () => {
    const cluster = await clusterForTest({ bus });
    await cluster.ok(["role", "set", "physics", "--weight", "3"]);
    const done = await cluster.ok(["submit", "--", "sh", "-c", "echo kept; exit 3"]);
    expect((await cluster.run(["wait", done])).code).toBe(1);
    const job = await gatedJob(cluster, ["--array", "0-2"]);
    await job.started(2);
    const { url } = cluster;

    expect(await cluster.run(["down"])).toMatchObject({ code: 0 });
    expect(cluster.survivors()).toEqual([]);
    expect((await cluster.run(["run", "--", "true"])).code).toBe(125);
    job.open();
    await cluster.ok(["up"]);

    expect(await cluster.json(["status"])).toMatchObject({ bus, url });
    await expectSuccess(cluster, job.id);
    expect(job.indices()).toEqual([0, 0, 1, 1, 2]);
    expect(await cluster.json(["task", "list", done])).toMatchObject([{ exitCode: 3 }]);
    expect(await cluster.ok(["logs", done])).toBe("kept");
    expect(await cluster.json(["role", "list"])).toContainEqual(
      expect.objectContaining({ name: "physics", weight: 3 }),
    );
    expect(await cluster.json(["agent", "list"])).toMatchObject([{ total: { cpus: 2 } }]);
  });

  test("fails on a port that is taken, and leaves nothing half started", async () => {
    const folder = folderForTest();
    const port = await occupy(0);
    const { code, stderr } = await folder.run(["up", "--port", port, ...busFlags]);
    expect(code).toBe(1);
    expect(stderr).toContain(port);
    expect(folder.survivors()).toEqual([]);
    expect(existsSync(join(folder.dir, "cluster.json"))).toBe(false);
  });

  test("refuses a damaged journal with its place, and overwrites nothing", async () => {
    const cluster = await clusterForTest({ bus });
    await cluster.ok(["run", "--array", "1-3", "--", "true"]);
    await cluster.ok(["down"]);
    const journals = filesIn(join(cluster.dir, "agents")).filter((path) => /journal/.test(path));
    const [path] = journals.sort((a, b) => statSync(b).size - statSync(a).size);
    const damaged = readFileSync(path).fill(0x55, 2, 40);
    writeFileSync(path, damaged);

    const { code, stderr } = await cluster.run(["up"]);
    expect(code).toBe(1);
    expect(stderr).toContain(path);
    expect(cluster.survivors()).toEqual([]);
    expect(readFileSync(path)).toEqual(damaged);
  });
});

describe("up and down", () => {
  const ONE_OF_EACH = [
    "nats nats",
    "master master-1",
    "framework batch",
    "agent agent-1",
    "executor agent-1",
  ];

  test("several ups at once start one cluster, and a later one only what is missing", async () => {
    const folder = folderForTest();
    await Promise.all([1, 2, 3].map(() => folder.ok(["up", ...SMALL])));
    expect(names(folder)).toEqual(ONE_OF_EACH);
    expect(folder.survivors()).toHaveLength(ONE_OF_EACH.length);
    const before = localProcesses(folder.dir);
    expect((await folder.json(["status"])).processes).toEqual(before);

    await kill9(folder, pidOf(folder, "framework", "batch"));
    await folder.ok(["up"]);
    const after = localProcesses(folder.dir);
    expect(after.filter(({ pid }, i) => pid !== before[i].pid)).toMatchObject([{ name: "batch" }]);
  });

  test("changed flags are applied where they can be, and refused where not", async () => {
    const cluster = await clusterForTest();
    for (const flags of [["--cpus", "3"], ["--agents", "0"], ["--embedded"], ["--nats", "x:1"]]) {
      const { code, stderr } = await cluster.run(["up", ...flags]);
      expect(code, stderr).toBe(2);
      expect(stderr).toContain(flags[0]);
    }
    await cluster.ok(["up", "--agents", "2"]);
    await cluster.ok(["down"]);
    // The ports that it picked last time are only a preference.
    const { servers } = JSON.parse(readFileSync(join(cluster.dir, "bus.json"), "utf8"));
    for (const url of [cluster.url, ...servers]) await occupy(Number(new URL(url).port));
    await cluster.ok(["up", "--cpus", "3"]);
    expect(await cluster.json(["agent", "list"])).toMatchObject([
      { name: "agent-1", total: { cpus: 3, mem: 4096 } },
      { name: "agent-2", total: { cpus: 3, mem: 4096 } },
    ]);
  });

  test("an embedded cluster refuses more masters and agents", async () => {
    const folder = folderForTest();
    expect((await folder.run(["up", "--embedded", "--masters", "2"])).code).toBe(2);
    await folder.ok(["up", "--embedded"]);
    expect(names(folder)).toEqual(["embedded embedded"]);
    for (const service of ["agent", "master"]) {
      const { code, stderr } = await folder.run([service, "start"]);
      expect(code).toBe(2);
      expect(stderr).toContain("embedded");
    }
  });

  test("up --nats uses a server that someone else runs, and leaves it running", async () => {
    const server = await startNatsServer({ user: "lab", pass: "p@ss word" });
    onTestFinished(() => server.stop());
    const folder = folderForTest();
    const url = server.url.replace("//", `//lab:${encodeURIComponent("p@ss word")}@`);
    await folder.ok(["up", "--nats", url]);
    expect(names(folder)).toEqual(ONE_OF_EACH.slice(1));
    await folder.ok(["down"]);
    await folder.ok(["up"]);
    expect(folder.survivors().filter(({ command }) => command.includes("lab:"))).toEqual([]);
    expect(await folder.ok(["run", "--", "echo", "again"])).toBe("again");
    // This agent's folder does not say where the gateway is.
    folderForTest().start(["agent", "start", "--name", "far", "--nats", url]);
    const inner = ["allot", "run", "--", "echo", "within"];
    expect(await folder.ok(["run", "--require", "name=far", "--cpus", "0.1", "--", ...inner])).toBe(
      "within",
    );
  });

  test("folders that share only someone else's server come to the same key", async () => {
    const server = await startNatsServer({ user: "lab", pass: "word" });
    onTestFinished(() => server.stop());
    const up = ["up", "--agents", "0", "--nats", server.url.replace("//", "//lab:word@")];
    const [first, second] = [folderForTest(), folderForTest()];
    await first.ok(up);
    await first.ok(["secret", "set", "pw"], { input: "hush" });
    await second.ok(up);
    await first.ok(["down"]);
    expect(await second.json(["secret", "list"])).toMatchObject([{ name: "pw" }]);
    await second.ok(["down"]);
  });

  test("a log that outgrows its limit is set aside", async () => {
    const cluster = await clusterForTest({ bus: "embedded" });
    const log = join(cluster.dir, "logs", "embedded.log");
    appendFileSync(log, Buffer.alloc(MAX_LOG_BYTES, "\n"));
    await until(() => statSync(log).size < MAX_LOG_BYTES, "the log to be trimmed");
    await cluster.ok(["down"]);
    expect(readFileSync(`${log}.1`, "utf8")).toContain('"msg":"started"');
    expect(readFileSync(log, "utf8")).toMatch(/^\{.*"msg":"stopped"/s);
  });

  test("state of a newer format is refused", async () => {
    const folder = folderForTest();
    await folder.ok(["up", "--embedded"]);
    await folder.ok(["down"]);
    const path = join(folder.dir, "cluster.json");
    const newer = readFileSync(path, "utf8").replace('"version": 1', '"version": 2');
    writeFileSync(path, newer);
    const { code, stderr } = await folder.run(["up"]);
    expect(code).toBe(1);
    expect(stderr).toContain("upgrade allot");
    expect(readFileSync(path, "utf8")).toBe(newer);
  });

  test("a process that took over a service's pid is not signalled", async () => {
    const cluster = await clusterForTest({ bus: "embedded" });
    const [entry] = readdirSync(join(cluster.dir, "run"));
    const stranger = spawn("sleep", ["600"]);
    onTestFinished(() => void stranger.kill());
    writeFileSync(join(cluster.dir, "run", entry.replace(/@\d+@/, `@${stranger.pid}@`)), "");
    expect(localProcesses(cluster.dir)).toHaveLength(1);
    await cluster.ok(["down"]);
    expect(isAlive(stranger.pid)).toBe(true);
  });

  test("down requeues for free even if all but the executor is dead", async () => {
    const cluster = await clusterForTest();
    const job = await gatedJob(cluster, []);
    await job.started(1);
    const others = localProcesses(cluster.dir).filter(({ kind }) => kind !== "executor");
    await kill9(cluster, ...others.map(({ pid }) => pid));
    await cluster.ok(["down"]);
    expect(cluster.survivors()).toEqual([]);

    job.open();
    await cluster.ok(["up"]);
    await expectSuccess(cluster, job.id);
    expect(job.indices()).toEqual([0, 0]);
  });

  const hasMark = (cluster: TestCluster, name: string) =>
    readdirSync(join(cluster.dir, "run")).some((file) => file.endsWith(`@${name}`));

  test("up starts a service anew that is just ending", async () => {
    const cluster = await clusterForTest();
    const [nats, batch] = [pidOf(cluster, "nats"), pidOf(cluster, "framework")];
    // Without its bus, the scheduler is slow to end.
    process.kill(nats, "SIGSTOP");
    process.kill(batch, "SIGTERM");
    await until(() => hasMark(cluster, "ending"), "the scheduler to begin to end");
    const up = cluster.ok(["up"]);
    await until(() => hasMark(cluster, "operation"), "up to begin");
    process.kill(nats, "SIGCONT");
    await up;
    expect(isAlive(batch)).toBe(false);
    expect(await cluster.ok(["run", "--", "echo", "again"])).toBe("again");
  });

  test("down requeues for free even if the agent is just ending", async () => {
    const cluster = await clusterForTest();
    const job = await gatedJob(cluster, []);
    await job.started(1);
    await kill9(cluster, pidOf(cluster, "agent"));
    // A real agent ends too quickly to be caught at it. This one ends when its input does.
    const ending = spawn("sh", ["-c", "trap '' USR2; read _"]);
    register(cluster.dir, "agent", "agent-1", ending.pid);
    register(cluster.dir, "lock", "ending", ending.pid);
    const down = cluster.ok(["down"]);
    await until(() => hasMark(cluster, "operation"), "down to begin").finally(() =>
      ending.stdin.end(),
    );
    await down;

    job.open();
    await cluster.ok(["up"]);
    await expectSuccess(cluster, job.id);
    expect(job.indices()).toEqual([0, 0]);
  });

  test("down ends tasks whose agent and executor are both dead", async () => {
    const cluster = await clusterForTest();
    const job = await gatedJob(cluster, []);
    await job.started(1);
    await kill9(cluster, pidOf(cluster, "agent"), pidOf(cluster, "executor"));
    await cluster.ok(["down"]);
    await until(() => cluster.survivors().length === 0, "the task to end", 5000);
  });

  test("secrets are in private files only, and all listens on loopback", async () => {
    const cluster = await clusterForTest();
    const { secret, servers } = JSON.parse(readFileSync(join(cluster.dir, "bus.json"), "utf8"));
    const env = { ALLOT_TOKEN: cluster.token };
    const seen = [await cluster.ok(["run", "--env-all", "--", "env"], { env })];
    for (const { pid } of cluster.survivors()) {
      for (const file of ["cmdline", "environ"]) {
        seen.push(readFileSync(`/proc/${pid}/${file}`, "utf8"));
      }
    }
    const holdsSecret = (text: string) => text.includes(secret) || text.includes(cluster.token);
    expect(seen.filter(holdsSecret)).toEqual([]);
    const holders = filesIn(cluster.dir).filter((path) =>
      holdsSecret(readFileSync(path, "latin1")),
    );
    expect(holders.sort()).toEqual(["bus.json", "token"].map((name) => join(cluster.dir, name)));
    for (const path of holders) expect(statSync(path).mode & 0o777).toBe(0o600);

    expect((await fetch(`${cluster.url}/v1/status`)).status).toBe(401);
    const stranger = await folderForTest().run(["up", "--nats", servers[0]]);
    expect(stranger.code).toBe(1);
    expect(stranger.stderr).toMatch(/authorization|password/i);
    const sockets = readFileSync("/proc/net/tcp", "utf8");
    for (const url of [cluster.url, servers[0]]) {
      const port = Number(new URL(url).port).toString(16).toUpperCase().padStart(4, "0");
      expect(sockets).toContain(`0100007F:${port} 00000000:0000 0A`);
    }
  });
});

describeAsRoot("with no nats-server", "it hides /usr/sbin in a mount namespace", () => {
  test("up runs embedded and says so, and that choice lasts", async () => {
    const folder = folderForTest();
    const script = 'mount -t tmpfs none /usr/sbin && PATH=/nowhere exec "$@"';
    const command = ["--mount", "sh", "-c", script, "sh", process.execPath, allotBin(), "up"];
    const { status, stderr } = spawnSync("unshare", command, { env: folder.env, encoding: "utf8" });
    expect(status, stderr).toBe(0);
    expect(stderr).toContain("embedded");
    await folder.ok(["down"]);
    await folder.ok(["up"]);
    expect(names(folder)).toEqual(["embedded embedded"]);
  });
});

describeAsRoot("a cluster's folder", "it reads files as another user", () => {
  test("can be passed through by other users, who can read nothing in it", async () => {
    const cluster = await clusterForTest();
    await cluster.ok(["run", "--", "echo", "private"]);
    const asNobody = (...args: string[]) =>
      spawnSync("test", args, { uid: 65_534, gid: 65_534 }).status === 0;
    expect(asNobody("-x", join(cluster.dir, "agents", "agent-1"))).toBe(true);
    // These only start allot, for tasks that call their cluster.
    const commands = join(cluster.dir, "agents", "agent-1", "bin");
    const others = filesIn(cluster.dir).filter((path) => !path.startsWith(commands));
    expect(others.filter((path) => asNobody("-r", path))).toEqual([]);
  });
});
