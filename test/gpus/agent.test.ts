import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { clusterForTest } from "../support/cluster.ts";
import { until } from "../support/wait.ts";
import { A100, installNvidiaSmi, T4, uuidOf } from "./stand-in.ts";

const CARDS = [
  { ...T4, uuid: uuidOf(0), minor: 200 },
  { ...A100, uuid: uuidOf(1), minor: 201 },
];

test("an agent offers the GPUs that it finds, and withdraws one that falls off the bus", async () => {
  const cluster = await clusterForTest({ agents: 0 });
  const env = { PATH: installNvidiaSmi(cluster.root, CARDS) };
  cluster.start(["agent", "start", "--name", "mixed", "--cpus", "2"], { env });
  const agent = async () => (await cluster.json(["agent", "list"]))[0];
  const given = (...flags) =>
    cluster.ok(["run", ...flags, "--", "printenv", "CUDA_VISIBLE_DEVICES"]);
  await until(agent, "the agent to register");
  expect(await given("--gpus", "1", "--gpu-type", "t4")).toBe(uuidOf(0));
  await cluster.ok(["slurm", "install", `${cluster.root}/bin`]);
  const slurm = (name, ...args) =>
    execFileSync(`${cluster.root}/bin/${name}`, args, { env: cluster.env, encoding: "utf8" });
  expect(slurm("sinfo", "-ho", "%G")).toBe("gpu:tesla_t4:1,gpu:a100-sxm4-80gb:1\n");
  expect(slurm("srun", "--gres=gpu:tesla_t4:1", "printenv", "CUDA_VISIBLE_DEVICES")).toBe(
    `${uuidOf(0)}\n`,
  );

  const job = await cluster.ok([
    "submit",
    "--gpus",
    "0.25",
    "--gpu-type",
    "a100",
    "--",
    "sleep",
    "600",
  ]);
  await until(
    async () => (await cluster.json(["job", "show", job])).state === "running",
    "the job",
  );
  installNvidiaSmi(cluster.root, [{ ...CARDS[0], isOffTheBus: true }, CARDS[1]]);
  await until(async () => (await agent()).total.gpus === 1, "the withdrawal", 60_000);
  expect((await agent()).gpus).toMatchObject([
    { model: T4.model, problem: expect.stringMatching(/^Unable to determine/) },
    { model: A100.model, memoryMiB: 81920, uuid: uuidOf(1), used: 0.25 },
  ]);
  expect(await cluster.ok(["agent", "list"])).toMatch(
    /1 x Tesla T4.*GPU 0 is withdrawn: Unable to/,
  );
  expect(await given("--gpus", "0.5")).toBe(uuidOf(1));
  expect(await cluster.json(["task", "list", job])).toMatchObject([
    { state: "running", attempts: 1 },
  ]);
});
