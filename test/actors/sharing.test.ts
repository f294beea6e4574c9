import { describe, expect, test } from "vitest";
import { conductOfCommand } from "../../src/simulator/conduct.ts";
import { cluster } from "./support.ts";

const ignoresSigterm = (process) => ({ ...conductOfCommand(process), termMs: Infinity });
const startOf = (c, job) => c.runsOf(job)[0]?.startedAtMs;

describe("fair shares", () => {
  test("a role of tiny tasks gives a newcomer its share within 100 ms", () => {
    const c = cluster([4]);
    c.submit({ command: ["true"], array: "1-1000000" }, "many");
    c.runFor(1000);
    const askedAtMs = c.nowMs;
    const job = c.sleep(100, { count: 4 }, "few");
    c.runFor(1000);
    expect(c.runsOf(job)).toHaveLength(2);
    expect(c.runsOf(job)[1].startedAtMs - askedAtMs).toBeLessThan(100);
  });

  test("a job that fits no agent blocks nobody, under any policy, and is told what is short", () => {
    const c = cluster([2, 4], { settings: { policy: "fcfs" } });
    const [large, elsewhere] = [c.sleep(1, { cpus: 8 }), c.sleep(1, { require: { rack: "z" } })];
    expect(c.wait(c.sleep(1)).state).toBe("succeeded");
    expect(c.why(large)).toMatchObject({
      impossible: true,
      text: "needs 8 CPUs, but the largest agent (agent-2) has 4 CPUs",
    });
    expect(c.why(elsewhere).text).toBe("no agent has rack=z");
    c.addAgent({ resources: { cpus: 8 } });
    expect(c.wait(large).state).toBe("succeeded");
  });

  test("priority orders only its user's own jobs", () => {
    const c = cluster([1]);
    c.sleep(5, { role: "lab" });
    const submit = (user, priority) => c.sleep(1, { role: "lab", priority }, user);
    const [bobs, low, high, raised] = [
      submit("bob", 0),
      submit("ann", 0),
      submit("ann", 9),
      submit("ann", 0),
    ];
    c.change("updateJob", raised, { priority: 10 });
    c.wait(low);
    expect(c.runs.slice(1).map(({ process }) => process.sharedEnv.ALLOT_JOB_ID)).toEqual([
      bobs,
      raised,
      high,
      low,
    ]);
  });

  test("a limit is never passed, and small tasks do not starve a gang under it", () => {
    const c = cluster([8]);
    c.setRole("user", { limit: { cpus: 3000 / 1000 } });
    c.sleep(2);
    c.runFor(100);
    const [gang, stream] = [c.sleep(1, { gang: true, count: 3 }), c.sleep(0.5, { count: 50 })];
    expect(c.why(gang).codes).toEqual(["role-limit"]);
    expect(c.why(c.sleep(1, { cpus: 4 })).impossible).toBe(true);
    c.wait(gang, 4000);
    c.runFor(1200);
    expect(c.counts(stream).running).toBe(3);
  });
});

