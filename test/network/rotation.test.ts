/** Keys are replaced under running jobs. The three clusters run at once, as they mostly wait. */
import { X509Certificate } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "vitest";
import { Transport } from "../../src/client/transport.ts";
import type { Admission } from "../../src/protocol/joining.ts";
import { loginFor, loginWith } from "../../src/services/trust/accounts.ts";
import { agentKeys } from "../../src/services/trust/agent-keys.ts";
import { agentCredentials } from "../../src/services/trust/credentials.ts";
import { parseInvitation } from "../../src/services/trust/invitation.ts";
import { readIssuedCredentials } from "../../src/services/trust/issued-credentials.ts";
import { readKeys } from "../../src/services/trust/key-files.ts";
import { gatedJob, isAlive, kill9, pidOf } from "../cluster/support.ts";
import { ROOT, TestCluster } from "../support/cluster.ts";
import { freePorts, natsServerBinary, startNatsIn } from "../support/nats-server.ts";
import { describeWithRelease, releaseBin } from "../support/release.ts";
import { until } from "../support/wait.ts";
import {
  connectWith,
  copyKeys,
  countLogins,
  invite,
  isLetIn,
  opensRoute,
  startAgent,
} from "./rotating.ts";

const SLOW = { timeout: 300_000 };

function machines(count: number, { onTestFinished }): TestCluster[] {
  const all = Array.from({ length: count }, () => new TestCluster());
  onTestFinished(async ({ task }) => {
    if (task.result?.state === "fail") console.error(all.map((one) => one.logs()).join("\n"));
    await Promise.all(all.map((one) => one.close()));
  }, 120_000);
  return all;
}

async function init(masters: TestCluster[]) {
  const [port, natsPort, routePort] = await freePorts(3);
  const hosts = masters.map((_, at) => `127.0.0.${at + 1}`);
  const lab = join(masters[0].root, "lab");
  const ports = ["--port", port, "--nats-port", natsPort, "--route-port", routePort].map(String);
  await masters[0].ok(["init", lab, ...hosts.flatMap((host) => ["--host", host]), ...ports]);
  for (const [at, master] of masters.entries()) master.useFolder(join(lab, hosts[at]));
  return { hosts, natsPort, routePort, firstCa: join(lab, "ca.pem") };
}

/** Credentials from a token of their own, and which of the servers take them. */
async function joinAnother(head: TestCluster, machine: TestCluster) {
  const { id, token } = await head.json(["token", "create", "--agent"]);
  const { gateways: urls, ca, secret } = parseInvitation(token, "");
  const keys = agentKeys(join(machine.root, "another"));
  const transport = new Transport({ urls, ca, token: secret, isExact: true });
  const { busJwt, servers } = await transport
    .json<Admission>({ method: "POST", path: "/v1/join", body: keys.request })
    .finally(() => transport.close());
  const login = loginWith({ kind: "agent", id: keys.id }, keys.busKey, () => busJwt);
  return { id, servers: () => Promise.all(servers.map((one) => isLetIn(head.dir, login, one))) };
}

const agentDirOf = (machine: TestCluster, name: string) => join(machine.dir, "agents", name);

