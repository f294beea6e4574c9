import { describe, expect, test } from "vitest";
import { cluster } from "./support.ts";

const NOT_FOUND = { reason: "not-found", exitCode: 127, message: "tool: command not found" };
const SERVICE = { command: ["sleep", "infinity"], service: true };
const stateOf = (c, name) => c.agents().find((agent) => agent.name === name);
const application = (components) => ({ type: "transactional", components });

/** Those agents lack what the tasks that `picks` need. Returns the agent of each failed start. */
function lacking(c, names, picks = (_) => true, exit = NOT_FOUND) {
  const tried = [];
  for (const name of names) {
    c.machines.get(name).refuses = (process) => {
      if (!picks(process)) return undefined;
      tried.push(name);
      return exit;
    };
  }
  return tried;
}
const needsTool = ({ command }) => command[0].startsWith("tool");
const withTool = { conduct: ({ command }) => ({ runMs: Number(command[1] ?? 0.001) * 1000 }) };

describe("an agent that can start nothing", () => {
  test("costs no task anything, is unhealthy with its reason, and comes back by itself", () => {
    const c = cluster([2, 2]);
    c.machines.get("agent-1").problem = "its disk is full";
    const job = c.sleep(0.1, { array: "1-200" });
    expect(c.wait(job).counts.succeeded).toBe(200);
    expect(new Set(c.tasks(job).map(({ attempts }) => attempts))).toEqual(new Set([1]));
    expect(stateOf(c, "agent-1")).toMatchObject({ state: "unhealthy", reason: "its disk is full" });
    expect(c.request({ type: "overview" }).agentsByState).toEqual({ active: 1, unhealthy: 1 });
    c.machines.get("agent-1").problem = null;
    c.runFor(5100);
    expect(stateOf(c, "agent-1").state).toBe("active");
    expect(stateOf(c, "agent-1").reason).toBeUndefined();
  });

  test("keeps a job waiting if it is the only one, also under a new leader, until it is resumed", () => {
    const c = cluster([2]);
    c.machines.get("agent-1").problem = "its disk is full";
    const job = c.sleep(0.1);
    c.runFor(20_000);
    c.crash("master-1");
    c.restart("master-1");
    c.runFor(20_000);
    expect(c.why(job).text).toContain("unhealthy, agent-1 because its disk is full");
    c.machines.get("agent-1").problem = null;
    expect(c.request({ type: "resumeAgent", name: "agent-1" }).state).toBe("active");
    expect(c.wait(job).state).toBe("succeeded");
  });

  test("gives back the tasks that its journal has no room for, and those that run go on", () => {
    const c = cluster([4, 1]);
    const long = c.sleep(200, { require: { name: "agent-1" } });
    c.runFor(1000);
    const disk = c.disks.find(({ name }) => name === "agent-1");
    disk.full = true;
    const job = c.sleep(0.1, { array: "1-20" });
    c.runFor(10_000);
    expect(c.counts(job).succeeded).toBe(20);
    expect(stateOf(c, "agent-1")).toMatchObject({
      state: "unhealthy",
      reason: expect.stringContaining("journal"),
    });
    expect(c.wait(long).state).toBe("succeeded");
    disk.full = false;
    c.runFor(2000);
    expect(stateOf(c, "agent-1").state).toBe("active");
    expect(c.runsOf(job)).toHaveLength(20);
  });

  test("does not keep a service", () => {
    const c = cluster([8, 1]);
    c.machines.get("agent-1").problem = "its disk is full";
    const job = c.submit(application({ web: SERVICE }));
    c.runFor(2000);
    expect(c.tasks(job)).toMatchObject([{ state: "running", agent: "agent-2", attempts: 1 }]);
  });
});

describe("a task that cannot start on some agents", () => {
  test.each([{ array: "1-300" }, { count: 2, gang: true }, {}])("goes to another: %o", (shape) => {
    const c = cluster([2, 2, 2], withTool);
    const tried = lacking(c, ["agent-1", "agent-2"]);
    const job = c.submit({ command: ["tool", "0.05"], prefer: { name: "agent-1" }, ...shape });
    expect(c.wait(job).state).toBe("succeeded");
    expect(tried.length).toBeGreaterThan(0);
    expect(tried.length).toBeLessThan(20);
    expect(c.agents().map(({ state }) => state)).toEqual(["active", "active", "active"]);
  });

  test("waits for one that is busy, and for as long as it takes once its like have started", () => {
    const c = cluster([1, 1], withTool);
    lacking(c, ["agent-1"]);
    c.sleep(20, { require: { name: "agent-2" } });
    c.runFor(500);
    const job = c.submit({ command: ["tool", "1500"], array: "1-2" });
    c.runFor(1000);
    expect(c.why(job).text).toContain("could not start on agent-1 (not-found)");
    c.runFor(3_100_000);
    expect(c.counts(job).succeeded).toBe(2);
  });

  test("as an instance, goes where it can, though its sibling can start only where it cannot", () => {
    const c = cluster([4, 4]);
    lacking(c, ["agent-1"], ({ env }) => env.ALLOT_COMPONENT === "a");
    lacking(c, ["agent-2"], ({ env }) => env.ALLOT_COMPONENT === "b");
    const job = c.submit(application({ a: { ...SERVICE, count: 2 }, b: { ...SERVICE, count: 2 } }));
    c.runFor(3000);
    expect(c.tasks(job).map((task) => `${task.state} ${task.agent} ${task.attempts}`)).toEqual(
      ["agent-2", "agent-2", "agent-1", "agent-1"].map((agent) => `running ${agent} 1`),
    );
  });

  test("gets another port if a program holds the one that it was assigned", () => {
    const c = cluster([2]);
    let held: number | undefined;
    const isHeld = ({ ports }) => {
      held ??= ports[0];
      return ports[0] === held;
    };
    lacking(c, ["agent-1"], isHeld, { reason: "port-in-use" });
    const job = c.submit(application({ web: { ...SERVICE, ports: ["http"] } }));
    c.runFor(2000);
    const [task] = c.tasks(job);
    expect(task).toMatchObject({ state: "running", attempts: 1 });
    expect(task.addresses.http).not.toContain(`:${held}`);
  });
});

