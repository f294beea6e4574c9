import { describe, expect, test } from "vitest";
import { fromQuantities } from "../../src/protocol/resources.ts";
import { conductOfCommand } from "../../src/simulator/conduct.ts";
import { cluster } from "../actors/support.ts";

const statesOf = (c, job) => c.tasks(job).map(({ state }) => state);
function restartScheduler(c): void {
  c.process("batch-1").end("crashed");
  c.addScheduler("batch-2");
}
const USR1 = { signal: "SIGUSR1", to: "first" };

/** The command `failing` ends as `verdicts` says for its index, and takes a second for each. */
function withVerdicts(agents, verdicts: Record<string, number>) {
  const conduct = (process) => {
    const index = process.env.ALLOT_TASK_INDEX;
    if (process.command[0] !== "failing") return conductOfCommand(process);
    return {
      runMs: 1000 * (Number(index) + 1),
      exit: { reason: "exit", exitCode: verdicts[index] ?? 0 },
    };
  };
  return cluster(agents, { conduct });
}

describe("a begin time", () => {
  test("holds across a failover, and can be moved", () => {
    const c = cluster([2]);
    const [job, moved] = [c.sleep(1, { begin: "60s" }), c.sleep(1, { begin: "1d" })];
    const submittedMs = c.nowMs;
    expect([c.why(job).codes, c.plan({ begin: "1h" }).codes]).toEqual([["begin"], ["begin"]]);
    restartScheduler(c);
    expect(c.wait(job).beginAt).toBeUndefined();
    expect(c.runsOf(job)[0].startedAtMs - submittedMs).toBeCloseTo(60_000, -3);
    c.change("updateJob", moved, { begin: { inMs: 0 } });
    expect(c.wait(moved, 5000).state).toBe("succeeded");
  });

  test("that is past holds nothing up", () => {
    const c = cluster([1]);
    expect(c.wait(c.sleep(1, { begin: "1970-01-01T00:00Z" }), 2000).state).toBe("succeeded");
  });
});

describe("cancelling", () => {
  test("some tasks leaves the others, spends no retry, and is undone only by name", () => {
    const c = cluster([2]);
    const job = c.sleep(10, { array: "1-4", retries: 3 });
    c.runFor(1000);
    c.change("cancelTasks", job, { indices: [1, 3] });
    restartScheduler(c);
    expect(c.wait(job)).toMatchObject({ state: "cancelled", reason: null });
    expect(statesOf(c, job)).toEqual(["cancelled", "succeeded", "cancelled", "succeeded"]);
    expect(c.runsOf(job)).toHaveLength(3);
    expect(() => c.change("cancelTasks", job, { indices: [5] })).toThrow(/has no task 5/);
    expect(() => c.change("retryJob", job, { key: "a" })).toThrow(/no failed task/);
    c.change("retryJob", job, { key: "b", indices: [1, 3] });
    expect(c.wait(job).state).toBe("succeeded");
  });

  test("a task in its pause before a retry keeps it from running", () => {
    const c = cluster([1]);
    const job = c.submit({ command: ["false"], array: "0-1", retries: 5 });
    c.runFor(200);
    c.change("cancelTasks", job, { indices: [0] });
    c.wait(job);
    expect(c.tasks(job).map(({ attempts }) => attempts)).toEqual([1, 6]);
  });

  test("one member of a gang cancels all of it", () => {
    const c = cluster([2]);
    const job = c.sleep(100, { gang: 2, retries: 1 });
    c.runFor(1000);
    c.change("cancelTasks", job, { indices: [1] });
    expect(c.wait(job, 2000).counts.cancelled).toBe(2);
  });

  test("by filters takes only the jobs that match all, and starts none of their followers", () => {
    const c = cluster([1]);
    const running = c.sleep(100, { name: "a" });
    const others = [
      c.sleep(1, { name: "a", afterAny: running }),
      c.sleep(1, { name: "b", hold: true }),
    ];
    const bobs = c.sleep(1, { name: "a", hold: true }, "bob");
    c.runFor(1000);
    const cancel = (filter) =>
      c.request({ type: "cancelJobs", ofUser: "user", ...filter }).cancelled;
    expect([cancel({ name: "b", state: "running" }), cancel({ name: "a" })]).toEqual([0, 2]);
    c.runFor(1000);
    const states = [running, ...others, bobs].map((job) => c.job(job).state);
    expect(states).toEqual(["cancelled", "cancelled", "pending", "pending"]);
    expect(c.runs).toHaveLength(1);
  });
});

