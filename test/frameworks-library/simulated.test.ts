import { expect, test } from "vitest";
import { simulate } from "../../src/testing.ts";

const ONE = { cpus: 1 };
const oneCpu = { agents: [{ resources: ONE }] };

/** Launches one task on each offer, and notes all that it hears. */
function recorder(command = ["true"], prefix = "t") {
  const heard = [];
  const of = (type) => heard.filter(([each]) => each === type).map(([, event]) => event);
  const names = ["registered", "offerRescinded", "taskUpdate", "revoked", "agentLost"];
  const callbacks = Object.fromEntries(
    [...names, "disconnected"].map((name) => [name, (event) => heard.push([name, event])]),
  );
  let launched = 0;
  callbacks.reconnected = () => heard.push(["reconnected", null]);
  callbacks.offers = (offers, driver) => {
    for (const offer of offers) {
      heard.push(["offer", offer]);
      if (command)
        driver.accept(offer.id, [{ id: `${prefix}${++launched}`, resources: ONE, command }]);
    }
  };
  const states = (state) => of("taskUpdate").filter((update) => update.state === state);
  return { callbacks, of, states };
}

test("launches count against the demand, and each task ends once", async () => {
  const sim = simulate({ agents: 2 });
  const { callbacks, of, states } = recorder();
  sim.framework({ name: "mine" }, callbacks).demand({ id: "d", resources: ONE, count: 25 });
  await sim.runFor("1m");
  expect(new Set(states("succeeded").map(({ taskId }) => taskId)).size).toBe(25);
  expect(states("succeeded")).toHaveLength(25);
  expect(of("offer")).toHaveLength(25);
  expect(of("offer")[0]).toMatchObject({ demandId: "d", agent: expect.stringMatching(/^agent-/) });
  expect(of("registered")).toEqual([{ id: "user/scheduler-1", tasks: [] }]);
});

test("an unanswered offer is rescinded, and tasks accepted on it go back to the demand", async () => {
  const sim = simulate(oneCpu);
  const { callbacks, of, states } = recorder(null);
  const driver = sim.framework({ name: "slow" }, callbacks);
  driver.demand({ id: "d", resources: ONE, count: 1 });
  await sim.runUntil(() => of("offerRescinded").length > 0);
  driver.accept(of("offer")[0].id, [{ id: "late", resources: ONE, command: "true" }]);
  await sim.runUntil(() => of("offer").length === 2);
  expect(states("lost")).toMatchObject([
    { taskId: "late", reason: "offer-rescinded", requeued: true },
  ]);
});

test("an accept across offers launches all or nothing", async () => {
  const sim = simulate({ agents: [{ resources: ONE }, { resources: ONE }] });
  const { callbacks, of, states } = recorder(null);
  const driver = sim.framework({ name: "gang" }, callbacks);
  driver.demand({ id: "d", resources: ONE, count: 2, gang: true });
  await sim.runUntil(() => of("offer").length === 2);
  const accepts = of("offer").map(({ id }, rank) => ({
    offerId: id,
    tasks: [{ id: `r${rank}`, resources: { cpus: 1 + rank }, command: ["true"] }],
  }));
  driver.acceptAll(accepts);
  await sim.runFor("5s");
  expect(of("taskUpdate")).toEqual(states("failed"));
  expect(states("failed").map(({ reason }) => reason)).toEqual(["exceeds-offer", "exceeds-offer"]);
});

test("a decline does not spin, a filter lasts, and suppress and revive do as they say", async () => {
  const sim = simulate();
  let [offered, filter] = [0, undefined];
  const offers = (all, driver) => {
    offered += all.length;
    for (const { id } of all) driver.decline(id, filter);
  };
  const driver = sim.framework({ name: "picky" }, { offers });
  const offersIn = async (time) => {
    offered = 0;
    await sim.runFor(time);
    return offered;
  };
  driver.demand({ id: "d", resources: ONE, count: 1 });
  expect(await offersIn("9500ms")).toBe(10);
  filter = { refuseFor: "1h" };
  expect(await offersIn("1m")).toBe(1);
  filter = undefined;
  driver.revive();
  expect(await offersIn("500ms")).toBe(1);
  driver.suppress();
  expect(await offersIn("1m")).toBe(0);
  driver.revive();
  expect(await offersIn("500ms")).toBe(1);
});

