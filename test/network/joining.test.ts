/** A cluster from `allot init`, and a machine that joins it with one file and no shared folder. */
import { X509Certificate } from "node:crypto";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { address, LEADER, subjectFor } from "../../src/protocol/address.ts";
import { pack, unpack } from "../../src/protocol/codec.ts";
import { joinBus } from "../../src/services/process/bus.ts";
import { agentCredentials } from "../../src/services/trust/credentials.ts";
import { readIssuedCredentials } from "../../src/services/trust/issued-credentials.ts";
import { gatedJob, isAlive, pidOf } from "../cluster/support.ts";
import { TestCluster } from "../support/cluster.ts";
import { freePorts } from "../support/nats-server.ts";
import { until } from "../support/wait.ts";

const head = new TestCluster();
const machine = new TestCluster();
const lab = join(head.root, "lab");
const agentDir = join(machine.dir, "agents", "far");
const AGENT = ["agent", "start", "--name", "far", "--cpus", "1", "--join-file", "join"];

const TUNNELS = "gateway._.tunnels";

const hasStarted = (running) => until(() => running.stderr().includes('"started"'), "its start");

beforeAll(async () => {
  const [port, natsPort] = (await freePorts(2)).map(String);
  await head.ok(["init", lab, "--host", "127.0.0.1", "--port", port, "--nats-port", natsPort]);
  head.useFolder(join(lab, "127.0.0.1"));
  await head.ok(["up", "--agents", "0", "--credential-lifetime", "1h"]);
  writeFileSync(join(machine.cwd, "join"), await head.ok(["token", "create", "--agent"]));
});

afterAll(async () => {
  await head.close();
  await machine.close();
});

test("init overwrites nothing, and keeps every key private", async () => {
  const again = await head.run(["init", lab, "--host", "127.0.0.1"]);
  expect(again).toMatchObject({ code: 2, stderr: expect.stringContaining("not empty") });
  const names = readdirSync(head.dir);
  expect(names).toEqual(expect.arrayContaining(["ca.key", "cert.key", "bus.json", "token"]));
  expect(names.filter((name) => statSync(join(head.dir, name)).mode & 0o066)).toEqual([]);
});

test("a client elsewhere needs the authority's certificate", async () => {
  const env = { ALLOT_URL: head.url, ALLOT_TOKEN: head.token };
  expect((await machine.run(["agent", "list"], { env })).stderr).toContain("ALLOT_CA");
  const trusting = { ...env, ALLOT_CA: join(lab, "ca.pem") };
  expect(await machine.json(["agent", "list"], { env: trusting })).toEqual([]);
});

test("the leader speaks for a spawned scheduler only to the agent that runs it", async () => {
  const agent = machine.start(AGENT);
  const owner = await joinBus(head.dir, "test");
  onTestFinished(owner.close);
  const heard: string[] = [];
  let hello: Uint8Array;
  owner.connection.subscribe("allot.>", { callback: (_, { subject }) => heard.push(subject) });
  owner.bus.subscribe(TUNNELS, (_, envelope) => (hello ??= unpack(envelope)[2]));
  writeFileSync(join(head.cwd, "mine.mjs"), "export default {};");
  const { id, job } = await head.json(["framework", "spawn", "mine.mjs"]);
  await until(() => hello, "the scheduler to speak");

  /** Returns a function that says hello as that framework, and tells whether it was passed on. */
  async function posing(credentials, framework: string, instance: string) {
    const { bus, close } = await joinBus(head.dir, "test", { credentials });
    onTestFinished(close);
    const from = address("framework", framework, instance);
    const end = address("tunnel", credentials.agentId, instance);
    return () => {
      bus.publish(TUNNELS, end, pack([from, LEADER, hello]));
      return heard.includes(subjectFor(LEADER, from));
    };
  }
  const its = agentCredentials(machine.dir, agentDir, { joinFile: "join" });
  const another = agentCredentials(head.dir, join(head.root, "another"), {});
  const forged = [
    await posing(another, id, "a"),
    await posing(its, "batch", "b"),
    await posing(its, `${id}2`, "c"),
  ];
  const passed = () => forged.map((say) => say());
  // The second of these is checked after all that were forged.
  for (const instance of ["d", "e"]) {
    const rightful = await posing(its, id, instance);
    await until(() => passed() && rightful(), "the rightful one to be passed on");
  }
  expect(passed()).toEqual([false, false, false]);

  await head.ok(["cancel", job]);
  agent.child.kill("SIGTERM");
  await agent.done;
});

test("a machine joins, restarts with no master, renews its pass, and leaves when revoked", async () => {
  const first = machine.start(AGENT);
  const job = await gatedJob(head, []);
  await job.started(1);
  expect(statSync(join(machine.cwd, "join")).mode & 0o077).toBe(0);

  const master = pidOf(head, "master");
  process.kill(master, "SIGTERM");
  first.child.kill("SIGTERM");
  expect((await first.done).code).toBe(0);
  await until(() => !isAlive(master), "the master to stop");
  const second = machine.start(AGENT);
  await hasStarted(second);
  expect(second.stderr()).toContain("no master answers");
  second.child.kill("SIGTERM");
  await second.done;

  // Its certificate is renewed on the way.
  const serial = () => new X509Certificate(readFileSync(join(head.dir, "cert.pem"))).serialNumber;
  const old = serial();
  await head.ok(["renew"]);
  expect(serial()).not.toBe(old);
  await head.ok(["up", "--credential-lifetime", "3s"]);
  const third = machine.start(AGENT);
  await until(
    () => third.stderr().includes("back on NATS"),
    "a pass to end, and the next to serve",
  );
  expect(readIssuedCredentials(agentDir).lifetimeMs).toBe(3000);
  job.open();
  await head.ok(["wait", job.id]);
  expect(job.indices()).toEqual([0]);

  const tokens = await head.json(["token", "list"]);
  await head.ok(["token", "revoke", tokens.find(({ kind }) => kind === "agent").id]);
  expect(await third.done).toMatchObject({ code: 3, stderr: expect.stringContaining("revoked") });
  expect((await machine.run(AGENT)).code).toBe(3);
});