describe("a requeue", () => {
  test.for([{}, { gang: 2 }])("runs %j again at no retry, once for each request", (keys) => {
    const c = cluster([2]);
    const job = c.sleep(10, keys);
    c.runFor(1000);
    c.change("requeueJob", job, { key: "k" });
    c.runFor(1000);
    c.change("requeueJob", job, { key: "k" });
    expect(c.wait(job).state).toBe("succeeded");
    for (const task of c.tasks(job)) expect(task).toMatchObject({ attempts: 2, preemptions: 0 });
    expect(() => c.change("requeueJob", job, { key: "late" })).toThrow(/use `allot job retry`/);
  });

  test("holds even if the task then succeeds, as a script that requeues itself does", () => {
    const conduct = () => ({ runMs: 2000, termMs: Infinity });
    const c = cluster([1], { conduct });
    const job = c.sleep(2);
    c.runFor(1000);
    c.change("holdJob", job);
    c.change("requeueJob", job, { key: "k" });
    c.runFor(5000);
    expect(c.tasks(job)[0]).toMatchObject({ state: "pending", reason: "requeued" });
  });

  test("is refused with `requeue: false`, and preemption then ends the task", () => {
    const c = cluster([1]);
    const job = c.sleep(100, { requeue: false, onPreempt: "requeue" });
    c.runFor(1000);
    expect(() => c.change("requeueJob", job, { key: "k" })).toThrow(/never requeued/);
    c.request({ type: "drainAgent", name: "agent-1", deadlineMs: 0 });
    expect(c.wait(job, 20_000).state).toBe("cancelled");
    expect(c.tasks(job)[0]).toMatchObject({ reason: "preempted", attempts: 1 });
  });

  test("follows the loss of an agent with `requeue: true`", () => {
    const c = cluster([1, 1, 1]);
    const job = c.sleep(100, { requeue: true });
    c.runFor(1000);
    c.machines.get(c.runs[0].machine).powerOff();
    expect(c.wait(job).state).toBe("succeeded");
  });
});

describe("new resources", () => {
  test("reach the tasks that wait, and those that run keep theirs", () => {
    const c = cluster([4]);
    const job = c.sleep(10, { array: "0-2%1" });
    c.runFor(1000);
    c.change("updateJob", job, { resources: fromQuantities({ cpus: 3, mem: 100 }) });
    c.wait(job);
    expect(c.runsOf(job).map(({ process }) => process.resources.cpus)).toEqual([1000, 3000, 3000]);
    const [{ cpuHours }] = c.request({ type: "usage", by: "user" }).rows;
    expect(cpuHours.allocated * 3600).toBeCloseTo(70, 0);
  });

  test("reach short tasks too, which queue in their slots", () => {
    const c = cluster([2]);
    const job = c.sleep(0.002, { array: "1-2000" });
    c.runFor(500);
    c.change("updateJob", job, { resources: { cpus: 2000 } });
    const changedMs = c.nowMs;
    c.wait(job);
    const later = c.runsOf(job).filter(({ startedAtMs }) => startedAtMs > changedMs + 300);
    expect(new Set(later.map(({ process }) => process.resources.cpus))).toEqual(new Set([2000]));
  });

  test("let a job that fitted nowhere start", () => {
    const c = cluster([2]);
    const job = c.sleep(1, { cpus: 64, gpus: 1 });
    c.change("updateJob", job, { resources: { cpus: 1000, gpus: 0 } });
    expect(c.wait(job, 5000).components[0].resources).toEqual({ cpus: 1 });
  });

  test("in a retry must keep within the role's maximum, or nothing is retried", () => {
    const c = cluster([2]);
    c.setRole("user", { maxTimeLimitMs: 5000 });
    const job = c.sleep(2, { timeLimit: "1s" });
    c.wait(job);
    expect(() => c.change("retryJob", job, { key: "a", timeLimitMs: 6000 })).toThrow(/maximum/);
    expect(c.job(job).state).toBe("failed");
  });
});

describe("a signal", () => {
  test("reaches the tasks named once, though its request and its order are repeated", () => {
    const c = cluster([2]);
    const job = c.sleep(100, { array: "1-3" });
    c.runFor(1000);
    const send = (key, indices) => c.change("signalJob", job, { order: { ...USR1, key }, indices });
    for (const key of ["a", "a", "b"]) send(key, [2]);
    c.runFor(1000);
    c.process("master-1").end("crashed");
    c.addMaster("master-2");
    c.runFor(20_000);
    expect(c.runsOf(job).map(({ signals }) => signals?.length)).toEqual([undefined, 2]);
    expect(() => send("c", [3])).toThrow(/no such running task/);
  });

  test("that was sent while no master led arrives once one does", () => {
    const c = cluster([2]);
    const job = c.sleep(100);
    c.runFor(1000);
    c.process("master-1").end("crashed");
    c.change("signalJob", job, { order: { ...USR1, key: "a" } });
    c.addMaster("master-2");
    c.runFor(20_000);
    expect(c.runs[0].signals).toMatchObject([USR1]);
  });

  const warningsOf = ([{ signals = [], startedAtMs }]) =>
    signals.map(({ atMs }) => Math.round((atMs - startedAtMs) / 1000));

  test("warns of the time limit, and again if that is moved off", () => {
    const c = cluster([1]);
    const job = c.sleep(1000, { timeLimit: "60s", warn: "USR1@10s" });
    c.runFor(52_000);
    c.change("updateJob", job, { timeLimitMs: 61_000 });
    c.runFor(1000);
    c.change("updateJob", job, { timeLimitMs: 100_000 });
    c.wait(job);
    expect(warningsOf(c.runs)).toEqual([50, 90]);
    expect(() => c.sleep(1, { warn: "USR1@10s" })).toThrow(/no time limit/);
  });

  test("that is due before a Slurm script starts waits for its handler, and spares held nodes", () => {
    const c = cluster([1, 1]);
    c.wait(c.sleep(1000, { slurm: true, gang: 2, timeLimit: "2m", warn: "all:USR1@5m" }));
    const [script, holder] = c.runs.toSorted((a, b) =>
      a.process.task.localeCompare(b.process.task),
    );
    expect([warningsOf([script]), warningsOf([holder])]).toEqual([[30], []]);
  });
});

