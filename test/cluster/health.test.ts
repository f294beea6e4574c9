import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { withPortCheck } from "../../src/host/layers/ports.ts";
import { ASSIGNED_PORTS, FIRST_PORT } from "../../src/protocol/demand.ts";
import { clusterForTest } from "../support/cluster.ts";
import { describeWith, until } from "../support/wait.ts";
import { pidOf } from "./support.ts";

const agentNamed = async (cluster, name) =>
  (await cluster.json(["agent", "list"])).find((agent) => agent.name === name);

async function expectAllAtFirstAttempt(cluster, count: number, command: string[]) {
  const job = await cluster.ok(["submit", "--array", `1-${count}`, "--", ...command]);
  await cluster.run(["wait", job]);
  const tasks = await cluster.json(["task", "list", job]);
  const ends = tasks.map(({ state, attempts, message }) => `${state} ${attempts} ${message}`);
  expect([ends.length, ...new Set(ends)]).toEqual([count, "succeeded 1 null"]);
}

describeWith("an agent with a full disk", ["root", "mount"], () => {
  test("costs no task anything, says why, and comes back", async () => {
    const cluster = await clusterForTest();
    const disk = join(cluster.dir, "agents", "small");
    mkdirSync(disk);
    execFileSync("mount", ["-t", "tmpfs", "-o", "size=64m", "tmpfs", disk]);
    onTestFinished(() => void spawnSync("umount", ["--lazy", disk]));
    cluster.start(["agent", "start", "--name", "small", "--cpus", "2"]);
    const isActive = async () => (await agentNamed(cluster, "small"))?.state === "active";
    await until(isActive, "the agent");
    spawnSync("dd", ["if=/dev/zero", `of=${join(disk, "filler")}`, "bs=4k"]);

    await expectAllAtFirstAttempt(cluster, 200, ["true"]);
    await cluster.ok(["submit", "--require", "name=small", "--array", "1-200", "--", "true"]);
    await until(async () => !(await isActive()), "the agent to notice");
    expect(await cluster.ok(["agent", "list"])).toMatch(/^small +unhealthy .*(ENOSPC|room|space)/m);
    rmSync(join(disk, "filler"));
    await cluster.ok(["wait", "last"]);
    await until(isActive, "the agent to recover");
  });
});

describeWith("an agent with 128 descriptors", ["prlimit"], () => {
  test("runs as many tasks at once as it can, and fails none", async () => {
    const cluster = await clusterForTest({ cpus: 200 });
    const executor = pidOf(cluster, "executor", "agent-1");
    execFileSync("prlimit", ["--nofile=128:128", `--pid=${executor}`]);
    await expectAllAtFirstAttempt(cluster, 300, ["sleep", "0.3"]);
  });
});

test("a task does not start while another program holds its assigned port", async () => {
  const holder = createServer().on("error", () => {});
  onTestFinished(() => void holder.close());
  let port = FIRST_PORT + ASSIGNED_PORTS;
  while (!holder.listening) holder.listen(--port);
  const heard = [];
  const inner = { attach() {}, perform: (effect) => heard.push(effect), async close() {} };
  const host = withPortCheck(inner);
  host.attach((input) => heard.push(input));
  const spawn = (task) =>
    host.perform({ type: "spawn", process: { framework: "f", task, ports: [port] } });

  spawn("first");
  await until(() => heard.length > 0, "an answer");
  expect(heard.splice(0)[0]).toMatchObject({ type: "exited", exit: { reason: "port-in-use" } });
  holder.close();
  spawn("second");
  await until(() => heard.length > 0, "an answer");
  expect(heard).toMatchObject([{ type: "spawn" }]);
});
