/** Tools that were written for Slurm, on allot's commands and on Debian's Slurm, with two CPUs each. */
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import type { Benchmark } from "./support/benchmark.ts";
import { withCluster } from "./support/cluster.ts";
import { compare, type Figures } from "./support/compare.ts";

const TASKS = 200;
const TASKS_PER_RULE = 4;
/** Rules form this many chains, so that there is both work side by side and work that waits. */
const CHAINS = 5;
const SECONDS_ALLOWED = 3600;
const SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin";

const run = promisify(execFile);
const own = (path: string): string => join(import.meta.dirname, path);

function snakefile(rules: number): string {
  const names = Array.from({ length: rules }, (_, at) => `"out/${at}"`);
  const each = names.map((name, at) => {
    const input = at < CHAINS ? "" : `    input: ${names[at - CHAINS]}\n`;
    return `rule step_${at}:\n${input}    output: ${name}\n    shell: "echo $SLURM_JOB_ID > {output}"\n`;
  });
  return [`rule all:\n    input: ${names.join(", ")}\n`, ...each].join("\n");
}

/** `start` runs the shell text against a cluster, and may keep that one's state in `state`. */
async function measure(
  python: string,
  tasks: number,
  start: (text: string, state: string) => Promise<unknown>,
): Promise<Figures> {
  const dir = mkdtempSync(join(tmpdir(), "allot-bench-"));
  const rules = Math.ceil(tasks / TASKS_PER_RULE);
  try {
    mkdirSync(join(dir, "state"));
    writeFileSync(join(dir, "Snakefile"), snakefile(rules));
    const lines = [
      `'${python}' '${own("slurm/submitit_array.py")}' ${tasks}`,
      `snakemake --slurm --jobs ${CHAINS} --max-status-checks-per-second 1 --default-resources mem_mb=500 --quiet`,
      `test $(cat out/* | sort -u | wc -l) = ${rules}`,
    ];
    const stamp = "date +%s.%N >>times";
    await start(
      [`cd '${dir}'`, ...lines.flatMap((line) => [stamp, line])].join("\n"),
      join(dir, "state"),
    );
    const [first = 0, second = 0, third = 0] = readFileSync(join(dir, "times"), "utf8")
      .split("\n")
      .map(Number);
    return { submititSeconds: second - first, snakemakeSeconds: third - second };
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

function onAllot(text: string, state: string): Promise<unknown> {
  return withCluster(["--cpus", "2", "--mem", "4G"], (_api, _endpoint, { dir, allot }) => {
    allot("slurm", "install", state);
    const env = {
      PATH: state + delimiter + SYSTEM_PATH,
      HOME: state,
      USER: "root",
      ALLOT_DIR: dir,
    };
    return run("sh", ["-ec", text], { env, timeout: SECONDS_ALLOWED * 1000 });
  });
}

function onSlurm(text: string, state: string, settings: object = {}): Promise<unknown> {
  const NODES = "NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=4096";
  const env = {
    PATH: SYSTEM_PATH,
    HOME: state,
    USER: "root",
    NODES,
    ...settings,
    ACCOUNTING: "1",
    SECONDS_ALLOWED: `${SECONDS_ALLOWED}`,
  };
  return run("sh", [own("../test/sbatch/with-slurm.sh"), state, text], { env });
}

const benchmark: Benchmark = ({ tasks = TASKS, samples }) => {
  const python = process.env.ALLOT_TEST_PYTHON;
  if (!python) throw new Error("Run this through .ci/with-slurm-tools, which installs the tools.");
  const rules = Math.ceil(tasks / TASKS_PER_RULE);
  return compare({
    title: `A submitit array of ${tasks} tasks, and a Snakemake run of ${rules} rules`,
    columns: { submititSeconds: "submitit (s)", snakemakeSeconds: "Snakemake (s)" },
    contenders: {
      allot: () => measure(python, tasks, onAllot),
      Slurm: () => measure(python, tasks, (text, state) => onSlurm(text, state, { TUNING: "" })),
      "Slurm, tuned": () => measure(python, tasks, onSlurm),
    },
    targets: ["submititSeconds", "snakemakeSeconds"].flatMap((figure) =>
      ["Slurm", "Slurm, tuned"].map((peer) => ({ figure, times: [peer], atMost: 1 })),
    ),
    settings: { tasks, rules },
    ...(samples && { rounds: samples }),
  });
};

export { benchmark as run };
