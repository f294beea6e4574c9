import { execFile } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parseJob } from "../../src/job-file/job.ts";
import { lastJobId, read, save } from "../cli/support.ts";
import { startTestCluster, type TestCluster } from "../support/cluster.ts";
import { describeWith, tempDir } from "../support/wait.ts";
import { readSlurmScript } from "./support.ts";

const VARIABLES = `ARRAY_JOB_ID ARRAY_TASK_ID ARRAY_TASK_COUNT ARRAY_TASK_MIN ARRAY_TASK_MAX
  ARRAY_TASK_STEP CPUS_PER_TASK CPUS_ON_NODE JOB_CPUS_PER_NODE JOB_NAME JOB_NUM_NODES JOB_USER
  LOCALID MEM_PER_NODE NNODES NODEID NPROCS NTASKS PROCID RESTART_COUNT TASKS_PER_NODE`.split(
  /\s+/,
);

const SCRIPTS = {
  "array.sbatch": `#!/bin/bash
#SBATCH --job-name=sweep
#SBATCH -a 1-7:3%2   # three of them
#SBATCH -c 2 --mem=100
#SBATCH --time=1:30
#SBATCH --output=out/%x-%A-%3a-%u-%%-%z-%n%t-%s.txt
#SBATCH -e out/%a.err
#SBATCH --mail-type=END
${VARIABLES.map((name) => `echo ${name}=\${SLURM_${name}-unset}`).join("\n")}
echo "$FROM_SUBMITTER $1 $(basename "$SLURM_SUBMIT_DIR") $(basename "$PWD")"
echo "square $((SLURM_ARRAY_TASK_ID ** 2))" >&2
`,
  "plain.sbatch": `#!/bin/sh
#SBATCH --array=0,5 --chdir=out --export=GIVEN=1 -o plain-%a.out
echo "one $GIVEN \${FROM_SUBMITTER-unset} $SLURM_JOB_NAME"; echo two >&2; echo three
`,
};

const MEANINGS =
  `-t 90|-t 1:30|-t 1:90:01|-t 1-2|-t 1-2:3|-t 1-2:3:4|-t 0|-t infinite|-t 90s|--time = 5
  |--mem=500|--mem=4GB|--mem=1500k|--mem=1t|--mem=1.5G|--mem=4GiB|--mem=1 --mem-per-cpu=2
  |-c3 --mem-per-cpu=2g|-n2 -c3|--tasks-per-node=3|-N2 -n1|-N1-2|-c=2|--cpus=2|--job=x -c2|-Ja#b
  |-J a -J b|-J a b|-Qv`.split(/\s*\|/);

function prepare(root: string): string {
  const dir = join(root, "work");
  mkdirSync(join(dir, "out"), { recursive: true });
  for (const [name, text] of Object.entries(SCRIPTS)) writeFileSync(join(dir, name), text);
  return dir;
}

const outputsIn = (dir: string) =>
  Object.fromEntries(
    readdirSync(join(dir, "out")).map((name) => [
      name,
      readFileSync(join(dir, "out", name), "utf8"),
    ]),
  );

async function withSlurm(cwd: string, text: string): Promise<string> {
  const env = { PATH: "/usr/sbin:/usr/bin:/sbin:/bin", FROM_SUBMITTER: "passed" };
  const runner = join(import.meta.dirname, "with-slurm.sh");
  return (await promisify(execFile)("sh", [runner, tempDir(), text], { cwd, env })).stdout;
}

let cluster: TestCluster;
beforeAll(async () => {
  cluster = await startTestCluster({ bus: "embedded", agents: 2, cpus: 4 });
});
afterAll(() => cluster?.close());

describeWith("beside Debian's Slurm", ["root", "slurmctld", "slurmd", "sbatch", "munged"], () => {
  test("the same array scripts give the same output files", async () => {
    const [theirs, ours] = [prepare(tempDir()), prepare(tempDir())];
    const inSlurm = withSlurm(
      theirs,
      `sbatch array.sbatch word; sbatch plain.sbatch
       while [ -n "$(squeue -h)" ]; do sleep 0.1; done`,
    );
    const options = { cwd: ours, env: { FROM_SUBMITTER: "passed", SLURM_NTASKS: "99" } };
    const first = await cluster.run(["submit", "array.sbatch", "word"], options);
    expect(first).toMatchObject({ stdout: "1\n", stderr: expect.stringContaining("--mail-type") });
    await cluster.ok(["submit", "plain.sbatch"], options);
    await cluster.ok(["wait", "1", "last"]);
    await inSlurm;
    expect(Object.keys(outputsIn(theirs))).toHaveLength(8);
    expect(outputsIn(ours)).toEqual(outputsIn(theirs));
  });

  test("sbatch and allot read directives alike, and refuse the same ones", async () => {
    const dir = tempDir();
    const scripts = MEANINGS.map((options) => `#!/bin/sh\n#SBATCH -J job ${options}\ntrue\n`);
    for (const [at, script] of scripts.entries()) writeFileSync(join(dir, `${at}`), script);
    const shown = await withSlurm(
      dir,
      `for at in $(seq 0 ${scripts.length - 1}); do
         id=$(sbatch -H --parsable $at) && scontrol show job -o $id || echo refused
       done`,
    );
    const lines = shown.trimEnd().split("\n");
    expect(lines).toHaveLength(scripts.length);
    for (const [at, script] of scripts.entries()) {
      expect(meaningToAllot(script), MEANINGS[at]).toEqual(meaningToSlurm(lines[at]));
    }
  });
});

