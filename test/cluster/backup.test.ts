import { mkdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { save } from "../cli/support.ts";
import { clusterForTest, folderForTest } from "../support/cluster.ts";
import { freePorts, natsServerBinary } from "../support/nats-server.ts";
import { until } from "../support/wait.ts";
import { all, apiOf, gatedJob, lines } from "./support.ts";

const SHOP =
  "type: transactional\ncommand: echo up >> served; exec sleep 600\nservice: true\ncpus: 0.1\n";

test.for(["nats", "embedded"] as const)(
  "a backup taken under load on %s restores every job acknowledged before it",
  async (bus) => {
    const old = await clusterForTest({ bus, cpus: 3 });
    const api = apiOf(old);
    mkdirSync(join(old.cwd, "root"));
    save(old, "root/file", "in the image");
    await old.ok(["image", "add", "base", "root"]);
    await old.ok(["role", "set", "astro", "--weight", "3"]);
    const token = await old.ok(["token", "create", "--user", "daemon"]);
    const running = await gatedJob(old, ["--retries", "1"]);
    const service = await old.ok(["submit", save(old, "shop.yaml", SHOP)]);
    await running.started(1);
    await until(() => lines(old, "served").length === 1, "the service");

    const acknowledged: string[] = [];
    let isLoaded = true;
    const load = async () => {
      while (isLoaded) {
        const job = { command: ["true"], array: "1-3", retries: 1, env: { PAD: "x".repeat(2000) } };
        const { id } = await api.submit(job);
        acknowledged.push(id);
        await api.waitJob(id);
      }
    };
    const loads = [load(), load(), load()];
    await until(() => acknowledged.length >= 30, "some load");
    const before = [...acknowledged];
    const file = join(old.cwd, "backup.tar.gz");
    await old.ok(["backup", file]);
    isLoaded = false;
    await Promise.all(loads);
    expect(acknowledged.length).toBeGreaterThan(before.length);
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect(await old.run(["restore", file])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("empty one"),
    });
    const images = await old.json(["image", "list"]);
    await old.ok(["down"]);

    const fresh = folderForTest();
    const said = await fresh.ok(["restore", file, ...(bus === "embedded" ? ["--embedded"] : [])]);
    expect(said).toMatch(/allot job release.*\n.*1 token.*allot token release/);
    // The same machine comes back, with its memory of later epochs and attempts.
    renameSync(join(old.dir, "agents"), join(fresh.dir, "agents"));
    await fresh.ok(["up", "--cpus", "3"]);
    running.open();
    const restored = apiOf(fresh);
    await until(async () => (await restored.showJob(running.id)).counts.pending, "its loss");
    for (const id of [running.id, service]) {
      expect(await restored.showJob(id)).toMatchObject({ onHold: true });
      expect((await restored.why(id)).reasons).toContainEqual(
        expect.objectContaining({ code: "on-hold" }),
      );
    }
    await fresh.ok(["run", "--", "true"]);
    expect([running.indices(), lines(old, "served").length]).toEqual([[0], 1]);
    await fresh.ok(["job", "release", "--all"]);
    await fresh.ok(["wait", running.id, ...before, "--timeout", "60s"]);
    expect(running.indices()).toEqual([0, 0]);
    await until(() => lines(old, "served").length === 2, "the service to start again");
    expect((await restored.showJob(service)).state).toBe("running");
    expect(await restored.listRoles()).toContainEqual(
      expect.objectContaining({ name: "astro", weight: 3 }),
    );
    expect(await fresh.json(["image", "list"])).toEqual(images);
    const asUser = { env: { ALLOT_URL: fresh.url, ALLOT_TOKEN: token } };
    expect((await fresh.run(["status"], asUser)).stderr).toContain("on hold");
    const held = (await fresh.json(["token", "list"])).filter(({ onHold }) => onHold);
    expect(held).toMatchObject([{ user: "daemon" }]);
    await fresh.ok(["token", "release", held[0].id]);
    expect((await fresh.json(["status"], asUser)).user).toBe("daemon");
    expect((await all(restored.listJobs())).length).toBeGreaterThanOrEqual(before.length + 2);
    const { id } = await restored.submit({ command: ["true"] });
    expect(Number(id)).toBeGreaterThan(Math.max(...acknowledged.map(Number)));

    // What a second backup holds shows that the image's bytes came along.
    await fresh.ok(["backup", "again.tar.gz"]);
    const blobNames = (path: string) =>
      gunzipSync(readFileSync(path))
        .toString("latin1")
        .match(/blobs\/[^\0\n]+/g);
    expect(blobNames(file)).not.toBeNull();
    expect(blobNames(join(fresh.cwd, "again.tar.gz"))).toEqual(blobNames(file));
  },
);

