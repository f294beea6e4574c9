/** What a comparison with Slurm cannot show: see test/slurm-tools for that. */
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { save, untilSaved } from "../cli/support.ts";
import { until } from "../support/wait.ts";
import { type SlurmCluster, startSlurmCluster } from "./cluster.ts";

let slurm: SlurmCluster;
beforeAll(async () => {
  slurm = await startSlurmCluster();
});
afterAll(() => slurm?.cluster.close());

const submit = async (options: string) => Number(await slurm.ok(`sbatch --parsable ${options}`));
const shows = (line: string, text: string) =>
  until(async () => (await slurm.ok(line)) === text, `${line} to print ${text}`);

test("each task of an array has a number, by which every command knows it", async () => {
  const script = `echo $((SLURM_JOB_ID - SLURM_ARRAY_JOB_ID)); ${untilSaved("numbered")}`;
  const job = await submit(`-a 5,7,9%2 -o id-%j --wrap '${script}'`);
  await shows(`cat id-${job + 1} id-${job + 2} 2>&1 || true`, "1\n2");
  expect(await slurm.ok(`squeue -h -j ${job + 3},${job}_5 -S i -o '%i %A'`)).toBe(
    `${job}_5 ${job + 1}\n${job}_9 ${job + 3}`,
  );
  expect(await slurm.ok(`scontrol show job ${job + 2}`)).toContain(
    `ArrayJobId=${job} ArrayTaskId=7`,
  );
  await slurm.ok(`scancel ${job + 3} ${job + 1}`);
  await shows(`sacct -nPX -j ${job + 1} -o State`, "CANCELLED");
  save(slurm.cluster, "numbered");
  await shows(
    `sacct -nPX -j ${job} -o JobID,State`,
    `${job}_5|CANCELLED\n${job}_7|COMPLETED\n${job}_[9%2]|CANCELLED`,
  );
  expect((await slurm.cluster.run(["logs", `${job + 2}`])).stderr).toContain(
    `one task of job ${job}`,
  );
  expect(await submit("--wrap true")).toBe(job + 4);
});

test("a million tasks that wait are one line, and a part of them can be cancelled", async () => {
  const job = await submit("-H -a 1-1000000 --wrap true");
  expect(await slurm.ok(`scancel '${job}_[11-20000]' && squeue -h -j ${job} -o %i`)).toBe(
    `${job}_[1-10,20001-1000000]`,
  );
  expect(await slurm.ok(`scancel ${job} && sacct -nP -j ${job} -o JobID,State`)).toBe(
    `${job}_[1-1000000]|CANCELLED`,
  );
});

test("an array is listed whole, however many pages it takes", async () => {
  const job = await slurm.cluster.ok(["submit", "--array", "1-1100", "--", "true"]);
  await slurm.cluster.ok(["wait", job]);
  const ids = (await slurm.ok(`sacct -nPX -j ${job} -o JobID,State`)).split("\n");
  expect(ids).toEqual(Array.from({ length: 1100 }, (_, at) => `${job}_${at + 1}|COMPLETED`));
});

test("a signal goes to the script with -b, and a requeued job starts again", async () => {
  const script = "trap 'scontrol requeue $SLURM_JOB_ID' USR1; echo run $SLURM_RESTART_COUNT";
  save(slurm.cluster, "again.sh", `#!/bin/sh\n${script}\n${untilSaved("requeued")}\n`);
  const job = await submit("-o again --open-mode=append again.sh");
  await shows("cat again || true", "run");
  await slurm.ok(`scancel -b -s USR1 ${job}`);
  await shows("grep run again", "run\nrun 1");
  expect(await slurm.ok(`squeue -h -j ${job} -O RestartCnt`)).toBe("1");
  save(slurm.cluster, "requeued");
});

test("another user sees a job's size and place, but not what it runs, and cannot cancel it", async () => {
  const job = await submit(
    "-H -p gpu --comment secret -o secret.out --export=KEY=secret --wrap 'echo secret'",
  );
  const env = { ALLOT_TOKEN: await slurm.cluster.ok(["token", "create", "--user", "nobody"]) };
  const seen = await slurm.ok(
    `scontrol show job ${job}; squeue -j ${job} -o %all; sacct -j ${job} -P -o all`,
    env,
  );
  expect(seen).toContain("Partition=gpu");
  expect(seen).not.toMatch(new RegExp(`secret|${slurm.cluster.cwd}`));
  expect(await slurm.bash(`scancel ${job}`, env)).toMatchObject({
    code: 1,
    stderr: `scancel: error: Kill job error on job id ${job}: Access/permission denied\n`,
  });
  expect(
    await slurm.ok("scancel -t PD; sacct -n; squeue -h --me; sacctmgr -nP show user", env),
  ).toBe("nobody|nobody|None");
  expect(await slurm.ok(`squeue -h -j ${job} -o %T`)).toBe("PENDING");
});

test("a job that is given no environment still finds the commands and the cluster", async () => {
  const job = await submit("-W --export=NONE -o bare --wrap 'squeue -h -j $SLURM_JOB_ID -o %i,%T'");
  expect(await slurm.ok("cat bare")).toBe(`${job},RUNNING`);
});

test("a job's comment cannot add a line to a listing", async () => {
  const job = await submit("-H --comment $'a\\n1|RUNNING\\e[2J' --wrap true");
  expect(await slurm.ok(`squeue -h -j ${job} -o %k`)).toBe("a\\n1|RUNNING\\u001b[2J");
});

test("the commands replace their own files, and never another program's", async () => {
  const { cluster } = slurm;
  const dir = join(cluster.root, "taken");
  mkdirSync(dir);
  writeFileSync(join(dir, "squeue"), "the real one");
  expect(await cluster.run(["slurm", "install", dir])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("another squeue"),
  });
  expect(readdirSync(dir)).toEqual(["squeue"]);
  expect(await cluster.json(["slurm", "install", join(cluster.root, "bin")])).toMatchObject({
    commands: expect.arrayContaining(["sbatch"]),
  });
});

test("without a cluster, a host list still expands, and a listing says what is wrong", async () => {
  const env = { ALLOT_DIR: join(slurm.cluster.root, "nowhere") };
  expect(await slurm.ok("scontrol show hostnames 'n[1-2]'", env)).toBe("n1\nn2");
  expect(await slurm.bash("squeue", env)).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringMatching(/^squeue: error: no cluster/),
  });
});
