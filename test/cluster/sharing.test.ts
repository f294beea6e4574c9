import { describe, expect, test } from "vitest";
import { clusterForTest, type TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";
import { all, apiOf, expectSuccess, gatedJob, isAlive, lines } from "./support.ts";

/** Queues the jobs behind one that fills the agent, so that they all want it at the same moment. */
async function settle(cluster: TestCluster, cpus: number, jobs: string[][]): Promise<number[]> {
  const api = apiOf(cluster);
  const blocker = await gatedJob(cluster, ["--cpus", String(cpus)]);
  await blocker.started(1);
  const queued = [];
  for (const flags of jobs) queued.push(await gatedJob(cluster, ["--array", "1-20", ...flags]));
  await until(
    async () => (await api.listRoles()).filter((role) => role.waiting > 0).length === jobs.length,
    "the master to know every demand",
  );
  blocker.open();
  await expectSuccess(cluster, blocker.id);
  const running = () => queued.map((job) => job.indices().length);
  await until(async () => {
    const [agent] = await all(api.listAgents());
    const counted = await Promise.all(queued.map(async ({ id }) => api.showJob(id)));
    const used = counted.map((job) => job.counts.running * job.components[0].resources.cpus);
    const allStarted = counted.every((job, index) => job.counts.running === running()[index]);
    return allStarted && agent.used.cpus === cpus && used.reduce((a, b) => a + b) === cpus;
  }, "the agent to be full");
  return running();
}

describe("sharing", () => {
  test("dominant shares even out: 3 tasks of <1 CPU, 4 GiB> beside 2 of <3 CPUs, 1 GiB>", async () => {
    const cluster = await clusterForTest({ cpus: 9, mem: "18G" });
    const running = await settle(cluster, 9, [
      ["--role", "a", "--cpus", "1", "--mem", "4G"],
      ["--role", "b", "--cpus", "3", "--mem", "1G"],
    ]);
    expect(running).toEqual([3, 2]);
  });

  test("weights of 3 and 1 split 8 CPUs into 6 and 2", async () => {
    const cluster = await clusterForTest({ cpus: 8 });
    await cluster.ok(["role", "set", "a", "--weight", "3"]);
    expect(
      await settle(cluster, 8, [
        ["--role", "b"],
        ["--role", "a"],
      ]),
    ).toEqual([2, 6]);
  });

  test("six gangs of 3 from different roles all finish on 4 agents of 1 CPU", async () => {
    const cluster = await clusterForTest({ agents: 4, cpus: 1 });
    // No rank can end before all three have started.
    const script =
      'echo "$ALLOT_TASK_INDEX" >> "gang-$ALLOT_JOB_ID"; ' +
      'until [ "$(wc -l < "gang-$ALLOT_JOB_ID")" -ge 3 ]; do sleep 0.05; done';
    const ids = await Promise.all(
      [..."abcdef"].map((role) =>
        cluster.ok(["submit", "--role", role, "--gang", "3", "--", "sh", "-c", script]),
      ),
    );
    await expectSuccess(cluster, ...ids);
    for (const id of ids) expect(lines(cluster, `gang-${id}`).sort()).toEqual(["0", "1", "2"]);
  });

  test("a gang of 4 starts behind an endless stream of short tasks", async () => {
    const cluster = await clusterForTest({ agents: 4, cpus: 1 });
    const script = "echo x >> ran; sleep 0.$((3 + ALLOT_TASK_INDEX % 5))";
    const flags = ["--role", "stream", "--array", "1-1000000"];
    await cluster.ok(["submit", ...flags, "--", "sh", "-c", script]);
    await until(() => lines(cluster, "ran").length > 8, "the stream to flow");

    await expectSuccess(cluster, await cluster.ok(["submit", "--gang", "4", "--", "true"]));
    const ran = lines(cluster, "ran").length;
    await until(() => lines(cluster, "ran").length > ran + 4, "the stream to go on");
  });

  test.each([
    { way: "requeue", alive: 2, starts: 6 },
    { way: "suspend", alive: 4, starts: 4 },
  ])("a guarantee is taken back by $way, from no more tasks than needed", async (expected) => {
    const cluster = await clusterForTest({ agents: 4, cpus: 1 });
    await cluster.ok(["role", "set", "owner", "--guarantee", "cpus=2"]);
    const flags = ["--role", "guest", "--array", "0-3", "--on-preempt", expected.way];
    const borrower = await gatedJob(cluster, flags);
    await borrower.started(4);
    const owner = await gatedJob(cluster, ["--role", "owner", "--array", "0-1"]);
    await owner.started(2);
    expect(borrower.pids().filter(isAlive)).toHaveLength(expected.alive);
    const api = apiOf(cluster);
    await until(async () => (await api.showJob(borrower.id)).counts.running === 2, "two to yield");

    owner.open();
    borrower.open();
    await expectSuccess(cluster, owner.id, borrower.id);
    expect(borrower.indices()).toHaveLength(expected.starts);
    const tasks = await cluster.json(["task", "list", borrower.id]);
    expect(tasks.map(({ preemptions }) => preemptions).sort()).toEqual([0, 0, 1, 1]);
  });

  test("a lane is kept for short tasks, and ends one that overruns", async () => {
    const cluster = await clusterForTest({ agents: 0 });
    cluster.start(["agent", "start", "--name", "laned", "--cpus", "2", "--lane", "cpus=1:30s"]);
    const long = await gatedJob(cluster, ["--array", "0-1"]);
    await long.started(1);

    expect(await cluster.ok(["run", "--time-limit", "20s", "--", "echo", "short"])).toBe("short");
    expect((await cluster.run(["run", "--time-limit", "300ms", "--", "sleep", "600"])).code).toBe(
      124,
    );
    expect(long.indices()).toEqual([0]);
    long.open();
    await expectSuccess(cluster, long.id);
  });
});
