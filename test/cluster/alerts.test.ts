/** Real Prometheus watches a real cluster, to which each alert's cause then happens. */
import { execFileSync, spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { parse } from "yaml";
import { Api } from "../../src/client/api.ts";
import { roomOf } from "../../src/runtime/disk-room.ts";
import { readCa } from "../../src/services/state/folder.ts";
import { renewCertificate } from "../../src/services/trust/init.ts";
import { initIn } from "../network/support.ts";
import { folderForTest, ROOT, type TestCluster } from "../support/cluster.ts";
import { smallDisk } from "../support/disks.ts";
import { freePorts } from "../support/nats-server.ts";
import { otherBuildIn } from "../support/other-build.ts";
import { describeWith, until } from "../support/wait.ts";
import { kill9, pidOf } from "./support.ts";

const { groups } = parse(readFileSync(join(ROOT, "deploy/alerts.yaml"), "utf8"));
/** As shipped but for their patience: none has to last, and a day's wait is one of 2 s. */
const RULES = groups[0].rules.map(({ for: _, expr, ...rule }) => ({
  ...rule,
  expr: expr.replace("> 86400", "> 2"),
}));
/** A scrape of a broken cluster takes 4 s, so each master is several targets that take turns. */
const TURNS = 4;

async function startPrometheus({ root, dir, urls }: TestCluster, token: string) {
  const [port] = await freePorts(1);
  const targets = urls.flatMap((url) =>
    Array.from({ length: TURNS }, (_, turn) => ({
      targets: [new URL(url).host],
      labels: { turn: `${turn}` },
    })),
  );
  const scraping = {
    job_name: "allot",
    scheme: "https",
    tls_config: { ca_file: join(dir, "ca.pem") },
    authorization: { credentials: token },
    static_configs: targets,
  };
  const global = { scrape_interval: "5s", scrape_timeout: "5s", evaluation_interval: "250ms" };
  const config = { global, rule_files: ["rules.json"], scrape_configs: [scraping] };
  writeFileSync(
    join(root, "rules.json"),
    JSON.stringify({ groups: [{ name: "a", rules: RULES }] }),
  );
  writeFileSync(join(root, "prometheus.yml"), JSON.stringify(config));
  const flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"];
  const child = spawn("prometheus", [...flags, `--web.listen-address=127.0.0.1:${port}`], {
    cwd: root,
    stdio: "ignore",
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  return async (query: string) => {
    const url = `http://127.0.0.1:${port}/api/v1/query?${new URLSearchParams({ query })}`;
    return (await (await fetch(url)).json()).data.result;
  };
}

/** Four services in four kinds of trouble, and a role that waits for what another has taken. */
async function submitTroubles(api: Api): Promise<void> {
  const service = { type: "big-data", service: true, cpus: 0.1, command: "exec sleep 600" };
  const update = { rollback: false };
  await api.submit({ command: "sleep 600", cpus: 2, role: "first" });
  const { id } = await api.submit({ ...service, update });
  await api.submit({ ...service, ready: { command: "false" } });
  await api.submit({ ...service, count: 2, ready: { command: "test $ALLOT_TASK_INDEX = 0" } });
  await api.submit({ ...service, count: 3, command: "false" });
  await until(async () => (await api.showJob(id)).counts.running === 1, "a service to update");
  await api.services.roll(id, { ...service, update, command: "false" });
  await api.submit({ command: "true", cpus: 3, role: "second" });
}

/** Each leader is paused until the other has taken over. */
async function unseatLeaders(cluster: TestCluster, apis: readonly Api[]): Promise<void> {
  for (let round = 0; round < 5; round++) {
    const { leader } = await apis[0].status();
    const pid = pidOf(cluster, "master", leader);
    process.kill(pid, "SIGSTOP");
    const other = apis[leader === "master-1" ? 1 : 0];
    await until(async () => (await other.status()).leader !== leader, "a new leader");
    process.kill(pid, "SIGCONT");
    await until(async () => (await apis[0].status()).leader !== leader, "the old one to give way");
  }
}

describeWith("Prometheus", ["root", "prometheus", "fallocate"], () => {
  test("is quiet while all is well, and fires each shipped alert on its cause", async () => {
    const disk = smallDisk(400);
    const cluster = folderForTest();
    const { dir } = await initIn(join(disk, "made"));
    cluster.useFolder(dir);
    await cluster.ok(["up", "--masters", "2", "--cpus", "4", "--agent-lost-after", "10s"]);
    const { token } = await cluster.json([
      "token",
      "create",
      "--user",
      "prometheus",
      "--read-only",
    ]);
    const query = await startPrometheus(cluster, token);
    const apis = cluster.urls.map(
      (url) => new Api({ urls: [url], token: cluster.token, ca: readCa(dir) }),
    );
    onTestFinished(() => void apis.map((one) => one.close()));
    const [api] = apis;
    const { masters } = await api.fullStatus();
    const otherBuild = otherBuildIn(join(cluster.root, "installed"), masters[0].version);

    const fired = new Set<string>();
    const alertsOf = async (expr: string): Promise<string[]> =>
      (await query(expr)).map(({ metric }) => metric.alertname.replace("Allot", ""));
    /** None of them may fire just before the cause, and each must after it. */
    async function expectAlerts(names: string, cause: () => Promise<unknown>): Promise<void> {
      const wanted = names.split(/\s+/);
      const firing = async () => (await alertsOf("ALERTS")).filter((one) => wanted.includes(one));
      await expect.poll(firing, { timeout: 60_000 }).toEqual([]);
      const sinceMs = Date.now();
      await cause();
      const unseen = async () => {
        const seen = await alertsOf(`last_over_time(ALERTS[${Date.now() - sinceMs}ms])`);
        return wanted.filter((one) => !seen.includes(one));
      };
      await expect.poll(unseen, { timeout: 60_000, interval: 100 }).toEqual([]);
      for (const name of wanted) fired.add(`Allot${name}`);
    }

    await until(async () => (await query("allot_warnings")).length > 0, "a first scrape");
    expect(await alertsOf("last_over_time(ALERTS[1h])")).toEqual([]);

    await expectAlerts(
      `ServiceDown ServiceLacksInstances ServiceRestartsOften UpdateStuck JobWaitsLong
       RoleUnderItsShare CertificateEnding AgentsUnhealthy MixedVersions LeaderChangesOften`,
      async () => {
        await submitTroubles(api);
        vi.useFakeTimers({ toFake: ["Date"], now: Date.now() - 700 * 86_400_000 });
        await renewCertificate(dir, "127.0.0.1").finally(() => vi.useRealTimers());
        cluster.bin = otherBuild;
        cluster.start([
          "agent",
          "start",
          "--name",
          "odd",
          "--cpus",
          "0.1",
          "--health-check",
          "false",
        ]);
        cluster.bin = undefined;
        await unseatLeaders(cluster, apis);
      },
    );

    await expectAlerts(
      "AgentsSilent TasksLost DiskFilling MasterDown MasterMissing SchedulerMissing",
      async () => {
        const bytes = roomOf(dir).freeBytes - 90 * 2 ** 20;
        execFileSync("fallocate", ["-l", `${bytes}`, join(disk, "filler")]);
        const { schedulers } = await api.fullStatus();
        const standby = schedulers.find(({ state }) => state === "standby");
        const victims = [
          pidOf(cluster, "agent", "odd"),
          pidOf(cluster, "executor", "agent-1"),
          pidOf(cluster, "master", "master-2"),
          pidOf(cluster, "framework", standby.name),
        ];
        await kill9(cluster, ...victims);
      },
    );
    const warnings = async () => JSON.stringify((await api.fullStatus()).warnings);
    await expect
      .poll(warnings, { timeout: 60_000 })
      .toMatch(/low on disk \(agent-1: \d+ MiB free.*master master-1 is low on disk/);

    await expectAlerts("ReplicaMissing NoLeader BatchFrameworkDown", () =>
      kill9(cluster, pidOf(cluster, "nats")),
    );
    expect(fired).toEqual(new Set(RULES.map(({ alert }) => alert)));
    // `down` would wait for NATS.
    for (const { pid } of cluster.survivors()) process.kill(pid, "SIGKILL");
  });
});
