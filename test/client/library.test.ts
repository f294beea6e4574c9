/** The library against a whole cluster in this process, with real tasks. */
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import * as allot from "../../src/index.ts";
import { collect } from "../gateway/stage.ts";
import { tempDir, until } from "../support/wait.ts";

let cluster: allot.Cluster;
beforeAll(async () => {
  cluster = await allot.startCluster({ agents: 2, cpus: 2, mem: "1G" });
});
afterAll(() => cluster?.close());

const textOf = async (logs) =>
  Buffer.concat((await collect(logs)).map(({ bytes }) => bytes)).toString();

test("the public surface is small", () => {
  expect(Object.keys(allot).sort()).toEqual(["AllotError", "connect", "startCluster"]);
});

test("the cluster has the size that was asked for", async () => {
  expect(await cluster.status()).toMatchObject({ bus: "embedded", total: { cpus: 4, mem: 2048 } });
});

test("a task runs in its sandbox, with this PATH, and its streams stay apart", async () => {
  const job = await cluster.submit({
    command: 'echo "$PWD" "$ALLOT_SANDBOX"; printf %s "$PATH" >&2; exit 3',
  });
  expect(await job.wait()).toMatchObject({ id: job.id, state: "failed" });
  expect(await textOf(job.logs({ stream: "stdout" }))).toMatch(/^(\/.+) \1\n$/);
  // The agent adds a last folder, which has `allot`.
  const path = await textOf(job.logs({ stream: "stderr" }));
  expect(path.replace(/:[^:]*\/agent-\d\/bin$/, "")).toBe(process.env.PATH);
  expect(await collect(job.tasks())).toMatchObject([{ index: 0, exitCode: 3 }]);
  expect((await cluster.job("last")).id).toBe(job.id);
});

test("run gives the ended job, whether that takes one request or more", async () => {
  const failed = await cluster.run({ command: "exit 3" }, { idempotencyKey: "run" });
  expect(failed).toMatchObject({ state: "failed", counts: { failed: 1 } });
  const again = await cluster.submit({ command: "exit 3" }, { idempotencyKey: "run" });
  expect(again.id).toBe(failed.id);
  expect(await cluster.run({ command: "sleep 0.6" })).toMatchObject({ state: "succeeded" });
  await expect(cluster.run({ command: "true" }, { idempotencyKey: "run" })).rejects.toMatchObject({
    code: "conflict",
  });
});

test("run names the job that outlasts its timeout, and leaves it running", async () => {
  const error = await cluster.run({ command: "sleep 600" }, { timeout: "50ms" }).catch((e) => e);
  const job = await cluster.job("last");
  expect(error.code).toBe("timeout");
  expect(error.message).toMatch(`job ${job.id} is still`);
  expect((await job.show()).endedAt).toBeNull();
  await job.cancel();
  await job.wait();
});

test("a relative cwd starts from this process's directory", async () => {
  const main = { command: "pwd -P", cwd: "src" };
  for (const file of [main, { components: { main } }]) {
    const job = await cluster.submit(file);
    expect(await textOf(job.logs({ follow: true }))).toBe(`${process.cwd()}/src\n`);
  }
});

test("following an array gives each task's line once", async () => {
  const command = "printf $ALLOT_TASK_INDEX; echo ' done'";
  const job = await cluster.submit({ command, array: "1-200" });
  const lines = (await textOf(job.logs({ follow: true }))).trim().split("\n");
  expect(lines.sort()).toEqual(Array.from({ length: 200 }, (_, at) => `${at + 1} done`).sort());
  expect(await textOf(job.logs({ task: 7 }))).toBe("7 done\n");
  for (const filter of [{ task: 0 }, { component: "db" }]) {
    await expect(collect(job.logs(filter))).rejects.toMatchObject({ code: "not-found" });
  }
});

test("following one task ends with that task", async () => {
  const command = "echo $ALLOT_TASK_INDEX; [ $ALLOT_TASK_INDEX = 0 ] || exec sleep 600";
  const job = await cluster.submit({ command, count: 2 });
  expect(await textOf(job.logs({ follow: true, task: 0 }))).toBe("0\n");
  await expect(job.wait({ timeout: "10ms" })).rejects.toMatchObject({ code: "timeout" });
  await job.cancel();
  expect((await job.wait()).state).toBe("cancelled");
});

