import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { shell } from "../cli/support.ts";
import { kill9, pidOf } from "../cluster/support.ts";
import { folderForTest, ROOT } from "../support/cluster.ts";
import { criuBinary } from "../support/criu.ts";
import { describeWith, until } from "../support/wait.ts";
import { CONTAINER_NEEDS, makeRoot } from "./image.ts";

/** The image `tools` is added by the manual's own example. */
async function startCluster(agents) {
  const cluster = folderForTest();
  cluster.env.ALLOT_CRIU = criuBinary();
  await cluster.ok(["up", "--agents", String(agents), "--cpus", "1", "--mem", "1G"]);
  const root = makeRoot(join(cluster.cwd, "rootfs"));
  const manual = readFileSync(join(ROOT, "docs/containers.md"), "utf8");
  const example = shell(cluster, `set -e\n${/^```sh\n(.*?)^```/ms.exec(manual)[1]}`);
  const submit = (script) => cluster.ok(["submit", "--image", "tools", "--", "sh", "-c", script]);
  return { cluster, root, example, submit };
}

function filesNamed(cluster, name) {
  const paths = readdirSync(join(cluster.dir, "agents"), { recursive: true, encoding: "utf8" });
  const found = paths.filter((path) => new RegExp(`/sandboxes/[^/]+/${name}$`).test(path));
  return found.map((path) => join(cluster.dir, "agents", path));
}

describeWith("containers on a cluster", CONTAINER_NEEDS, () => {
  beforeAll(() => void criuBinary(), 300_000);

  test("see only their image and sandbox, and are adopted after an agent's restart", async () => {
    const { cluster, root, example, submit } = await startCluster(1);
    const added = ["dev", "etc", "proc", "sandbox", "sys", "tmp"];
    expect(example.stdout).toContain(`${[...readdirSync(root), ...added].sort().join("\n")}\n`);

    const id = await submit(
      "touch gate; while [ -e gate ]; do sleep 0.05; done; echo done; exit 42",
    );
    const gate = await until(() => filesNamed(cluster, "gate")[0], "the container");
    await kill9(cluster, pidOf(cluster, "agent"));
    await cluster.ok(["up"]);
    rmSync(gate);
    await cluster.run(["wait", id]);
    expect(await cluster.json(["task", "list", id])).toMatchObject([{ exitCode: 42, attempts: 1 }]);
    expect(await cluster.ok(["logs", id])).toBe("done");
  });

  test("are moved by a drain, and count on from where they were", async () => {
    const { cluster, submit } = await startCluster(2);
    const id = await submit(
      "i=0; until [ -e stop ]; do i=$((i + 1)); echo $i >>count; sleep 0.02; done; cat count",
    );
    const first = await until(() => filesNamed(cluster, "count")[0], "the counter");
    const [{ agent }] = await cluster.json(["task", "list", id]);
    await cluster.ok(["agent", "drain", agent]);
    const second = await until(
      () => filesNamed(cluster, "count").find((path) => path !== first),
      "the move",
    );
    const before = readFileSync(first, "utf8");
    await until(() => readFileSync(second, "utf8").length > before.length, "it to count on");
    writeFileSync(join(second, "../stop"), "");
    await cluster.ok(["wait", id]);

    const [task] = await cluster.json(["task", "list", id]);
    expect(task.preemptions).toBe(1);
    expect(task.agent).not.toBe(agent);
    const counted = (await cluster.ok(["logs", id])).split("\n").map(Number);
    expect(counted).toEqual(counted.map((_, index) => index + 1));
    expect(counted.length).toBeGreaterThan(before.trim().split("\n").length);
  });
});