describe("gangs and backfill", () => {
  test("competing gangs all finish, and each starts together", () => {
    const c = cluster([1, 1, 1, 1]);
    const jobs = [1, 2, 3, 4, 5, 6].map((n) => c.sleep(1, { gang: true, count: 3 }, `u${n}`));
    for (const job of jobs) {
      expect(c.wait(job).state).toBe("succeeded");
      const starts = c.runsOf(job).map(({ startedAtMs }) => startedAtMs);
      expect(Math.max(...starts) - Math.min(...starts)).toBeLessThan(20);
    }
  });

  test("each rank learns the hosts and the leader, and agents take at most their part", () => {
    const c = cluster([4, 4]);
    const job = c.sleep(1, { gang: true, count: 4, maxPerAgent: 2 });
    c.wait(job);
    const hosts = c.tasks(job).map(({ agent }) => `${agent}.test`);
    expect(new Set(hosts).size).toBe(2);
    for (const { process } of c.runs) {
      expect(process.sharedEnv).toMatchObject({
        ALLOT_GANG_SIZE: "4",
        ALLOT_GANG_HOSTS: hosts.join(","),
      });
      expect(process.sharedEnv.ALLOT_GANG_LEADER).toMatch(new RegExp(`^${hosts[0]}:\\d+$`));
    }
  });

  test("one failure ends the whole gang, which a retry runs whole again", () => {
    const fails = ({ env }) =>
      env.ALLOT_TASK_INDEX === "1"
        ? { runMs: 100, exit: { reason: "exit", exitCode: 3 } }
        : { runMs: 60_000 };
    const c = cluster([3], { conduct: fails });
    const job = c.submit({ command: ["x"], gang: true, count: 3, retries: 1 });
    expect(c.wait(job, 2000).state).toBe("failed");
    expect(c.tasks(job).map(({ state, reason, attempts }) => [state, reason, attempts])).toEqual([
      ["cancelled", "gang-failed", 2],
      ["failed", "exit", 2],
      ["cancelled", "gang-failed", 2],
    ]);
  });

  test.each([
    ["a gang", [1, 1, 1, 1], { gang: true, count: 4 }],
    ["a large task", [4, 4, 4], { cpus: 4 }],
  ])("%s does not starve behind a stream of small tasks", (_, agents, shape) => {
    const c = cluster(agents, {
      conduct: ({ env }) => ({ runMs: 400 + ((env.ALLOT_TASK_INDEX * 37) % 200) }),
    });
    c.sleep(0.5, { array: "1-100000" }, "stream");
    c.runFor(5000);
    expect(c.wait(c.sleep(0.5, shape), 1500).state).toBe("succeeded");
  });

  test("nor when its own role has a task that runs for ever", () => {
    const c = cluster([4], {
      conduct: ({ command, env }) => ({
        runMs: command[1] * 1000 + ((env.ALLOT_TASK_INDEX * 37) % 200),
      }),
    });
    c.sleep(1e6);
    c.sleep(0.5, { array: "1-100000" }, "stream");
    c.runFor(5000);
    expect(c.wait(c.sleep(0.5, { cpus: 3 }), 20_000).state).toBe("succeeded");
  });

  test("held resources are lent only to tasks that end in time", () => {
    const c = cluster([4], { settings: { policy: "easy" } });
    c.sleep(100, { cpus: 2, timeLimit: "100s" });
    const gang = c.sleep(1, { gang: true, count: 4, timeLimit: "1m" });
    const [long, open, short] = [
      c.sleep(1, { timeLimit: "200s" }),
      c.sleep(1),
      c.sleep(1, { timeLimit: "50s" }),
    ];
    expect(c.wait(short, 2000).state).toBe("succeeded");
    expect(c.why(gang).expectedStartInMs).toBeCloseTo(99_000, -3);
    expect(c.why(long).text).toContain(`held for the gang of job ${gang}`);
    expect(c.why(long).expectedStartInMs).toBeCloseTo(159_000, -3);
    expect(c.plan({ timeLimit: "10s" }).placements).toEqual(["agent-1"]);
    expect(c.plan({}).placements).toEqual([]);
    for (const job of [long, open]) c.wait(job);
    expect(Math.min(startOf(c, long), startOf(c, open))).toBeGreaterThan(startOf(c, gang));
  });

  test("a hold that waits for a task with no limit lets go for a while, and keeps its rank", () => {
    const c = cluster([2], { settings: { holdPatienceMs: 10_000 } });
    c.sleep(35);
    const [large, small] = [
      c.sleep(1, { cpus: 2 }),
      c.sleep(1, { count: 100, onPreempt: "requeue" }),
    ];
    c.runFor(9000);
    expect(c.runsOf(small)).toEqual([]);
    c.wait(large, 30_000);
    expect(c.runsOf(small).length).toBeGreaterThan(5);
  });

  test("the default policy lets a small, short job pass, but no job without a time limit", () => {
    const c = cluster([4]);
    c.sleep(5, { cpus: 4 });
    const jobs = [{ timeLimit: "1h" }, { timeLimit: "2s" }, {}, { timeLimit: "1500ms" }].map(
      (job) => c.sleep(1, { cpus: 4, ...job }),
    );
    for (const job of jobs) c.wait(job);
    expect(jobs.toSorted((a, b) => startOf(c, a) - startOf(c, b))).toEqual([
      jobs[1],
      jobs[0],
      jobs[2],
      jobs[3],
    ]);
  });
});

