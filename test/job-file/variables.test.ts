import { expect, test } from "vitest";
import { completeSlurmJob } from "../../src/cli/slurm-job.ts";
import { parseJob } from "../../src/job-file/job.ts";
import { readFields } from "../../src/job-file/keys.ts";
import { readSlurmScript } from "../sbatch/support.ts";

const inherited = (env, keys = {}) =>
  parseJob({ command: "x", envAll: true, ...keys }, { cwd: "/here", env }).components[0].env;

function slurmEnv(options, flags = {}, env = {}) {
  const overrides = readFields(flags);
  const script = readSlurmScript(`#!/bin/sh\n#SBATCH ${options}\n`, "job.sh", env, { overrides });
  const job = parseJob({ script: "#!/bin/sh\n", ...script.keys }, { env, overrides });
  return completeSlurmJob(job, script, overrides, false).components[0].env;
}

test("what describes the submitter's process, session or machine is passed on only by name", () => {
  const names = `HOSTNAME TMPDIR OLDPWD SHLVL _ SSH_CONNECTION XDG_RUNTIME_DIR TMUX SLURM_JOB_ID
    SLURMD_NODENAME OMPI_COMM_WORLD_RANK PMI_RANK CUDA_VISIBLE_DEVICES NOTIFY_SOCKET`.split(/\s+/);
  const settings = { MINE: "1", CUDA_HOME: "/cuda", OMPI_MCA_btl: "tcp", OMP_NUM_THREADS: "7" };
  const own = { ...Object.fromEntries(names.map((name) => [name, "x"])), ...settings };
  expect(inherited(own)).toEqual(settings);
  expect(inherited(own, { env: ["TMPDIR"] })).toEqual({ ...settings, TMPDIR: "x" });
});

test("PWD is where the task runs", () => {
  expect(inherited({ PWD: "/here" }, { cwd: "sub" })).toEqual({ PWD: "/here/sub" });
  expect(inherited({ PWD: "/here" }, { cwd: "sandbox" })).toEqual({});
});

test("a task that submits a job passes on its number of threads only if it chose that", () => {
  expect(inherited({ ALLOT_CPUS: "7.5", OMP_NUM_THREADS: "8" })).toEqual({});
  const rank = { ALLOT_CPUS: "6", SLURM_TASKS_PER_NODE: "3(x2)", OMP_NUM_THREADS: "2" };
  expect(inherited(rank)).toEqual({});
  expect(inherited({ ALLOT_CPUS: "8", OMP_NUM_THREADS: "2" })).toEqual({ OMP_NUM_THREADS: "2" });
});

test.for([
  ["--ntasks-per-node=3", {}, { OMP_NUM_THREADS: "1" }],
  ["-N2 -n4 -c3", {}, { OMP_NUM_THREADS: "3", SLURM_TASKS_PER_NODE: "2(x2)" }],
  ["-n2", { cpus: 8 }, { OMP_NUM_THREADS: "4" }],
  ["-n2", { env: ["OMP_NUM_THREADS=5"] }, { OMP_NUM_THREADS: "5" }],
  ["-N3 -n7", {}, { SLURM_NTASKS: "7", SLURM_TASKS_PER_NODE: "3,2(x2)" }],
  ["-N2 --ntasks-per-node=3", { gang: 4 }, { SLURM_NTASKS: "12", SLURM_NNODES: "4" }],
  ["--mem-per-cpu=10 -c2", {}, { SLURM_MEM_PER_CPU: "10", SLURM_MEM_PER_NODE: undefined }],
  ["--mem-per-cpu=10", { mem: "50M" }, { SLURM_MEM_PER_CPU: undefined, SLURM_MEM_PER_NODE: "50" }],
  ["--gpus=1", {}, { SLURM_GPUS: "1" }],
  ["--gpus=1", { gpus: 2 }, { SLURM_GPUS: undefined, SLURM_GPUS_ON_NODE: "2" }],
])("#SBATCH %s with the flags %j", ([options, flags, expected]) => {
  const env = slurmEnv(options, flags);
  for (const [name, value] of Object.entries(expected)) expect(env[name], name).toBe(value);
});
