import { expect, test } from "vitest";
import { clusterForTest } from "../support/cluster.ts";
import { until } from "../support/wait.ts";
import { follow } from "./manual.ts";
import { save } from "./support.ts";

test("shares and models reach tasks from flags, job files and Slurm's lines", async () => {
  const cluster = await clusterForTest({ cpus: 1 });
  const flags = ["--name", "gpu", "--cpus", "4", "--gpus", "2", "--gpu-type", "NVIDIA A100"];
  cluster.start(["agent", "start", ...flags]);
  await until(async () => (await cluster.json(["agent", "list"])).length === 2, "the agent");
  follow(cluster, "gpus.md");

  const echo = "echo $CUDA_VISIBLE_DEVICES";
  save(cluster, "job.yaml", `command: ${echo}\ngpus: 0.001\ngpuType: [T4, a100]\n`);
  save(cluster, "job.sh", `#!/bin/sh\n#SBATCH --gres=gpu:a100:2\n${echo}\n`);
  expect(await cluster.ok(["run", "job.yaml"])).toMatch(/^[^,\s]+$/);
  expect(await cluster.json(["plan", "job.sh"])).toMatchObject({ impossible: false });
  const other = await cluster.run(["plan", "--gpu-type", "a10", "job.sh"]);
  expect(other.stdout + other.stderr).toMatch(/of type a10.*the models are NVIDIA A100/s);

  await cluster.ok(["role", "set", "small", "--limit", "gpus=1.5"]);
  for (const [args, problem] of [
    [["submit", "--gpus", "1.5", "--", "true"], /neither a part of one GPU/],
    [["submit", "--gpu-type", "a100", "--", "true"], /needs a number of GPUs/],
    [["agent", "start", "--gpus", "0.5"], /GPUs are whole/],
  ] as const) {
    expect(await cluster.run([...args])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(problem),
    });
  }
});
