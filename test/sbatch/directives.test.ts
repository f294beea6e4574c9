import { expect, test } from "vitest";
import { slurmPath } from "../../src/frameworks/batch/placing/slurm.ts";
import { parseJob, toJobFile } from "../../src/job-file/job.ts";
import { readHeader } from "../../src/job-file/sbatch/directives.ts";
import { readSlurmScript } from "./support.ts";

const agent = (name: string, cpus: number, attributes = {}) => ({
  name,
  total: { cpus },
  attributes: { name, ...attributes },
});
const LAB = {
  agents: [
    agent("n1", 4, { partition: "gpu,long", features: "a,b" }),
    agent("n2", 4, { partition: "long", features: "b,c" }),
    agent("n3", 4),
  ],
  canNotify: true,
  mayUse: (role: string) => role === "lab",
};
const SUBMITTER = { site: LAB, umask: 0o27, limits: { stack: null, nofile: 100 } };
const ENV = { MINE: "1" };

const read = (lines: string[], setting: object = SUBMITTER, env: object = ENV) =>
  readSlurmScript(["#!/bin/sh", ...lines, "true"].join("\n"), "job.sh", env, setting);
const keysOf = (options: string) => read([`#SBATCH ${options}`]).keys;

test.for([
  ["-J 'a b' # why", { name: "a b" }],
  ['--job-name=a\\#b --out="x y"', { name: "a#b", stdout: "x y" }],
  ["-Qva1-9%2 -e err -D sandbox", { array: "1-9%2", stderr: "err", cwd: "./sandbox" }],
  ["-N 2-4 -n 5 -c 2 --mem-per-cpu 1G", { gang: 2, maxPerAgent: 1, cpus: 6, mem: "6144M" }],
  ["-n 8 --ntasks-per-node 4", { gang: 2, cpus: 4 }],
  ["-N2 -G4 --cpus-per-gpu=3 --mem-per-gpu=10", { gpus: 2, cpus: 6, mem: "20M" }],
  ["--gres=gpu:a100:2", { gpus: 2, gpuType: "a100" }],
  ["--gres=gpu:1g.20gb", { gpus: 1, gpuType: "1g.20gb" }],
  ["--gpus-per-node=4090:3", { gpus: 3, gpuType: "4090" }],
  ["--gres=gpu,fpga:2", { gpus: 1, resources: { fpga: 2 } }],
  ["-N1 -n2 --gpus-per-task=2", { gpus: 4 }],
  ["-n8 -c2 --mem=1G --gres=gpu", { gang: 8, cpus: 2, spread: { perAgent: ["gpus", "mem"] } }],
  ["-n8 -G8 --mem-per-cpu=10", { gang: 8, gpus: 1, mem: "10M", spread: { perAgent: [] } }],
  ["-n8 -a1-2", { cpus: 8, array: "1-2" }],
  ["-N1-3 -n8", { gang: 2, cpus: 4 }],
  ["-N1 -n8 -O", { cpus: 1 }],
  ["-G2 --ntasks-per-gpu=3", { cpus: 6, gpus: 2 }],
  ["-p gpu,long", { require: { partition: ["gpu", "long"] } }],
  ["-C a|c&b", { require: { features: ["a&b", "c&b"] } }],
  ["-C (a&b)|c --prefer=a", { require: { features: ["a&b", "c"] }, prefer: { features: ["a"] } }],
  ["-C [a|c]", { require: { features: ["a", "c"] } }],
  ["-w n[1-2] -x n3", { gang: 2, require: { name: ["n1", "n2"] }, exclude: { name: ["n3"] } }],
  ["--exclusive --mem=0", { exclusive: true, mem: "all" }],
  ["--signal=B:USR1@90", { warn: "first:SIGUSR1@1m30s" }],
  ["--signal=12", { warn: "steps:SIGUSR2@1m" }],
  ["--requeue --no-requeue --open-mode=append", { requeue: false, append: true }],
  ["-L matlab:2,ansys@db", { resources: { matlab: 2, ansys: 1 } }],
  ["--array=[0-9]%6", { array: "0-9%6" }],
  [
    "-d singleton,afternotok:1,after:3",
    { singleton: true, afterFailure: ["1"], afterStart: ["3"] },
  ],
  ["-a1-2 -d aftercorr:2", { afterEach: ["2"] }],
  ["-A lab --mail-type=begin,FAIL", { role: "lab", notify: ["begin", "fail"] }],
  ["-b 2040-01-01T00:00", { begin: new Date(2040, 0, 1).toISOString() }],
  ["-J a", { umask: "027", limits: { stack: "unlimited", nofile: 100 } }],
  ["-d afterok:1:2,afterany:3,4", { after: ["1", "2"], afterAny: ["3", "4"] }],
  ["--export=MINE,UNSET,A=b", { envAll: false, env: ["MINE", "A=b"] }],
  ["--export=NONE", { envAll: false, env: [] }],
  ["--nice", { priority: -100, envAll: true }],
] as const)("#SBATCH %s", ([options, keys]) => {
  expect(keysOf(options)).toMatchObject(keys);
  const spec = parseJob({ script: "#!/bin/sh\n", ...keysOf(options) }, { cwd: "/", env: ENV });
  expect(parseJob(JSON.parse(JSON.stringify(toJobFile(spec))))).toEqual(spec);
});

