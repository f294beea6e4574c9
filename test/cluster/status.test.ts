import { type ChildProcess, spawn } from "node:child_process";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Api } from "../../src/client/api.ts";
import { readCa, readToken } from "../../src/services/state/folder.ts";
import { initIn } from "../network/support.ts";
import { clusterForTest, folderForTest } from "../support/cluster.ts";
import { NATS_ENV, natsServerBinary } from "../support/nats-binary.ts";
import { OTHER_BUILD, otherBuildIn } from "../support/other-build.ts";
import { until } from "../support/wait.ts";
import { all, apiOf, expectRanOnce, gatedJob, isAlive, kill9, pidOf } from "./support.ts";

const codesOf = ({ warnings }) => warnings.map(({ code }) => code);
const statesOf = (members) => members.map(({ state }) => state);

test("an embedded cluster has a health check, drains at a set time, and says so", async () => {
  const flags = [
    "--health-check",
    'sleep 0.5; test $ALLOT_AGENT != agent-3 || { echo "no fan"; false; }',
  ];
  const cluster = await clusterForTest({ bus: "embedded", agents: 3, flags });
  const api = apiOf(cluster);
  expect((await api.fullStatus()).warnings).toEqual([
    { code: "agents-unhealthy", message: expect.stringContaining("(agent-3: no fan)") },
  ]);
  const version = expect.stringMatching(/^\d+\.\d+\.\d+\+[0-9a-f]{8}$/);
  expect(await cluster.json(["status"])).toMatchObject({
    masters: [{ name: "master-1", state: "leading", version }],
    schedulers: [{ name: "batch", state: "active", version }],
    replicas: [],
  });

  const drain = await cluster.run(["agent", "drain", "agent-1", "nobody", "agent-2", "--at", "1h"]);
  expect([drain.code, drain.stdout.match(/will be drained at/g).length]).toEqual([2, 2]);
  expect(await cluster.ok(["agent", "list"])).toMatch(/DRAINS AT.*VERSION/);
  expect(await cluster.ok(["run", "--time-limit", "5m", "--", "echo", "in time"])).toBe("in time");
  const { reasons } = await api.plan({ command: "true", timeLimit: "2h" });
  expect(reasons).toMatchObject([{ code: "drain" }]);
  await cluster.ok(["slurm", "install", cluster.cwd]);
  const sinfo = spawn(join(cluster.cwd, "sinfo"), ["-hR"], { env: cluster.env });
  expect((await all(sinfo.stdout)).join("")).toMatch(/drain at [\d-]+T[\d:]+ .*agent-\[1-2\]/);
  await expect(api.drainAgent("agent-1", undefined, "2020-01-01")).rejects.toThrow("has passed");

  const resumed = await cluster.json(["agent", "resume", "agent-1", "agent-3"]);
  expect(resumed.map(({ state, drainAt }) => drainAt ?? state)).toEqual(["active", "active"]);
});

test("another build is mixed versions, and its agent replaces the executor once it is idle", async () => {
  const cluster = await clusterForTest();
  const api = apiOf(cluster);
  const { masters, replicas, warnings } = await api.fullStatus();
  expect([statesOf(replicas), warnings]).toEqual([["current"], []]);
  const job = await gatedJob(cluster, []);
  await job.started(1);
  const [old, executor] = [masters[0].version, pidOf(cluster, "executor")];
  const versions = async () =>
    (await all(api.listAgents())).flatMap((one) => [one.version, one.executorVersion]);

  cluster.bin = otherBuildIn(join(cluster.root, "installed"), old);
  await kill9(cluster, pidOf(cluster, "agent"));
  await cluster.ok(["up"]);
  const fresh = expect.stringContaining(OTHER_BUILD);
  await expect.poll(versions, { timeout: 30_000 }).toEqual([fresh, old]);
  expect(await cluster.ok(["status"])).toContain(`${old} on 1 master, 1 scheduler, 1 executor`);

  job.open();
  await expectRanOnce(cluster, job, 1);
  await until(() => !isAlive(executor), "the old executor to exit");
  expect(await cluster.ok(["run", "--", "echo", "replaced"])).toBe("replaced");
  expect(await versions()).toEqual([fresh, fresh]);
});

test("on three machines, it names what is missing, and answers with no leader or quorum", async () => {
  const cluster = folderForTest();
  const hosts = ["127.0.0.1", "127.0.0.2", "127.0.0.3"];
  const { dir, port } = await initIn(join(cluster.root, "made"), hosts);
  const nats = natsServerBinary({ replicated: true });
  const machines = hosts.map((host): ChildProcess[] => {
    const cwd = join(cluster.root, "made", host);
    const env = { ALLOT_DIR: cwd };
    return [
      spawn(nats, ["-c", "nats.conf"], { cwd, env: NATS_ENV, stdio: "ignore" }),
      cluster.start(["master", "start"], { env }).child,
      cluster.start(["framework", "start", "batch"], { env }).child,
    ];
  });
  const urls = [`https://127.0.0.1:${port}`];
  const api = new Api({ urls, token: readToken(dir), ca: readCa(dir) });
  onTestFinished(() => api.close());
  const statusWith = (...codes: string[]) =>
    until(async () => {
      const status = await api.fullStatus();
      if (String(codesOf(status)) === String(codes)) return status;
      throw new Error(JSON.stringify(status.warnings));
    }, `the warnings [${codes}]`);

  const whole = await statusWith();
  expect(statesOf(whole.masters).sort()).toEqual(["leading", "standby", "standby"]);
  expect(statesOf(whole.schedulers).sort()).toEqual(["active", "standby", "standby"]);
  const version = expect.stringMatching(/^2\./);
  expect(whole.replicas).toMatchObject(hosts.map((host) => ({ host, state: "current", version })));

  for (const child of machines[2]) child.kill("SIGKILL");
  const { warnings } = await statusWith("master-missing", "scheduler-missing", "replica-missing");
  for (const { message } of warnings) expect(message).toContain("on 127.0.0.3 does not answer");

  // Without a quorum in NATS, a master that starts cannot take the lead.
  for (const child of [...machines[1], ...machines[0].slice(1)]) child.kill("SIGKILL");
  await until(() => machines[0][1].signalCode, "the first master to end");
  const env = { ALLOT_DIR: dir };
  cluster.start(["master", "start"], { env });
  await until(async () => (await api.fullStatus()).leader === null, "an answer with no leader");
  const { code, stdout } = await cluster.run(["status", "--json"], { env });
  const alone = JSON.parse(stdout);
  expect([code, ...codesOf(alone).slice(0, 2)]).toEqual([3, "no-leader", "no-scheduler"]);
  expect(statesOf(alone.masters)).toEqual(["standby", "missing", "missing"]);
  expect(statesOf(alone.replicas)).toEqual(["current", "missing", "missing"]);
});
