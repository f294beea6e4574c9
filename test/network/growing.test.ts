/** `allot grow` on loopback, from what the last release made on Debian 12's nats-server. */
import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { isClustered, readConfiguration } from "../../src/services/growth/configuration.ts";
import { isAtLeast } from "../../src/services/local/nats-server.ts";
import { expectRanOnce, gatedJob, kill9, pidOf } from "../cluster/support.ts";
import { folderForTest, type TestCluster } from "../support/cluster.ts";
import { freePorts, NATS_ENV, natsServerBinary, startNatsIn } from "../support/nats-server.ts";
import { describeWithRelease, releaseBin } from "../support/release.ts";
import { until } from "../support/wait.ts";
import { initIn } from "./support.ts";

const NEW_HOSTS = ["127.0.0.2", "127.0.0.3"];

describeWithRelease("growing", () => {
  test("keeps all that the release stored, and can be cut off while it copies", async () => {
    const head = folderForTest();
    const [port, natsPort, routePort] = (await freePorts(3)).map(String);
    const grow = ["grow", "--host", NEW_HOSTS.join(), "--route-port", routePort];
    const lab = join(head.root, "lab");
    head.bin = releaseBin();
    await head.ok(["init", lab, "--host", "127.0.0.1", "--port", port, "--nats-port", natsPort]);
    head.useFolder(join(lab, "127.0.0.1"));
    await head.ok(["up", "--cpus", "2"]);
    const token = await head.ok(["token", "create", "--user", "ann"]);
    const gated = await gatedJob(head, []);
    await gated.started(1);

    head.bin = undefined;
    const { machines } = await head.json(grow);
    const binary = natsServerBinary({ replicated: true });
    head.env.PATH = `${dirname(binary)}${delimiter}${head.env.PATH}`;
    const others = machines.map(({ dir }) => {
      const machine = folderForTest();
      cpSync(dir, machine.dir, { recursive: true });
      return machine;
    });
    const masters = others.map((machine) => machine.start(["master", "start"]));
    const leader = pidOf(head, "master");
    const early = await head.run(grow);
    expect(early.stderr).toMatch(/127.0.0.2 must run nats-server.*The cluster is as it was/);
    expect(pidOf(head, "master")).toBe(leader);
    for (const { dir } of others) onTestFinished(await startNatsIn(dir, Number(natsPort), binary));

    const data = randomBytes(3 << 20);
    const cutOff = head.start(grow);
    const log = join(head.dir, "logs/nats.grow.log");
    await until(() => readFileSync(log, "utf8").includes("Completed snapshot"), "a first copy");
    cutOff.child.kill("SIGKILL");
    const servers = () => head.survivors().filter(({ command }) => command.includes("nats-server"));
    await until(() => servers().length === 0, "its servers to end with it");
    // The one master works on, so the part that was copied is out of date.
    await head.ok(["up", "--agents", "2"]);
    await head.ok(["secret", "set", "word"], { input: "kept" });
    writeFileSync(join(head.cwd, "data"), data);
    const filed = await head.json(["submit", "--send", "data", "--collect", "data", "--", "true"]);
    execFileSync("tar", ["-cf", "image.tar", "data"], { cwd: head.cwd });
    await head.ok(["image", "add", "kept", "image.tar"]);
    await head.ok(["wait", filed.id]);
    for (const master of masters) expect(master.stderr()).not.toContain('"started"');

    const grown = await head.json(grow);
    expect(grown).toMatchObject({ state: "grown", urls: { length: 3 }, isStopped: false });
    expect(await head.json(grow)).toEqual(grown);
    const environment = readFileSync(`/proc/${pidOf(head, "nats")}/environ`, "utf8");
    expect(environment.includes("GOMAXPROCS=1")).toBe(!isAtLeast(binary, "2.11"));
    expect(existsSync(join(head.dir, "grow"))).toBe(false);
    rmSync(grown.oldStore, { recursive: true });
    gated.open();
    await expectRanOnce(head, gated, 1);

    // The other two have it all.
    const [second] = others;
    second.start(["framework", "start", "batch"]);
    await kill9(head, ...["nats", "master", "framework"].map((kind) => pidOf(head, kind)));
    const asAnn = { env: { ALLOT_TOKEN: token } };
    const jobs = await until(() => second.json(["job", "list", "--all"], asAnn), "a new leader");
    expect(jobs.map(({ id }) => id).sort()).toEqual([gated.id, filed.id]);
    expect(await second.json(["secret", "list"])).toMatchObject([{ name: "word" }]);
    await until(
      async () => (await second.run(["fetch", filed.id])).code === 0,
      "the store of files to elect a leader",
    );
    expect(readFileSync(join(second.cwd, "data")).equals(data)).toBe(true);
    const saved = await second.json(["backup", "all.tar.gz"]);
    expect(saved).toMatchObject({ jobs: 2, images: 1 });
  }, 240_000);
});