describe("guarantees", () => {
  test("are lent out, and taken back after the grace period at no retry", () => {
    const c = cluster([2, 2], { conduct: ignoresSigterm });
    c.setRole("prod", { guarantee: { cpus: 2 } });
    const lent = c.sleep(100, { count: 4, grace: "3s", onPreempt: "requeue" });
    c.runFor(1000);
    expect(c.plan({ role: "prod" }).preempts).toEqual([lent]);
    const job = c.sleep(10, { role: "prod", count: 3 });
    c.runFor(2900);
    expect(c.why(job).codes).toContain("preempting");
    c.runFor(300);
    expect([c.counts(job).running, c.counts(lent).running]).toEqual([2, 2]);
    expect(c.wait(lent).state).toBe("succeeded");
    expect(
      c
        .tasks(lent)
        .map(({ preemptions }) => preemptions)
        .sort(),
    ).toEqual([0, 0, 1, 1]);
  });

  test("the least is revoked that makes the demand fit", () => {
    const c = cluster([10]);
    c.setRole("prod", { guarantee: { cpus: 4 } });
    const jobs = [3, 4, 3].map((cpus) => c.sleep(100, { cpus, onPreempt: "requeue" }));
    c.runFor(1000);
    c.wait(c.sleep(1, { role: "prod", cpus: 4 }));
    expect(jobs.map((job) => c.tasks(job)[0].preemptions)).toEqual([0, 1, 0]);
  });

  test("a gang that loses one task is requeued whole", () => {
    const c = cluster([1, 1, 1]);
    c.setRole("prod", { guarantee: { cpus: 1 } });
    const gang = c.sleep(20, { gang: true, count: 3, onPreempt: "requeue" });
    c.runFor(1000);
    c.wait(c.sleep(1, { role: "prod" }), 3000);
    c.wait(gang);
    expect(
      c.tasks(gang).map(({ state, attempts, preemptions }) => [state, attempts, preemptions]),
    ).toEqual(Array(3).fill(["succeeded", 2, 1]));
  });

  test("a role takes back its fair share after waiting, and the two never take turns", () => {
    const c = cluster([5]);
    for (const role of ["a", "b"]) c.setRole(role, { reclaimAfterMs: 5000 });
    const first = c.sleep(1000, { count: 9, onPreempt: "requeue" }, "a");
    c.runFor(1000);
    const second = c.sleep(1000, { count: 9, onPreempt: "requeue" }, "b");
    c.runFor(4900);
    expect(c.counts(second).running).toBe(0);
    c.runFor(100_000);
    expect([c.counts(first).running, c.counts(second).running, c.runs.length]).toEqual([3, 2, 7]);
  });

  test("that add up to more than the cluster get a warning", () => {
    const c = cluster([4]);
    expect(c.setRole("a", { guarantee: { cpus: 3 } }).warnings).toEqual([]);
    expect(c.setRole("b", { guarantee: { cpus: 2 } }).warnings[0]).toMatch(
      /5 CPUs, but the cluster has 4 CPUs/,
    );
  });
});