describe("dependencies", () => {
  test("afterFailure starts on a failure, and is cancelled by anything else", () => {
    const c = cluster([4]);
    const firsts = [c.submit({ command: ["false"] }), c.sleep(1), c.sleep(1, { hold: true })];
    const seconds = firsts.map((afterFailure) => c.sleep(1, { afterFailure }));
    const slurms = c.sleep(1, { afterFailure: firsts[2], slurm: true });
    expect(c.why(seconds[2]).text).toBe(`waits for job ${firsts[2]} to fail`);
    c.change("cancelJob", firsts[2]);
    expect([...seconds, slurms].map((job) => c.wait(job))).toMatchObject([
      { state: "succeeded" },
      { state: "cancelled", failedDependency: firsts[1] },
      { state: "cancelled" },
      { state: "succeeded" },
    ]);
  });

  test("afterEach goes index by index, across a failover, and a retry mends both", () => {
    const verdicts = { 1: 1 };
    const c = withVerdicts([8], verdicts);
    const first = c.submit({ command: ["failing"], array: "0,1,29" });
    const second = c.sleep(0.1, { array: "0,1,29,30", afterEach: first });
    expect(c.why(second).text).toMatch(/^4 of its tasks wait for those of the same index/);
    c.runFor(1500);
    expect(statesOf(c, second)).toEqual(["succeeded", "pending", "pending", "pending"]);
    restartScheduler(c);
    expect(c.wait(second)).toMatchObject({ state: "cancelled", failedDependency: first });
    expect(statesOf(c, second)).toEqual(["succeeded", "cancelled", "succeeded", "cancelled"]);
    verdicts[1] = 0;
    c.change("retryJob", first, { key: "k" });
    c.runFor(100);
    expect(c.wait(second).state).toBe("succeeded");
    expect(c.runsOf(second)).toHaveLength(4);
  });

  test("afterEach starts no short task early, though they queue in slots", () => {
    const c = cluster([4]);
    const first = c.sleep(0.02, { array: "1-300%2" });
    const second = c.sleep(0.001, { array: "1-300", afterEach: first });
    expect(c.wait(second).state).toBe("succeeded");
    const ends = new Map(
      c.runsOf(first).map((run) => [run.process.env.ALLOT_TASK_INDEX, run.exitedAtMs]),
    );
    const lags = c
      .runsOf(second)
      .map((run) => run.startedAtMs - ends.get(run.process.env.ALLOT_TASK_INDEX));
    expect(Math.min(...lags)).toBeGreaterThanOrEqual(0);
    expect(Math.max(...lags)).toBeLessThan(500);
  });

  test("afterStart waits only until the other has started", () => {
    const c = cluster([2]);
    const first = c.sleep(100, { begin: "10s" });
    const second = c.sleep(1, { afterStart: first });
    c.runFor(9000);
    expect(c.runs).toEqual([]);
    expect([c.wait(second).state, c.job(first).state]).toEqual(["succeeded", "running"]);
  });

  test("singletons run one at a time, even if one in the middle is cancelled", () => {
    const c = cluster([8]);
    const [first, middle, last] = [1, 2, 3].map(() =>
      c.sleep(10, { name: "one", singleton: true }),
    );
    const bobs = c.sleep(1, { name: "one", singleton: true }, "bob");
    c.change("cancelJob", middle);
    restartScheduler(c);
    c.wait(last);
    expect(c.runsOf(last)[0].startedAtMs).toBeGreaterThanOrEqual(c.runsOf(first)[0].exitedAtMs);
    expect(c.runsOf(bobs)[0].startedAtMs).toBeLessThan(c.runsOf(last)[0].startedAtMs);
  });
});

test("a name is one's own unended job, or else one's latest", () => {
  const c = cluster([2]);
  const old = [1, 2].map(() => c.wait(c.sleep(0.1, { name: "x" })).id);
  c.sleep(100, { name: "x" }, "bob");
  expect(c.job("x").id).toBe(old[1]);
  const first = c.sleep(100, { name: "x" });
  expect(c.why(c.sleep(1, { after: "x" })).text).toBe(`waits for job ${first} to succeed`);
  const second = c.sleep(100, { name: "x" });
  expect(() => c.job("x")).toThrow(`2 unended jobs are named x: give one of ${first}, ${second}`);
  expect(() => c.job("y")).toThrow(/not-found: there is no job y/);
});
