import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { clusterForTest } from "../support/cluster.ts";
import { until } from "../support/wait.ts";

test("output is read from the store once its agent is gone", async () => {
  const cluster = await clusterForTest();
  const script = "echo out $ALLOT_TASK_INDEX; echo err >&2";
  const job = await cluster.ok(["submit", "--array", "1-20", "--", "sh", "-c", script]);
  await cluster.ok(["wait", job]);
  const { processes } = await cluster.json(["up"]);
  process.kill(processes.find(({ kind }) => kind === "agent").pid, "SIGKILL");
  const { stdout, stderr } = await until(async () => {
    const logs = await cluster.run(["logs", job]);
    return !logs.stderr.includes("missing") && logs;
  }, "the copies");
  const lines = Array.from({ length: 20 }, (_, at) => `out ${at + 1}`);
  expect(stdout.trim().split("\n").sort()).toEqual(lines.sort());
  expect(stderr).toBe("err\n".repeat(20));
}, 120_000);

test("components that would share a file are refused, and {component} parts them", async () => {
  const cluster = await clusterForTest({ bus: "embedded" });
  const run = (stdout: string) => {
    const components = { a: { command: "echo A", stdout }, b: { command: "echo B", stdout } };
    writeFileSync(`${cluster.cwd}/job.json`, JSON.stringify({ components }));
    return cluster.run(["run", "job.json"]);
  };
  expect((await run("out-{job}-{index}")).stderr).toMatch(/overwrite.*\{component\}/);
  expect((await run("out/{component}-{job}")).code).toBe(0);
  const read = (name: string) => readFileSync(`${cluster.cwd}/out/${name}-1`, "utf8");
  expect([read("a"), read("b")]).toEqual(["A\n", "B\n"]);
});