test("grow waits for an admin's own services, and a lost disk is replaced at its address", async () => {
  const binary = natsServerBinary({ replicated: true });
  const head = folderForTest();
  head.env.PATH = `${dirname(binary)}${delimiter}${head.env.PATH}`;
  const { dir, routePort } = await initIn(join(head.root, "lab"));
  head.useFolder(dir);
  const start = async (machine: TestCluster) => {
    const nats = spawn(binary, ["-c", "nats.conf"], {
      cwd: machine.dir,
      env: NATS_ENV,
      stdio: "ignore",
    });
    const services = [
      ["master", "start"],
      ["framework", "start", "batch"],
    ];
    const children = [nats, ...services.map((args) => machine.start(args).child)];
    const ended = Promise.all(children.map((child) => once(child, "exit")));
    const kill = async () => {
      for (const child of children) child.kill("SIGKILL");
      await ended;
    };
    onTestFinished(kill);
    return kill;
  };
  const startCopy = ({ dir }) => {
    const machine = folderForTest();
    cpSync(dir, machine.dir, { recursive: true });
    return start(machine);
  };
  const stopHead = await start(head);
  const id = await until(() => head.ok(["submit", "--", "true"]), "the head");
  const grow = ["grow", "--host", NEW_HOSTS.join(), "--route-port", `${routePort}`];
  const [killSecond] = await Promise.all((await head.json(grow)).machines.map(startCopy));
  expect((await head.run(grow)).stderr).toContain("Now stop this machine's master");
  await stopHead();

  const cutOff = head.start(grow);
  await until(() => isClustered(readConfiguration(dir)), "the switch");
  cutOff.child.kill("SIGKILL");
  await until(() => head.survivors().length === 0, "its servers to end with it");
  expect(await head.json(grow)).toMatchObject({ state: "grown", isStopped: true });
  await start(head);
  const isWhole = async () => {
    const { masters, replicas } = await head.json(["status"]);
    const present = [...masters, ...replicas].filter(({ state }) => !/missing|behind/.test(state));
    return present.length === 6;
  };
  await until(isWhole, "three masters");

  await killSecond();
  const { machines } = await head.json(["grow", "--replace", NEW_HOSTS[0]]);
  await startCopy(machines[0]);
  await until(isWhole, "the new machine to catch up");
  expect(await head.json(["job", "list"])).toMatchObject([{ id }]);
}, 240_000);

test("grow says what is wrong with what it is given, and changes nothing", async () => {
  const head = folderForTest();
  const refusal = async (...args: string[]) => {
    const { code, stderr } = await head.run(["grow", ...args]);
    expect(code).toBe(2);
    return stderr;
  };
  await head.ok(["init", "lab", "--host", "head"]);
  head.useFolder(join(head.cwd, "lab/head"));
  expect(await refusal("--host", "m2")).toContain("name two machines besides head, not 1");
  expect(await refusal("--host", "m2,m2")).toContain("a machine of its own");
  expect(await refusal("--host", "m2,localhost")).toContain("cannot reach a master at localhost");
  expect(await refusal("--replace", "head")).toContain("has one master");
  const conf = join(head.dir, "nats.conf");
  writeFileSync(conf, readFileSync(conf, "utf8").replace('"nats"', '"/srv/nats"'));
  expect((await head.run(["grow", "--host", "m2,m3"])).stderr).toContain("no jetstream line");
  expect(existsSync(join(head.dir, "grow"))).toBe(false);
});
