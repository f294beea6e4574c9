/** The upgrade of docs/operating.md: from the release to this checkout, in place, under load. */
import { cpSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { localProcesses } from "../../src/services/local/local.ts";
import { gatedJob, isAlive, lines, pidOf, range } from "../cluster/support.ts";
import { allotBin, folderForTest, ROOT, type TestCluster } from "../support/cluster.ts";
import { describeWithRelease, releaseBin } from "../support/release.ts";
import { until } from "../support/wait.ts";
import { httpOf, list } from "./visible.ts";

const ARRAY_SIZE = 1000;

/** As a build does: no file of the earlier one is left. */
function install(cluster: TestCluster, bin: string): void {
  const folder = join(cluster.root, "installed");
  rmSync(folder, { recursive: true, force: true });
  cpSync(dirname(bin), join(folder, "dist"), { recursive: true });
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }\n');
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  cluster.bin = join(folder, "dist/allot.js");
}

/** Each start of an instance adds a line to the file `name`: its component, and its process. */
function application(cluster: TestCluster, name: string) {
  const service = {
    command: `echo $ALLOT_COMPONENT $$ >> ${name}; exec sleep 600`,
    cwd: cluster.cwd,
    cpus: 0.1,
    service: true,
    ports: ["main"],
    ready: { command: "true" },
  };
  return {
    name,
    type: "transactional",
    components: { db: service, web: { ...service, calls: ["db"] } },
  };
}

describeWithRelease("a cluster of the release", () => {
  test("is upgraded one service at a time, and nothing is disturbed or run twice", {
    timeout: 240_000,
  }, async () => {
    const cluster = folderForTest();
    install(cluster, releaseBin());
    await cluster.ok(["up", "--cpus", "2", "--mem", "4G"]);
    const http = httpOf(cluster);
    const tasks = (job: string) => list(http, `/jobs/${job}/tasks`);
    const starts = (name: string, count: number) =>
      until(() => lines(cluster, name).length >= count, `${count} lines in ${name}`);
    const pidsIn = (name: string) => lines(cluster, name).map((line) => Number(line.split(" ")[1]));

    const long = await gatedJob(cluster, ["--cpus", "0.1", "--retries", "1"]);
    const shop = (await http("POST", "/jobs", application(cluster, "shop"))).id;
    const { id: array } = await http("POST", "/jobs", {
      command: "echo $ALLOT_TASK_INDEX >> array; [ -e hurry ] || sleep 0.5",
      array: `0-${ARRAY_SIZE - 1}%2`,
      cwd: cluster.cwd,
      cpus: 0.1,
      retries: 1,
    });
    await Promise.all([long.started(1), starts("shop", 2), starts("array", 2)]);
    const isReady = ({ state, reason }) => state === "running" && reason === null;
    await until(async () => (await tasks(shop)).every(isReady), "shop to be ready");
    const instances = await tasks(shop);
    const running = [...long.pids(), ...pidsIn("shop")];
    const old = localProcesses(cluster.dir);
    const stillOld = () =>
      old
        .filter(({ pid }) => isAlive(pid))
        .map(({ name, kind }) => (kind === "framework" ? name.replace(/-\d+$/, "") : kind))
        .sort();

    install(cluster, allotBin());
    for (const [kind, name, left] of [
      ["nats", undefined, ["agent", "apps", "batch", "executor", "master"]],
      ["master", undefined, ["agent", "apps", "batch", "executor"]],
      // The new scheduler runs applications too, so `up` stops the old service for those.
      ["framework", "batch", ["agent", "executor"]],
      ["agent", undefined, ["executor"]],
    ] as const) {
      const pid = pidOf(cluster, kind, name);
      process.kill(pid, "SIGTERM");
      await until(() => !isAlive(pid), `${kind} to exit`);
      await cluster.ok(["up"]);
      expect(await cluster.ok(["run", "--cpus", "0.1", "--", "echo", kind])).toBe(kind);
      await starts("array", lines(cluster, "array").length + 3);
      expect(stillOld(), `after ${kind}`).toEqual(left);
      if (kind !== "nats") {
        const { warnings, versions } = await http("GET", "/status");
        const first = versions.filter(({ version }) => version === "0.1.0");
        expect(first.map(({ service }) => service.replace("scheduler", "batch")).sort()).toEqual(
          left.filter((name) => name !== "apps"),
        );
        expect(warnings.map(({ code }) => code)).toEqual(["mixed-versions"]);
      }
      expect(running.filter(isAlive), `after ${kind}`).toEqual(running);
      await expect.poll(() => tasks(shop), { timeout: 30_000 }).toMatchObject(instances);
    }

    writeFileSync(join(cluster.cwd, "hurry"), "");
    long.open();
    await cluster.ok(["wait", array, long.id, "--timeout", "90s"]);
    const indices = lines(cluster, "array").map(Number);
    expect(indices.sort((a, b) => a - b)).toEqual(range(ARRAY_SIZE));
    expect(long.indices()).toEqual([0]);
    expect(lines(cluster, "shop")).toHaveLength(2);
    for (const job of [array, long.id, shop]) {
      expect((await tasks(job)).filter(({ attempts }) => attempts !== 1)).toEqual([]);
    }

    // On the release's executor: the old application is looked after, and a new one runs.
    process.kill(pidsIn("shop")[1], "SIGKILL");
    await starts("shop", 3);
    await cluster.ok(["job", "scale", shop, "web", "2"]);
    await starts("shop", 4);
    const { id: fresh } = await http("POST", "/jobs", application(cluster, "fresh"));
    await starts("fresh", 2);
    await cluster.ok(["cancel", shop]);
    expect(await http("GET", `/jobs/${shop}?wait=60s`)).toMatchObject({ state: "cancelled" });
    expect(pidsIn("shop").filter(isAlive)).toEqual([]);
    expect(stillOld()).toEqual(["executor"]);

    // Last, the executor: the agent replaces it once it is idle.
    await cluster.ok(["cancel", fresh]);
    await until(() => stillOld().length === 0, "the executor to exit");
    expect(await cluster.ok(["run", "--", "echo", "replaced"])).toBe("replaced");
    expect((await http("GET", "/status")).warnings).toEqual([]);
  });
});