describe("a job that can start nowhere", () => {
  function fails(agents, file, withinMs, before = (_) => {}) {
    const c = cluster(agents, withTool);
    const tried = lacking(c, [...c.machines.keys()], needsTool);
    before(c);
    const job = c.submit(file);
    c.runFor(withinMs);
    expect(c.job(job).state).toBe("failed");
    expect(c.tasks(job).find(({ state }) => state === "failed")).toMatchObject(NOT_FOUND);
    expect(new Set(c.agents().map(({ state }) => state))).toEqual(new Set(["active"]));
    return { c, job, tried };
  }

  test("fails at once, alone, as a gang, or as a service", () => {
    fails([1], { command: ["tool"] }, 500);
    fails([2, 2, 2], { command: ["tool"], count: 3, gang: true }, 1000);
    fails([2, 2], application({ web: { command: ["tool"], service: true } }), 1000);
  });

  test("does not try every agent of many", () => {
    expect(fails(Array(100).fill(1), { command: ["tool"] }, 3000).tried).toHaveLength(32);
  });

  test("does not wait long for agents that are busy", () => {
    fails([1, 1], { command: ["tool"] }, 31_000, (c) => c.sleep(10_000));
  });

  test("does not try every task of a million, and a retry brings those back", () => {
    const c = cluster([4, 4], withTool);
    const tried = lacking(c, ["agent-1", "agent-2"]);
    const job = c.submit({ command: ["tool", "100"], array: "1-1000000" });
    c.runFor(10_000);
    expect(c.job(job).state).toBe("failed");
    expect(tried.length).toBeLessThan(5000);
    lacking(c, ["agent-1", "agent-2"], () => false);
    c.change("retryJob", job, { key: "again" });
    c.runFor(500);
    expect(c.counts(job)).toMatchObject({ failed: 0, cancelled: 0, running: 8 });
  });
});

describe("retries", () => {
  test("back off as a service's restarts do", () => {
    const c = cluster([2]);
    const job = c.submit({ command: ["false"], retries: 1000 });
    const service = c.submit(application({ web: { command: ["false"], service: true } }));
    c.runFor(5000);
    expect([c.runsOf(job).length, c.tasks(service)[0].attempts]).toEqual([4, 4]);
    expect(c.why(job).codes).toEqual(["back-off"]);
    c.change("cancelJob", job);
    expect(c.wait(job).state).toBe("cancelled");
  });

  test("go to another agent, even one that is busy for a moment", () => {
    const conduct = (_, machine) =>
      machine === "agent-1" ? { runMs: 1, exit: { reason: "exit", exitCode: 1 } } : { runMs: 100 };
    const c = cluster([2, 2], { conduct });
    expect(c.wait(c.sleep(1, { array: "1-60", retries: 1 })).counts.succeeded).toBe(60);
  });
});

describe("an interactive job at its role's limit", () => {
  test.each([
    [{ cpus: 2 }, "suspended"],
    [{ mem: 2048 }, "pending"],
  ])("of %o takes the place of that role's batch work", (limit, state) => {
    const c = cluster([8]);
    c.setRole("lab", { limit, guarantee: limit });
    const other = c.sleep(100, { role: "other" });
    const batch = c.sleep(100, { role: "lab", array: "1-2", mem: "1G" });
    c.runFor(1000);
    const person = { role: "lab", interactive: true, mem: "1G" };
    expect(c.plan(person).preempts).toEqual([batch]);
    const job = c.sleep(5, person);
    c.runFor(1000);
    expect(c.job(job).state).toBe("running");
    expect(c.counts(batch)).toMatchObject({ running: 1, [state]: 1 });
    expect(c.counts(other).running).toBe(1);
    expect(c.wait(batch).state).toBe("succeeded");
    expect(
      c
        .tasks(batch)
        .map(({ preemptions }) => preemptions)
        .sort(),
    ).toEqual([0, 1]);
  });

  test.each([
    ["a task", 1, { cpus: 2 }],
    ["a gang", 1, { gang: 2 }],
    ["an array", 2, { array: "1-6" }],
  ])("as %s, keeps that place from the batch work that is guaranteed it", (_, cpus, shape) => {
    const c = cluster([4, 4]);
    c.setRole("lab", { limit: { cpus: 2 }, guarantee: { cpus } });
    const batch = c.sleep(30, { role: "lab", array: "1-3", onPreempt: "requeue" });
    c.runFor(1000);
    const job = c.sleep(1, { role: "lab", interactive: true, ...shape });
    expect(c.wait(job, 5000).state).toBe("succeeded");
    expect(c.wait(batch).state).toBe("succeeded");
    expect(c.tasks(batch).map(({ preemptions }) => preemptions)).toEqual([1, 1, 0]);
  });

  test("that finds no room leaves its role the guarantee", () => {
    const c = cluster([2]);
    c.setRole("lab", { limit: { cpus: 2 }, guarantee: { cpus: 1 } });
    c.sleep(100, { role: "other", interactive: true, array: "1-2" });
    c.runFor(1000);
    const job = c.sleep(1, { role: "lab", interactive: true, cpus: 2 });
    expect(c.wait(c.sleep(1, { role: "lab" }), 20_000).state).toBe("succeeded");
    expect(c.job(job).state).toBe("pending");
  });
});