test("a task is killed, and reconcile reports those that live", async () => {
  const sim = simulate();
  const { callbacks, states } = recorder(["sleep", "1000"]);
  const driver = sim.framework({ name: "mine" }, callbacks);
  driver.demand({ id: "d", resources: ONE, count: 2 });
  await sim.runUntil(() => states("running").length === 2);
  driver.kill("t1");
  await sim.runUntil(() => states("cancelled").length === 1);
  driver.reconcile();
  await sim.runFor("5s");
  expect(states("running").map(({ taskId }) => taskId)).toEqual(["t1", "t2", "t2"]);
});

test("a standby takes over, and is told of the tasks that live", async () => {
  const sim = simulate({ agents: 2 });
  const [first, second] = [recorder(["sleep", "100"]), recorder()];
  const driver = sim.framework({ name: "mine", id: "same" }, first.callbacks);
  driver.demand({ id: "d", resources: ONE, count: 6 });
  await sim.runUntil(() => first.states("running").length === 6);
  sim.framework({ name: "mine", id: "same" }, second.callbacks);
  await sim.runFor("5s");
  expect(second.of("registered")).toEqual([]);
  sim.crashScheduler(driver);
  await sim.runUntil(() => second.of("registered").length > 0, "2s");
  expect(second.of("registered")[0].tasks.map(({ state }) => state)).toEqual(
    Array(6).fill("running"),
  );
  await sim.runFor("5m");
  expect(second.states("succeeded")).toHaveLength(6);
});

test("work goes on, once, across restarts of the master", async () => {
  const sim = simulate({ agents: 2, seed: 7 });
  const { callbacks, of, states } = recorder(["sleep", "0.05"]);
  sim.framework({ name: "mine" }, callbacks).demand({ id: "d", resources: ONE, count: 400 });
  for (const done of [50, 150, 250]) {
    await sim.runUntil(() => states("succeeded").length >= done);
    sim.restartMaster();
  }
  await sim.runFor("2m");
  expect(states("succeeded")).toHaveLength(400);
  expect(states("lost").filter(({ requeued }) => !requeued)).toEqual([]);
  expect(of("disconnected")).toEqual(Array(3).fill({ replaced: false }));
  expect([of("reconnected").length, of("registered").length]).toEqual([3, 1]);
});

test("a lost agent's task is lost once, even when the agent returns", async () => {
  const sim = simulate(oneCpu);
  const { callbacks, of, states } = recorder(["sleep", "infinity"]);
  sim.framework({ name: "mine" }, callbacks).demand({ id: "d", resources: ONE, count: 1 });
  await sim.runUntil(() => states("running").length === 1);
  const mend = sim.isolateAgent("agent-1");
  await sim.runUntil(() => of("agentLost").length === 1);
  mend();
  const job = sim.submit({ command: ["true"] });
  await sim.runFor("1m");
  expect(job().state).toBe("succeeded");
  expect(of("agentLost")).toEqual(["agent-1"]);
  expect(of("taskUpdate").map(({ state }) => state)).toEqual(["running", "lost"]);
});

test("a preempted task is announced, and goes back to its demand", async () => {
  const sim = simulate(oneCpu);
  const { callbacks, of, states } = recorder(null);
  callbacks.offers = ([{ id }], driver) =>
    driver.accept(id, [{ id, resources: ONE, command: ["sleep", "600"], onPreempt: "requeue" }]);
  sim
    .framework({ name: "mine", role: "a" }, callbacks)
    .demand({ id: "d", resources: ONE, count: 1 });
  await sim.runFor("2m");
  sim.submit({ command: ["sleep", "1"], interactive: true });
  await sim.runUntil(() => states("succeeded").length === 1);
  expect(of("revoked")).toMatchObject([{ way: "requeue", graceMs: 10_000 }]);
  expect(states("lost")).toMatchObject([{ reason: "preempted", requeued: true }]);
});

