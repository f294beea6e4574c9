import { execFile } from "node:child_process";
import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { allotBin, startTestCluster, type TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";
import { appears, read, save, sh, untilSaved } from "./support.ts";

let cluster: TestCluster;
beforeAll(async () => {
  cluster = await startTestCluster({ agents: 2, cpus: 4 });
});
afterAll(() => cluster?.close());

const tasksOf = async (job: string) => await cluster.json(["task", "list", job]);

describe.concurrent("on a real cluster", () => {
  test("a task of an array times out, and `job retry --time-limit` finishes it", async () => {
    const work = sh(`[ $ALLOT_TASK_INDEX = 1 ] || ${untilSaved("long-enough")}`);
    await cluster.ok([
      "submit",
      "--name",
      "slow",
      "--cpus",
      "0.1",
      "--array",
      "1-2",
      "--time-limit",
      "2s",
      ...work,
    ]);
    expect((await cluster.run(["wait", "slow"])).code).toBe(1);
    expect(await tasksOf("slow")).toMatchObject([{ state: "succeeded" }, { reason: "time-limit" }]);
    await cluster.ok(["job", "retry", "slow", "--time-limit", "5m", "--mem", "64M"]);
    await until(
      async () => Date.now() - Date.parse((await tasksOf("slow"))[1].startedAt) > 2500,
      "the old limit to pass",
    );
    save(cluster, "long-enough");
    const [job] = await cluster.json(["wait", "slow"]);
    expect(job.components).toMatchObject([{ timeLimitMs: 300_000, resources: { mem: 64 } }]);
    expect((await tasksOf("slow")).map(({ attempts }) => attempts)).toEqual([1, 2]);
  });

  test("a signal reaches a task's first process, or all; it is requeued, and cancelled alone", async () => {
    const loop = (who: string) =>
      `trap "touch ${who}-$ALLOT_TASK_INDEX" USR1; touch up-${who}-$ALLOT_TASK_INDEX-$ALLOT_ATTEMPT; while :; do sleep 0.05; done`;
    const work = sh(`(${loop("child")}) & ${loop("first")}`);
    const job = await cluster.ok([
      "submit",
      "--name",
      "sig",
      "--cpus",
      "0.1",
      "--array",
      "1-2",
      ...work,
    ]);
    for (const name of ["child-1", "first-1", "child-2", "first-2"])
      await appears(cluster, `up-${name}-1`);
    expect(await cluster.ok(["job", "signal", job, "usr1", "--task", "1"])).toBe(
      `sent SIGUSR1 to task 1 of job ${job}`,
    );
    await cluster.ok(["job", "signal", job, "10", "--task", "2", "--all-processes"]);
    for (const name of ["first-1", "first-2", "child-2"]) await appears(cluster, name);
    expect(existsSync(join(cluster.cwd, "child-1"))).toBe(false);
    await cluster.ok(["job", "requeue", job, "--task", "1"]);
    await cluster.ok(["cancel", job, "--task", "2"]);
    await appears(cluster, "up-first-1-2");
    await until(async () => (await tasksOf(job))[1].state === "cancelled", "one task to stop");
    expect(await cluster.ok(["cancel", "--name", "sig", "--state", "running"])).toBe(
      "cancelled 1 job",
    );
    expect((await cluster.run(["wait", job])).code).toBe(1);
  });

  test("a warning comes before the time limit", async () => {
    const work = sh("trap 'echo warned; exit' USR2; while :; do sleep 0.05; done");
    const flags = ["--cpus", "0.1", "--time-limit", "60s", "--warn", "USR2@58s"];
    expect(await cluster.ok(["run", ...flags, ...work])).toBe("warned");
  });

  test("a Slurm script has its submitter's functions, umask and limits", async () => {
    save(
      cluster,
      "env.sh",
      "#!/bin/bash\n#SBATCH -o env.out\ngreet; umask; ulimit -Ss; ulimit -Sn\n",
    );
    const setUp = "greet() { echo hello; }; export -f greet; umask 027; ulimit -Ss 4096 -Sn 200";
    const allot = `${process.execPath} ${allotBin()}`;
    const line = `${setUp}; ${allot} run env.sh && ${allot} run --cpus 0.1 --env-all -- bash -c greet; exit`;
    const { stdout } = await promisify(execFile)("bash", ["-c", line], {
      cwd: cluster.cwd,
      env: cluster.env,
    });
    expect(stdout).toBe("hello\n");
    expect(read(cluster, "env.out")).toBe("hello\n0027\n4096\n200\n");
    expect(statSync(join(cluster.cwd, "env.out")).mode & 0o777).toBe(0o640);
  });

  test.for([
    [["cancel"], /name jobs, or choose them/],
    [["cancel", "1", "--name", "x"], /name jobs, or choose them/],
    [["cancel", "1", "2", "--task", "0"], /exactly one job/],
    [["job", "signal", "1", "USR3"], /"USR3" is not a signal/],
    [["job", "update", "1", "--mem", "5"], /--mem: "5" has no unit/],
  ])("%j is bad usage", async ([args, message]) => {
    expect(await cluster.run(args)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(message),
    });
  });
});

test("--ntasks=8 spreads over two agents of 4 CPUs, and --exclusive takes one whole", async () => {
  const script = (options: string) =>
    `#!/bin/sh\n#SBATCH ${options}\necho $SLURM_NNODES $SLURM_TASKS_PER_NODE $SLURM_CPUS_ON_NODE $SLURM_MEM_PER_NODE\n`;
  expect(await cluster.ok(["run", save(cluster, "n8.sh", script("-n8 --mem=3G"))])).toBe(
    "2 4(x2) 4 3072",
  );
  expect(await cluster.ok(["run", save(cluster, "x.sh", script("--exclusive"))])).toBe(
    "1 4 4 4096",
  );
});