test("output arrives while its task runs", async () => {
  const job = await cluster.submit({ command: "printf 'name? '; exec sleep 600" });
  for await (const { bytes } of job.logs({ follow: true })) {
    expect(String(bytes)).toBe("name? ");
    await job.cancel();
  }
  expect((await job.show()).state).toBe("cancelled");
});

test("a retry runs the failed task again, and the log has both attempts", async () => {
  const flag = join(tempDir(), "fixed");
  const job = await cluster.submit({
    command: 'echo $ALLOT_ATTEMPT; test -e "$F"',
    env: { F: flag },
  });
  expect((await job.wait()).state).toBe("failed");
  writeFileSync(flag, "");
  await job.retry();
  expect((await job.wait()).state).toBe("succeeded");
  expect(await textOf(job.logs())).toBe("1\n2\n");
});

test("one key makes one job", async () => {
  const submit = () => cluster.submit({ command: ["true"] }, { idempotencyKey: "nightly" });
  const [first, second] = await Promise.all([submit(), submit()]);
  expect(second.id).toBe(first.id);
  await first.wait();
});

test("a job too large is explained alike before and after submission", async () => {
  const plan = await cluster.plan({ command: ["true"], cpus: 3 });
  expect(plan).toMatchObject({ startsNow: false, impossible: true, placements: [] });
  expect(plan.reasons[0].message).toContain("3 CPUs");
  const job = await cluster.submit({ command: ["true"], cpus: 3 });
  expect(await job.why()).toEqual({
    reasons: plan.reasons,
    impossible: true,
    expectedStartAt: null,
    inTheWay: [],
    advice: [{ ...plan.advice[0], change: { cpus: 2 }, expectedStartAt: expect.any(String) }],
  });
  const followed = collect(job.logs({ follow: true }));
  await job.cancel();
  expect(await followed).toEqual([]);
});

test("a plan places the tasks that fit, and none of a job that waits for another", async () => {
  await until(async () => !(await cluster.status()).used.cpus, "an idle cluster");
  const { startsNow, placements } = await cluster.plan({ command: ["true"], array: "10-19" });
  expect(startsNow).toBe(true);
  expect(placements.map(({ index }) => index)).toEqual([10, 11, 12, 13]);
  const blocker = await cluster.submit({ command: ["true"], cpus: 3 });
  const plan = await cluster.plan({ command: ["true"], after: blocker.id });
  expect(plan).toMatchObject({ startsNow: false, placements: [], expectedStartAt: null });
  await blocker.cancel();
});

test("bad input is an AllotError that names the cause", async () => {
  const job = await cluster.job("last");
  const cases = [
    [() => cluster.submit({ command: ["true"], cpu: 1 }), '"cpus"'],
    [() => cluster.submit({ command: ["true"], after: "999999" }), "999999"],
    [() => job.wait({ timeout: 30 }), "timeout: "],
    [() => allot.startCluster({ mem: 512 }), "mem: "],
    [() => allot.startCluster({ agents: -1 }), "agents"],
    [() => allot.connect({ uri: "http://127.0.0.1:1" }), "unknown option uri"],
  ];
  for (const [call, words] of cases) {
    const error = await call().catch((error) => error);
    expect(error, words).toBeInstanceOf(allot.AllotError);
    expect(error).toMatchObject({ code: "invalid", message: expect.stringContaining(words) });
  }
});

test("closing ends the tasks, and the calls that wait for them", async () => {
  const own = await allot.startCluster({ cpus: 1 });
  const job = await own.submit({ command: "echo $$; exec sleep 600" });
  const pid = await until(async () => Number(await textOf(job.logs())), "the task's pid");
  const waiting = job.wait().catch((error) => error);
  await own.close();
  expect(await waiting).toMatchObject({ code: "unreachable" });
  expect(existsSync(`/proc/${pid}`)).toBe(false);
});