function meaningToSlurm(line: string) {
  if (line === "refused") return line;
  const field = (name: string) => new RegExp(`\\b${name}=(\\S+)`).exec(line)?.[1] ?? "";
  const [, days = 0, hours, minutes] = /^(?:(\d+)-)?(\d+):(\d+)/.exec(field("TimeLimit")) ?? [];
  const [, amount, unit] = /mem=([\d.]+)(\w)/.exec(field("TRES")) ?? [];
  return {
    name: field("JobName"),
    cpus: Number(field("NumCPUs")),
    minutes: hours && (Number(days) * 24 + Number(hours)) * 60 + Number(minutes),
    mem: Number(amount) * 1024 ** "MGT".indexOf(unit),
  };
}

function meaningToAllot(script: string) {
  let keys: object | undefined;
  try {
    keys = readSlurmScript(script, "job", {})?.keys;
  } catch {
    return "refused";
  }
  const { name, components } = parseJob({ script, ...keys }, { env: {} });
  const [{ resources, timeLimitMs, spread, indices }] = components;
  const ranks = spread ? indices[0][1] + 1 : 1;
  // That Slurm's default memory is 1 MiB.
  const mem = (resources.mem ?? 1000) / 1000;
  return {
    name,
    cpus: (ranks * resources.cpus) / 1000,
    minutes: timeLimitMs && timeLimitMs / 60_000,
    mem,
  };
}

test("on several nodes the script runs once, and the others are held until it ends", async () => {
  const script = (code: number) =>
    `#!/bin/sh\n#SBATCH -N 2\necho $SLURM_JOB_ID $SLURM_NNODES $SLURM_JOB_NODELIST\nexit ${code}\n`;
  const id = await cluster.ok(["submit", save(cluster, "nodes.sh", script(0))]);
  await cluster.ok(["wait", id]);
  expect(read(cluster, `slurm-${id}.out`)).toMatch(new RegExp(`^${id} 2 [^,\\s]+,[^,\\s]+\\n$`));
  const tasks = await cluster.json(["task", "list", id]);
  expect(tasks.map(({ agent }) => agent).sort()).toEqual(["agent-1", "agent-2"]);
  expect((await cluster.run(["run", save(cluster, "nodes.sh", script(3))])).code).toBe(1);
});

test("flags win over directives, and `run` shows output that has no file", async () => {
  const script =
    "#!/bin/sh\n#SBATCH -c 1 -J a\necho $SLURM_CPUS_PER_TASK $SLURM_JOB_NAME $SLURM_ARRAY_TASK_ID\n";
  const flags = ["--cpus", "2", "--name", "b", "--array", "4"];
  expect(await cluster.ok(["run", ...flags, save(cluster, "flags.sh", script)])).toBe("2 b 4");
});

test.for([
  [
    "#!/bin/sh\n#SBATCH -J a\n#SBATCH --array=5-1\n",
    /bad.sh:3: --array: the range 5-1 is reversed/,
  ],
  ["#!/bin/sh\n#SBATCH --constraint=fast\n", /bad.sh:2: --constraint: .* no agent has fast/],
  ["#!/bin/sh\r\n#SBATCH -t 5\r\n", /Windows line ends/],
  ["#!/bin/sh\n#SBATCH -t 5\nls\r\n", /bad.sh:3: has Windows line ends/],
  ["#SBATCH -t 5\necho\n", /must start with a line like #!/],
] as const)("a bad script is refused, and nothing is submitted: %#", async ([script, message]) => {
  const before = await lastJobId(cluster);
  const { code, stderr } = await cluster.run(["submit", save(cluster, "bad.sh", script)]);
  expect([code, await lastJobId(cluster)]).toEqual([2, before]);
  expect(stderr).toMatch(message);
});
