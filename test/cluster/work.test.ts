import { createHash } from "node:crypto";
import { once } from "node:events";
import { createReadStream, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { localProcesses } from "../../src/services/local/local.ts";
import { clusterForTest, folderForTest } from "../support/cluster.ts";
import { until } from "../support/wait.ts";
import { all, apiOf, expectSuccess, lines, range } from "./support.ts";

function memoryMiB(pid: number, field: "VmRSS" | "VmHWM"): number {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  return Number(status.match(new RegExp(`${field}:\\s*(\\d+)`))?.[1]) / 1024;
}

describe("running work", () => {
  test("an array of 2,000 on three agents runs each index exactly once", async () => {
    const cluster = await clusterForTest({ agents: 3 });
    const script = 'echo "$ALLOT_TASK_INDEX $ALLOT_AGENT" >> ran';
    const id = await cluster.ok(["submit", "--array", "0-1999", "--", "sh", "-c", script]);
    await expectSuccess(cluster, id);

    const ran = lines(cluster, "ran").map((line) => line.split(" "));
    expect(ran.map(([index]) => Number(index)).sort((a, b) => a - b)).toEqual(range(2000));
    expect(new Set(ran.map(([, agent]) => agent)).size).toBe(3);
    const recorded = (await all(apiOf(cluster).listTasks(id))).map((t) => `${t.index} ${t.agent}`);
    expect(recorded.sort()).toEqual(lines(cluster, "ran").sort());
  });

  test("200 MB of binary output arrives intact, and no service grows by 100 MB", async () => {
    const cluster = await clusterForTest();
    const services = localProcesses(cluster.dir);
    const before = services.map(({ pid }) => memoryMiB(pid, "VmRSS"));

    const script = "head -c 200000000 /dev/urandom | tee copy";
    const child = cluster.spawn(["run", "--", "sh", "-c", script]);
    const closed = once(child, "close");
    const digest = async (stream: AsyncIterable<Buffer>) => {
      const hash = createHash("sha1");
      let bytes = 0;
      for await (const chunk of stream) {
        hash.update(chunk);
        bytes += chunk.length;
      }
      return { bytes, hash: hash.digest("hex") };
    };
    const received = await digest(child.stdout);
    expect((await closed)[0]).toBe(0);
    expect(received.bytes).toBe(200_000_000);
    expect(received).toEqual(await digest(createReadStream(join(cluster.cwd, "copy"))));
    for (const [index, { kind, pid }] of services.entries()) {
      expect((memoryMiB(pid, "VmHWM") - before[index]) * 2 ** 20, kind).toBeLessThan(100e6);
    }
  });

  test("run with no cluster passes on output and exit code, and leaves nothing", async () => {
    const folder = folderForTest();
    const script = "sleep 600 & cat /proc/self/cgroup > cgroups; echo hi; exit 7";
    const { code, stdout } = await folder.run(["run", "--", "sh", "-c", script]);
    expect({ code, stdout }).toEqual({ code: 7, stdout: "hi\n" });
    expect(folder.survivors()).toEqual([]);
    expect(readdirSync(join(folder.root, "tmp"))).toEqual([]);
    expect(readdirSync(folder.root).sort()).toEqual(["cwd", "home", "tmp"]);

    const own = readFileSync("/proc/self/cgroup", "utf8").split("\n");
    for (const line of lines(folder, "cgroups").filter((line) => !own.includes(line))) {
      const [, controllers, path] = line.split(":");
      const made = path.replace(/(\/allot[^/]*)\/.*/, "$1");
      expect(existsSync(join("/sys/fs/cgroup", controllers, made)), line).toBe(false);
    }
  });

  test("an embedded cluster loads no NATS client", async () => {
    const folder = folderForTest();
    const loadsClient = async (args: string[]) => {
      const reports = join(folder.cwd, args[0]);
      await folder.ok(args, { env: { NODE_V8_COVERAGE: reports } });
      const [report] = readdirSync(reports);
      return JSON.parse(readFileSync(join(reports, report), "utf8"))
        .result.filter(({ url }) => url.startsWith("file:"))
        .some(({ url }) => readFileSync(new URL(url), "utf8").includes("NATS/1.0"));
    };
    expect(await loadsClient(["run", "--", "true"])).toBe(false);
    expect(await loadsClient(["up"])).toBe(true);
  });

  test("services started one by one make a cluster, and down stops them all", async () => {
    const folder = folderForTest();
    const master = folder.start(["master", "start"]);
    await until(() => folder.url, "the master's gateway");
    const batch = folder.start(["framework", "start", "batch"]);
    const agent = folder.start(["agent", "start", "--name", "solo", "--attribute", "rack=7"]);

    const echo = ["sh", "-c", "echo $ALLOT_AGENT"];
    expect(await folder.ok(["run", "--require", "rack=7", "--", ...echo])).toBe("solo");
    await folder.ok(["down"]);
    for (const service of [master, batch, agent]) {
      const { code, stderr } = await service.done;
      expect(code).toBe(0);
      for (const line of stderr.trim().split("\n")) expect(JSON.parse(line)).toHaveProperty("msg");
    }
    expect(folder.survivors()).toEqual([]);
  });
});
