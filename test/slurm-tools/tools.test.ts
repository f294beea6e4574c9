/** Tools that were written for Slurm, as they are, through allot's commands. */
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type SlurmCluster, startSlurmCluster } from "../slurm/cluster.ts";
import { describeWith, until } from "../support/wait.ts";

/** It has submitit and dask-jobqueue. See .ci/with-slurm-tools. */
const PYTHON = process.env.ALLOT_TEST_PYTHON;
const own = (name: string) => join(import.meta.dirname, name);

let slurm: SlurmCluster;
beforeAll(async () => {
  slurm = await startSlurmCluster();
});
afterAll(() => slurm?.cluster.close());

test.concurrent.for([
  ["time_limit", [1, "1"]],
  ["signal", [1, "1"]],
  ["one", [1024, "COMPLETED"]],
  ["array", [0, 1, 4, 9, 16]],
  [
    "ranks",
    [
      [0, 2, 0, 2],
      [1, 2, 1, 2],
    ],
  ],
  ["cancel", "CANCELLED"],
] as const)("submitit: %s", async ([name, result], { expect }) => {
  expect(JSON.parse(await slurm.ok(`${PYTHON} ${own("submitit_cases.py")} ${name}`))).toEqual(
    result,
  );
});

test("dask-jobqueue computes on workers that it starts as jobs, and cancels", async () => {
  const [total, jobs] = JSON.parse(await slurm.ok(`${PYTHON} ${own("dask_sum.py")}`));
  expect(total).toBe(328_350);
  const ends = () => slurm.ok(`sacct -nPX -j ${jobs} -o JobName,NodeList,State`);
  await until(async () => !(await ends()).includes("RUNNING"), "the workers to end");
  expect(await ends()).toMatch(/^(dask-worker\|agent-2\|(CANCELLED|COMPLETED)\n?){2}$/);
});

describeWith("Snakemake", ["snakemake"], () => {
  const snakemake = `snakemake --slurm --jobs 2 --max-status-checks-per-second 1 --snakefile ${own("Snakefile")}`;
  test.concurrent.for([
    ["here", snakemake],
    ["in-a-job", `sbatch --quiet --wait --output /dev/null --wrap '${snakemake}'`],
  ])("runs each rule as a job, from %s", async ([folder, line], { expect }) => {
    const output = await slurm.ok(`mkdir ${folder} && cd ${folder} && ${line} && cat all.txt`);
    expect(output).toBe("a step 0 of 2 cpus\nb step 0 of 2 cpus");
  });
});