describe("lanes and preferences", () => {
  test("a lane is kept for tasks that are short enough", () => {
    const c = cluster([
      { resources: { cpus: 2 }, lanes: [{ resources: { cpus: 1 }, maxDurationMs: 30_000 }] },
    ]);
    const long = c.sleep(100, { count: 2 });
    c.runFor(1000);
    expect(c.counts(long).running).toBe(1);
    expect(c.why(long).text).toContain("kept for short tasks");
    const overrun = c.sleep(100, { timeLimit: "30s" });
    c.runFor(1000);
    c.change("updateJob", overrun, { timeLimitMs: 3_600_000 });
    c.wait(overrun, 31_000);
    expect(c.tasks(overrun)[0].reason).toBe("time-limit");
  });

  test.each([
    [1, "near"],
    [10, "far"],
  ])("with the preferred agent busy for %d s, a task runs on the %s one", (seconds, agent) => {
    const c = cluster(["far", "near"].map((name) => ({ name, resources: { cpus: 1 } })));
    c.sleep(seconds, { require: { name: "near" } });
    const job = c.sleep(1, { prefer: { name: "near" } });
    c.runFor(500);
    expect(c.why(job).codes).toEqual(["locality"]);
    c.wait(job, 4000);
    expect(c.tasks(job)[0].agent).toBe(agent);
  });
});

describe("interactive jobs", () => {
  test("suspend what is in the way, which then loses neither work nor time limit", () => {
    const c = cluster([2]);
    const batch = c.sleep(10, { count: 3, timeLimit: "11s" }, "other");
    c.runFor(1000);
    const askedAtMs = c.nowMs;
    const job = c.sleep(5, { interactive: true });
    c.runFor(1000);
    expect(startOf(c, job) - askedAtMs).toBeLessThan(50);
    expect(c.counts(batch)).toMatchObject({ running: 1, suspended: 1, pending: 1 });
    expect(c.wait(batch).state).toBe("succeeded");
    expect(c.runsOf(batch)).toHaveLength(3);
  });

  test("requeue a task for its memory, unless it would lose too much", () => {
    const c = cluster([2]);
    const batch = c.sleep(3600, { mem: "8G" }, "other");
    c.runFor(10_000);
    c.wait(c.sleep(1, { interactive: true, mem: "1G" }), 2000);
    c.runFor(400_000);
    const job = c.sleep(1, { interactive: true, mem: "1G" });
    c.runFor(5000);
    expect(c.why(job).codes).toEqual(expect.arrayContaining(["cannot-preempt", "priority"]));
    expect(c.tasks(batch)[0]).toMatchObject({ state: "running", attempts: 2, preemptions: 1 });
  });

  test("never take from a guarantee, or from each other", () => {
    const c = cluster([2]);
    c.setRole("prod", { guarantee: { cpus: 1 } });
    const jobs = [c.sleep(100, {}, "prod"), c.sleep(100, { interactive: true }, "ann")];
    c.runFor(1000);
    jobs.push(c.sleep(100, { interactive: true }));
    c.runFor(5000);
    expect(jobs.map((job) => c.counts(job).running)).toEqual([1, 1, 0]);
  });

  test("spare a task that was preempted before", () => {
    const c = cluster([2]);
    const jobs = [c.sleep(1000), c.sleep(1000)];
    c.runFor(1000);
    for (let turn = 0; turn < 4; turn++) {
      c.wait(c.sleep(1, { interactive: true }));
      c.runFor(100);
    }
    expect(jobs.map((job) => c.tasks(job)[0].preemptions)).toEqual([2, 2]);
  });

  test("suspend and resume a gang as one", () => {
    const c = cluster([1, 1]);
    const gang = c.sleep(10, { gang: true, count: 2 });
    c.runFor(1000);
    c.sleep(3, { interactive: true });
    const later = c.sleep(100);
    c.runFor(1000);
    expect([c.counts(gang).suspended, c.counts(later).running]).toEqual([2, 0]);
    expect(c.wait(gang, 13_000).state).toBe("succeeded");
  });
});