test.concurrent(
  "one master: both keys change, and a revoked agent is shut out",
  SLOW,
  async (t) => {
    const { expect } = t;
    const [head, near, away] = machines(3, t);
    const { firstCa } = await init([head]);
    await head.ok(["up", "--agents", "0"]);
    await invite(head, near);
    const awayToken = await invite(head, away);
    const [, first] = await Promise.all([startAgent(near, "near"), startAgent(away, "away")]);
    const job = await gatedJob(head, ["--require", "name=near"]);
    await job.started(1);
    const old = copyKeys(head.dir);
    const thief = await connectWith(head.dir, loginFor(old.bus, "bus", { kind: "owner" }));
    t.onTestFinished(() => thief.close());
    expect(await countLogins(head.dir, old)).toBe(3);

    // One machine is down throughout.
    first.child.kill("SIGUSR2");
    await first.done;
    const page = readFileSync(join(ROOT, "docs/keys.md"), "utf8");
    const shown = [...page.matchAll(/^root@head# allot (.*)\n([\s\S]*?)\n(?=root@|```)/gm)];
    expect(shown.map(([, command]) => command)).toEqual([
      "rotate bus",
      "rotate ca",
      "rotate status",
    ]);
    for (const [, command, output] of shown) expect(await head.ok(command.split(" "))).toBe(output);
    expect(await countLogins(head.dir, old)).toBe(0);
    await expect(thief.flush()).rejects.toThrow();
    const now = copyKeys(head.dir);
    expect(now.key).not.toBe(old.key);
    expect(new X509Certificate(old.cert).verify(new X509Certificate(now.ca).publicKey)).toBe(false);
    expect(readIssuedCredentials(agentDirOf(near, "near")).authorities).toBe(now.ca);

    // It comes back by its old join file, and a user who has the old ca.pem goes on.
    const second = await startAgent(away, "away");
    const env = { ALLOT_URL: head.url, ALLOT_TOKEN: head.token, ALLOT_CA: firstCa };
    const doomed = await gatedJob(head, ["--require", "name=away"]);
    await doomed.started(1);
    expect(await near.ok(["rotate", "status"], { env })).toBe(
      "ca: replaced once\nbus: replaced once",
    );

    const login = agentCredentials(away.dir, agentDirOf(away, "away"), { joinFile: "join" }).login(
      "bus",
    );
    const stolen = await connectWith(head.dir, login);
    t.onTestFinished(() => stolen.close());
    await head.ok(["token", "revoke", awayToken]);
    expect(await second.done).toMatchObject({
      code: 3,
      stderr: expect.stringContaining("revoked"),
    });
    expect(await head.json(["job", "show", doomed.id])).toMatchObject({ state: "pending" });
    expect(isAlive(doomed.pids()[0])).toBe(false);
    await until(async () => !(await isLetIn(head.dir, login)), "the bus to refuse it", 60_000);
    await expect(stolen.flush()).rejects.toThrow();

    // The journal still opens, and the server starts with the same refusals.
    await kill9(head, pidOf(head, "nats"), pidOf(head, "framework"));
    await head.ok(["up"]);
    expect([await isLetIn(head.dir, login), await countLogins(head.dir, old)]).toEqual([false, 0]);
    job.open();
    await head.ok(["wait", job.id]);
    expect(job.indices()).toEqual([0]);
    const audit = (await head.json(["audit"])).filter(({ action }) => action === "rotateKey");
    expect(audit).toMatchObject(["ca", "bus"].map((target) => ({ target, outcome: "done" })));
  },
);

test.concurrent("three masters: a rotation that is cut off is run again", SLOW, async (t) => {
  const { expect } = t;
  const [node, ...masters] = machines(4, t);
  const [m1, m2, m3] = masters;
  const { hosts, natsPort, routePort } = await init(masters);
  const binary = natsServerBinary({ replicated: true });
  for (const { dir } of masters) t.onTestFinished(await startNatsIn(dir, natsPort, binary));
  const running = masters.map((master) => master.start(["master", "start"]));
  m2.start(["framework", "start", "batch"]);
  await until(() => invite(m1, node), "a leader", 120_000);
  const revoked = await joinAnother(m1, node);
  await startAgent(node, "node");
  const job = await gatedJob(m1, []);
  await job.started(1);
  const old = copyKeys(m1.dir);
  const routes = (keys) =>
    Promise.all(hosts.map((host) => opensRoute(m1.dir, host, routePort, keys)));
  expect([await countLogins(m1.dir, old), await routes(old)]).toEqual([9, [true, true, true]]);

  await until(async () => !(await revoked.servers()).includes(false), "all to let it in");
  await m1.ok(["token", "revoke", revoked.id]);
  const cutOff = m1.start(["rotate", "bus"]);
  await until(() => existsSync(join(m3.dir, "keys.json")), "the new secret to reach the third");
  cutOff.child.kill("SIGKILL");
  running[2].child.kill("SIGKILL");
  await running[2].done;
  expect(await m2.ok(["rotate", "status"])).toMatch(
    /bus: a rotation is unfinished.*\n.*127.0.0.3 does not answer.*grow --replace 127.0.0.3/,
  );
  // The third server hears of it from the other masters, and both secrets are still trusted.
  await until(async () => !(await revoked.servers()).includes(true), "all to refuse it", 60_000);
  expect(await countLogins(m1.dir, old)).toBe(9);
  expect(await m2.run(["rotate", "ca"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("needs every master"),
  });

  const back = m3.start(["master", "start"]);
  await until(() => back.stderr().includes('"started"'), "the third to start");
  expect(await m3.json(["rotate", "bus"])).toMatchObject({ generation: 1, state: "steady" });
  expect(await m2.run(["rotate", "ca"])).toMatchObject({
    stdout: expect.stringContaining("is replaced"),
    code: 0,
  });
  expect([readKeys(m2.dir), readKeys(m3.dir)]).toEqual([readKeys(m1.dir), readKeys(m1.dir)]);
  expect([await countLogins(m1.dir, old), await routes(old)]).toEqual([0, [false, false, false]]);
  const now = copyKeys(m2.dir);
  expect([await countLogins(m1.dir, now), await routes(now)]).toEqual([9, [true, true, true]]);
  job.open();
  await m1.ok(["wait", job.id]);
  expect(job.indices()).toEqual([0]);
});

describeWithRelease("a cluster that the release made", () => {
  test.concurrent("names its old agent and its old server, and goes on", SLOW, async (t) => {
    const { expect } = t;
    const [head, node] = machines(2, t);
    head.bin = node.bin = releaseBin();
    const { firstCa } = await init([head]);
    head.bin = undefined;
    await head.ok(["up", "--agents", "0"]);
    await invite(head, node);
    const first = await startAgent(node, "old");
    const job = await gatedJob(head, []);
    await job.started(1);
    const old = copyKeys(head.dir);
    const waiting = await head.run(["rotate", "ca"]);
    expect(waiting).toMatchObject({ code: 1, stderr: expect.stringContaining("--force") });
    expect(waiting.stdout).toMatch(
      /agent old is of an older allot.*\n.*executor old is of an older/,
    );
    expect(await head.ok(["rotate", "ca", "--force"])).toContain("still trust the old authority");
    expect(readFileSync(join(head.dir, "ca.pem"), "utf8")).not.toBe(readFileSync(firstCa, "utf8"));

    const unread = await head.run(["rotate", "bus"]);
    expect(unread).toMatchObject({ code: 1, stdout: expect.stringContaining("restart it") });
    await kill9(head, pidOf(head, "nats"));
    // As after a crash between the two files of the machine's pair, which a start mends.
    writeFileSync(join(head.dir, "cert.key"), old.key);
    await head.ok(["up"]);
    await until(
      async () => (await head.ok(["rotate", "status"])).includes("executor old"),
      "the old executor to be back",
    );
    expect(await head.ok(["rotate", "bus", "--force"])).toContain("These are off the bus");
    expect(await countLogins(head.dir, old)).toBe(0);

    // A new start renews, by the old authority's word for the new, and the executor follows.
    first.child.kill("SIGTERM");
    await first.done;
    await startAgent(node, "old");
    job.open();
    await head.ok(["wait", job.id]);
    expect(job.indices()).toEqual([0]);
  });
});