test("a stopped cluster is backed up, and a damaged or newer file restores nothing", async () => {
  const old = await clusterForTest({ bus: "nats" });
  await old.ok(["run", "--", "true"]);
  await old.ok(["down"]);
  expect(await old.json(["backup", "whole"])).toMatchObject({ jobs: 1, images: 0 });
  expect(old.survivors()).toEqual([]);
  expect((await old.run(["backup", "whole"])).stderr).toContain("exists");

  const whole = readFileSync(join(old.cwd, "whole"));
  const newer = gunzipSync(whole).toString("latin1").replace('"allotBackup":1', '"allotBackup":2');
  const fresh = folderForTest();
  for (const [bytes, message] of [
    [whole.subarray(0, -1), /is damaged/],
    [Buffer.from("name: job"), /no backup of allot/],
    [gzipSync(Buffer.from(newer, "latin1")), /newer format/],
  ] as const) {
    writeFileSync(join(fresh.cwd, "bad"), bytes);
    const { code, stderr } = await fresh.run(["restore", "bad"]);
    expect([code, stderr]).toEqual([2, expect.stringMatching(message)]);
  }
  await fresh.ok(["restore", join(old.cwd, "whole"), "--embedded"]);
  await fresh.ok(["up"]);
  expect(await fresh.json(["job", "list"])).toMatchObject([{ id: "1", state: "succeeded" }]);
});

test("an agent rejoins a restored cluster, and gets work once its token is released", async () => {
  const [head, machine] = [folderForTest(), folderForTest()];
  await head.ok(["up", "--agents", "0"]);
  writeFileSync(join(machine.cwd, "join"), await head.ok(["token", "create", "--agent"]));
  await head.ok(["backup", "saved"]);
  const first = machine.start(["agent", "start", "--name", "first", "--join-file", "join"]);
  const states = async () => (await all(apiOf(head).listAgents())).map(({ state }) => state).join();
  await until(async () => (await states()) === "active", "the agent to join");
  await head.ok(["down"]);
  rmSync(join(head.dir, "nats"), { recursive: true });
  await head.ok(["restore", "saved"]);
  await head.ok(["up"]);

  // The first still has its credentials, and the second gets some now.
  const second = machine.start(["agent", "start", "--name", "second", "--join-file", "join"]);
  await until(async () => (await states()) === "on-hold,on-hold", "both to be on hold");
  const id = await head.ok(["submit", "--", "true"]);
  await until(async () => (await head.ok(["why", id])).includes("allot token release"), "why");
  expect((await apiOf(head).showJob(id)).state).toBe("pending");
  await head.ok(["token", "release", "--all"]);
  await head.ok(["wait", id]);
  expect(await states()).toBe("active,active");
  for (const { child } of [first, second]) child.kill("SIGUSR2");
  await Promise.all([first.done, second.done]);
});

test("a fresh folder from init takes a backup, or says how to start its NATS", async () => {
  const old = await clusterForTest({ bus: "embedded" });
  await old.ok(["run", "--", "true"]);
  const file = join(old.cwd, "backup.tar.gz");
  await old.ok(["backup", file]);
  const fresh = folderForTest();
  const [port, natsPort, routePort] = (await freePorts(3)).map(String);
  const ports = ["--port", port, "--nats-port", natsPort, "--route-port", routePort];
  const hosts = [1, 2, 3].flatMap((last) => ["--host", `127.0.0.${last}`]);
  // A replicated store needs a later server than Debian 12's.
  const env = { PATH: `${dirname(natsServerBinary({ replicated: true }))}:${fresh.env.PATH}` };

  await fresh.ok(["init", "three", ...hosts, ...ports], { env });
  fresh.useFolder(join(fresh.cwd, "three/127.0.0.1"));
  const { stderr } = await fresh.run(["restore", file]);
  expect(stderr).toMatch(/Start NATS alone on each master's machine.*nats-server -c nats.conf/s);

  await fresh.ok(["init", "one", ...hosts.slice(0, 2), ...ports]);
  fresh.useFolder(join(fresh.cwd, "one/127.0.0.1"));
  expect(await fresh.ok(["restore", file])).toContain("restored 1 job");
  expect(fresh.survivors()).toEqual([]);
  await fresh.ok(["up", "--agents", "0"]);
  expect(await fresh.json(["job", "list"])).toMatchObject([{ id: "1", state: "succeeded" }]);
});
