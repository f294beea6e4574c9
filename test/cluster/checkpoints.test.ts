import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { clusterForTest } from "../support/cluster.ts";
import { until } from "../support/wait.ts";

const example = (name) =>
  fileURLToPath(new URL(`../../examples/checkpoints/${name}`, import.meta.url));

/** The steps that the examples have done, as they log them: `agent step`. */
function stepsIn(cluster) {
  const path = join(cluster.cwd, "steps");
  const lines = existsSync(path) ? readFileSync(path, "utf8").trim().split("\n") : [];
  return lines
    .map((line) => line.split(" "))
    .map(([agent, step]) => ({ agent, step: Number(step) }));
}

async function submit(cluster, flags, program, steps) {
  const args = [
    "submit",
    ...flags,
    "--stderr",
    "steps",
    "--",
    process.execPath,
    example(program),
    `${steps}`,
  ];
  const job = (await cluster.run(args)).stdout.trim();
  await until(() => stepsIn(cluster).length >= 5, "the first steps");
  return job;
}

async function expectUndisturbedResult(cluster, job, steps) {
  expect((await cluster.run(["wait", job])).code).toBe(0);
  expect(stepsIn(cluster).map(({ step }) => step)).toEqual(
    Array.from({ length: steps }, (_, i) => i + 1),
  );
  expect((await cluster.run(["logs", job])).stdout).toBe(`sum ${(steps * (steps + 1)) / 2}\n`);
}

const tasksOf = async (cluster, job) =>
  JSON.parse((await cluster.run(["task", "list", job, "--json"])).stdout);

test("a counting task is suspended for an interactive job, and resumed", async () => {
  const cluster = await clusterForTest({ cpus: 1 });
  const job = await submit(cluster, [], "count.mjs", 150);
  writeFileSync(join(cluster.cwd, "peek.sh"), "sleep 0.2; wc -l <steps; sleep 0.3; wc -l <steps");
  const { stdout } = await cluster.run(["run", "--interactive", "--", "sh", "peek.sh"]);
  const [first, second] = stdout.trim().split("\n").map(Number);
  expect([second, first < 150]).toEqual([first, true]);
  await expectUndisturbedResult(cluster, job, 150);
  expect(await tasksOf(cluster, job)).toMatchObject([{ attempts: 1, preemptions: 1 }]);
});

describe.each(["embedded", "nats"])("on a cluster that is %s", (bus) => {
  test("a drain checkpoints a counting task, which goes on on another agent", async () => {
    const cluster = await clusterForTest({ agents: 2, cpus: 1, bus });
    const job = await submit(cluster, ["--on-preempt", "checkpoint"], "count.mjs", 150);
    await cluster.run(["agent", "drain", stepsIn(cluster)[0].agent]);
    await expectUndisturbedResult(cluster, job, 150);
    expect(new Set(stepsIn(cluster).map(({ agent }) => agent)).size).toBe(2);
  });
});

test("a gang that passes messages round a ring is checkpointed and resumed as one", async () => {
  const cluster = await clusterForTest({ agents: 2, cpus: 3 });
  const job = await submit(cluster, ["--gang", "3", "--on-preempt", "checkpoint"], "ring.mjs", 150);
  await cluster.run(["agent", "drain", stepsIn(cluster)[0].agent]);
  await expectUndisturbedResult(cluster, job, 150);
  expect(await tasksOf(cluster, job)).toMatchObject(Array(3).fill({ attempts: 2, preemptions: 1 }));
});