test.for([
  ["-p short", /^job.sh:2: --partition: invalid partition specified: short; there are gpu, long/],
  ["-C a&z", /no agent has z$/],
  ["-C a&", /not a list of features/],
  ["-N2 -C [a|c]", /all nodes must make alike/],
  ["-N2 -C a*1", /only some nodes/],
  ["-w n9", /no agent is named n9/],
  ["-N2 -w n1", /--nodelist must name all 2 nodes/],
  ["--wait", /use allot run/],
  ["--gres=gpu:a100:1,gpu:t4:1", /--gres: GPUs of several types/],
  ["--gres=gpu:a100:1 --gpus-per-node=t4:1", /--gpus-per-node names another type/],
  ["--gres=fpga:big:2", /--gres: the type in "fpga:big:2" is not supported/],
  ["-d afterok:1_2", /one task, as in 1_2, is not supported/],
  ["-d afterok:1?afterok:2", /choice between jobs/],
  ["-N2 -a1-2", /--array is not supported on more than one node/],
  ["--tiem=5", /the nearest is --time/],
  ["-J 'open", /never closed/],
  ["-t", /-t needs a value/],
  ["hetjob", /"hetjob" is not supported/],
] as const)("#SBATCH %s is refused", ([options, message]) => {
  expect(() => keysOf(options)).toThrow(message);
});

test("every line that cannot be obeyed is named at once, in order", () => {
  const lines = ["--reboot", "-t soon", "--tiem=5", "-c2", "-p short"].map(
    (one) => `#SBATCH ${one}`,
  );
  expect(() => read(lines)).toThrow(
    /^job.sh:2: --reboot.*\njob.sh:3: --time.*\njob.sh:4: "--tiem".*\njob.sh:6: --partition.*$/,
  );
});

test("what leaves the result as it is gets a notice, as does what Slurm would pass over", () => {
  const lines = [
    "#SBATCH -p a -q b",
    "#SBATCH -A c --mail-type=END",
    " #SBATCH -c2",
    "ls",
    "#SBATCH",
  ];
  const { keys, notices } = read(lines, {});
  expect([keys.require, keys.role, keys.notify]).toEqual([{}, undefined, undefined]);
  expect(notices).toEqual([
    expect.stringMatching(/^job.sh:2: --qos is ignored/),
    expect.stringMatching(/^job.sh:2: --partition means the whole cluster/),
    expect.stringMatching(/^job.sh:3: --account is ignored/),
    expect.stringMatching(/^job.sh:3: --mail-type is ignored/),
    expect.stringMatching(/^job.sh:4: .* is indented/),
    expect.stringMatching(/^job.sh:6: .* follows the first command/),
  ]);
});

test("a line that Slurm would pass over makes no script Slurm's", () => {
  expect(readHeader("#!/bin/sh\ncat <<END\n#SBATCH -p a\nEND\n", "job.sh").isMarked).toBe(false);
});

test("--propagate chooses limits, and `module` outlives --export=NONE", () => {
  expect(keysOf("--propagate=STACK").limits).toEqual({ stack: "unlimited" });
  expect(keysOf("--propagate=NONE").limits).toBeUndefined();
  const env = { "BASH_FUNC_module%%": "() { :; }", MODULEPATH: "/m", LOADEDMODULES: "dot" };
  const { keys } = read(["#SBATCH --export=NONE"], {}, env);
  expect(keys.env).toEqual(["BASH_FUNC_module%%", "MODULEPATH"]);
});

test("each task of an array has a job id of its own, and a name is never a pattern", () => {
  const job = { id: 12, name: "%a", user: "u" };
  const task = { job, index: "3", host: "h.lab", earlierAttempts: 0 };
  expect(slurmPath("%j-%x-%N", { ...task, env: { SLURM_ARRAY_TASK_COUNT: "5" } })).toBe(
    "12_3-%a-h",
  );
  expect(slurmPath("%4j", { ...task, env: {} })).toBe("0012");
});