test.each([
  [{}, "succeeded"],
  [{ keepTasks: true }, "pending"],
])("after stop(%j), a job that needs its task's CPU is %s", async (how, state) => {
  const sim = simulate(oneCpu);
  const { callbacks, states } = recorder(["sleep", "infinity"]);
  const driver = sim.framework({ name: "mine", failoverTimeout: "5m" }, callbacks);
  driver.demand({ id: "d", resources: ONE, count: 1 });
  await sim.runUntil(() => states("running").length === 1);
  const job = sim.submit({ command: ["true"] });
  await driver.stop(how);
  await driver.closed;
  await sim.runFor("10s");
  expect(job().state).toBe(state);
  await sim.runFor("6m");
  expect(job().state).toBe("succeeded");
});

test("offers that a callback throws on are declined, and the error is not lost", async () => {
  const sim = simulate(oneCpu);
  const errors = [];
  const offers = async () => {
    throw new Error("oops");
  };
  const demand = { id: "d", resources: ONE, count: 1 };
  sim.framework({ name: "a" }, { offers, error: (error) => errors.push(error) }).demand(demand);
  await sim.runUntil(() => errors.length > 0);
  const job = sim.submit({ command: ["true"] });
  await sim.runFor("500ms");
  expect(job().state).toBe("succeeded");
  sim.framework({ name: "b" }, { offers }).demand(demand);
  await expect(sim.runFor("5s")).rejects.toThrow("oops");
});

test("the test says what tasks do", async () => {
  const sim = simulate({ task: () => ({ runFor: "10m", exitCode: 3 }) });
  const { callbacks, states } = recorder(["./train"]);
  sim.framework({ name: "mine" }, callbacks).demand({ id: "d", resources: ONE, count: 1 });
  await expect(sim.runUntil(() => states("failed").length > 0, "9m")).rejects.toMatchObject({
    code: "timeout",
  });
  await sim.runFor("61s");
  expect(states("failed")).toMatchObject([{ exitCode: 3, reason: "exit" }]);
});

test("bad input is refused, with its place, and changes nothing", async () => {
  const sim = simulate();
  const { callbacks, of, states } = recorder(null);
  const driver = sim.framework({ name: "mine" }, callbacks);
  const demand = { id: "d", resources: ONE, count: 2 };
  driver.demand(demand);
  await sim.runUntil(() => of("offer").length > 0);
  const task = { id: "t", resources: { cpus: 1, mem: "0" }, command: ["true"] };
  const accept = (...tasks) => driver.accept(of("offer")[0].id, tasks);
  for (const [act, words] of [
    [() => driver.demand({ ...demand, count: -1 }), "demand.count"],
    [() => driver.demand({ ...demand, resources: {} }), "must not be empty"],
    [() => driver.demand({ ...demand, resources: { cpus: Number.NaN } }), "not a number"],
    [() => driver.demand({ ...demand, timeLimit: 5 }), "has no unit"],
    [() => driver.demand({ ...demand, cuont: 1 }), "cuont"],
    [() => accept(task, task), "used before"],
    [() => accept({ ...task, command: undefined }), "task.command"],
    [() => accept({ ...task, id: "a\nb" }), "task.id"],
    [() => accept({ id: "t", resources: ONE, executor: "none" }), "has no none"],
    [() => accept({ id: "t", resources: ONE, on: "none" }), "no executor"],
    [() => sim.framework({ name: "x" }, { offer() {} }), "unknown callback offer"],
  ]) {
    expect(act).toThrow(
      expect.objectContaining({ code: "invalid", message: expect.stringContaining(words) }),
    );
  }
  accept(task);
  await sim.runUntil(() => states("succeeded").length === 1);
  expect(() => accept(task)).toThrow("used before");
});

test("a successor's registered lists a task that was launched a moment before", async () => {
  const sim = simulate(oneCpu);
  const first = sim.framework(
    { name: "mine", id: "mine" },
    {
      offers([offer], driver) {
        driver.accept(offer.id, [{ id: "late", resources: ONE, command: ["sleep", "600"] }]);
        void driver.stop({ keepTasks: true });
      },
    },
  );
  await sim.runFor("5s");
  const { callbacks, of } = recorder(null);
  sim.framework({ name: "mine", id: "mine" }, callbacks);
  await sim.runFor("5s");
  first.demand({ id: "d", resources: ONE, count: 1 });
  await sim.runUntil(() => of("registered").length > 0);
  expect(of("registered")[0].tasks).toMatchObject([{ taskId: "late", state: "running" }]);
});
