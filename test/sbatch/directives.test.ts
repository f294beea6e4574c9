import { expect, test } from "vitest";
import { slurmPath } from "../../src/frameworks/batch/placing/slurm.ts";
import { readSlurmScript } from "../../src/job-file/sbatch/job.ts";

const read = (...lines: string[]) =>
  readSlurmScript(["#!/bin/sh", ...lines, "true"].join("\n"), "job.sh", { MINE: "1" });
const keysOf = (options: string) => read(`#SBATCH ${options}`)?.keys;

test.for([
  ["-J 'a b' # why", { name: "a b" }],
  ['--job-name=a\\#b --out="x y"', { name: "a#b", stdout: "x y" }],
  ["-Qva1-9%2 -e err -D sandbox", { array: "1-9%2", stderr: "err", cwd: "./sandbox" }],
  ["-N 2-4 -n 5 -c 2 --mem-per-cpu 1G", { gang: 2, maxPerAgent: 1, cpus: 6, mem: "6144M" }],
  ["-n 8 --ntasks-per-node 4", { gang: 2, cpus: 4 }],
  ["-N2 -G4 --cpus-per-gpu=3 --mem-per-gpu=10", { gpus: 2, cpus: 6, mem: "20M" }],
  ["--gres=gpu,fpga:2", { gpus: 1, resources: { fpga: 2 } }],
  ["-n2 --gpus-per-task=2", { gpus: 4 }],
  ["-d afterok:1:2,afterany:3,4", { after: ["1", "2"], afterAny: ["3", "4"] }],
  ["--export=MINE,UNSET,A=b", { envAll: false, env: ["MINE", "A=b"] }],
  ["--export=NONE", { envAll: false, env: [] }],
  ["--nice", { priority: -100, envAll: true }],
] as const)("#SBATCH %s", ([options, keys]) => {
  expect(keysOf(options)).toMatchObject(keys);
});

test.for([
  ["-p gpu", /^job.sh:2: --partition is not supported: .*--require/],
  ["--exclusive", /--exclusive is not supported/],
  ["--gres=gpu:a100:2", /--gres: the type in "gpu:a100:2" is not supported/],
  ["-d afternotok:1", /--dependency: "afternotok" is not supported/],
  ["-d afterok:1?afterok:2", /choice between jobs/],
  ["--mem=0", /--mem: 0, for all/],
  ["--open-mode=append", /--open-mode: only truncate/],
  ["-N2 -a1-2", /--array is not supported on more than one node/],
  ["--tiem=5", /the nearest is --time/],
  ["-J 'open", /never closed/],
  ["-t", /--time needs a value/],
  ["hetjob", /"hetjob" is not supported/],
] as const)("#SBATCH %s is refused", ([options, message]) => {
  expect(() => keysOf(options)).toThrow(message);
});

test("what changes nothing gets a warning, and so does what Slurm would pass over in silence", () => {
  const script = read("#SBATCH --mail-type=END", " #SBATCH -p a", "srun work", "#SBATCH -p b");
  expect(script?.warnings).toEqual([
    "job.sh:2: --mail-type is ignored",
    expect.stringMatching(/^job.sh:3: .* is indented/),
    expect.stringMatching(/^job.sh:5: .* follows the first command/),
    expect.stringMatching(/calls srun/),
  ]);
});

test("a script with no directive is Slurm's only by its name", () => {
  expect(read("cat <<END", "#SBATCH -p a", "END")).toBeUndefined();
  expect(readSlurmScript("#!/bin/sh\n", "job.sbatch", {})?.keys.slurm).toBe(true);
});

test("each task of an array has a job id of its own, and a name is never a pattern", () => {
  const job = { id: 12, name: "%a", user: "u" };
  const task = { job, index: "3", host: "h.lab", earlierAttempts: 0 };
  expect(slurmPath("%j-%x-%N", { ...task, env: { SLURM_ARRAY_TASK_COUNT: "5" } })).toBe(
    "12_3-%a-h",
  );
  expect(slurmPath("%4j", { ...task, env: {} })).toBe("0012");
});
