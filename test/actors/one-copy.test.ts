import { describe, expect, test } from "vitest";
import { cluster, machineOf, WITHOUT_PEERS } from "./support.ts";

const LOST_AFTER_MS = 20_000;
const ON_FIRST = { prefer: { name: "agent-1" } };

/** Its agents have reached their voters, if they can. */
function settled(agents: number, options = {}) {
  const settings = { agentLostAfterMs: LOST_AFTER_MS, localityWaitMs: 0 };
  const c = cluster(Array(agents).fill(4), { settings, ...options });
  c.runFor(3000);
  return Object.assign(c, {
    of: (key: string) => c.agents().map((agent) => agent[key]),
    /** Runs on agent-1. */
    begin(seconds: number, job = {}) {
      const id = c.sleep(seconds, { ...ON_FIRST, ...job });
      c.runFor(500);
      expect(c.tasks(id)[0].agent).toBe("agent-1");
      return id;
    },
    service(count: number) {
      const web = {
        command: ["sleep", "9999"],
        service: true,
        count,
        require: { name: "agent-1" },
      };
      const id = c.submit({ type: "big-data", components: { web } });
      c.runFor(500);
      return id;
    },
  });
}

describe("an agent whose process alone is dead", () => {
  test("keeps its tasks, which end with their true outcomes or can be cancelled", () => {
    const c = settled(2);
    const [ends, cancelled] = [c.begin(60, { retries: 1 }), c.begin(999)];
    c.crash("agent-1");
    expect(c.wait(ends).state).toBe("succeeded");
    expect(c.of("state")).toEqual(["unreachable", "active"]);
    c.change("cancelJob", cancelled);
    expect(c.wait(cancelled, 3000).state).toBe("cancelled");
    expect(c.runs.map(({ exit }) => exit.exitCode)).toEqual([0, 143]);
    c.runFor(3000);
    expect(c.of("state")).toEqual(["lost", "active"]);
  });

  test("holds up a launch that it never passed on no longer than a dead machine would", () => {
    const c = settled(2);
    const other = c.begin(999);
    c.crash("agent-1");
    const job = c.sleep(1, { retries: 1, ...ON_FIRST });
    expect(c.wait(job, LOST_AFTER_MS + 5000).state).toBe("succeeded");
    expect(c.tasks(job)[0]).toMatchObject({ agent: "agent-2", attempts: 2 });
    c.restart("agent-1");
    c.runFor(3000);
    expect([c.runsOf(job).length, c.job(other).state]).toEqual([1, "running"]);
  });

  test("has an instance that crashes started elsewhere", () => {
    const c = settled(2);
    const web = { command: ["sleep", "15"], service: true, ...ON_FIRST };
    c.submit({ type: "big-data", components: { web } });
    c.runFor(500);
    const [{ machine }] = c.runs;
    c.crash(machine);
    c.runUntil(() => c.runs.length === 2, 18_000);
    expect(c.runs[1].machine).not.toBe(machine);
  });

  test("can be removed only while its executor is silent too, which then stops its tasks", () => {
    const c = settled(2);
    const remove = { type: "removeAgent", name: "agent-1" } as const;
    c.begin(999);
    c.crash("agent-1");
    c.runFor(15_000);
    expect(() => c.request(remove)).toThrow(/the executor of agent agent-1 is running tasks/);
    const mend = c.partition(["agent-1/executor"]);
    c.runFor(5000);
    c.request(remove);
    mend();
    c.runFor(5000);
    expect(c.runs[0].exit).toMatchObject({ reason: "signal" });
  });
});

describe("a machine that is cut off", () => {
  test("freezes what would be replaced, and leaves the rest running", () => {
    const c = settled(3);
    c.begin(999, { retries: 1 });
    c.begin(999);
    c.service(2);
    c.partition(machineOf("agent-1"));
    c.runFor(0.6 * LOST_AFTER_MS);
    expect(c.runs.map(({ frozen }) => frozen)).toEqual([true, false, true, false]);
  });

  test("thaws a task that was not replaced, whose time limit has not run meanwhile", () => {
    const c = settled(3);
    const job = c.begin(20, { retries: 1, timeLimit: "21s" });
    const mend = c.partition(machineOf("agent-1"));
    c.runFor(16_000);
    expect(c.runs[0].frozen).toBe(true);
    mend();
    expect(c.wait(job).state).toBe("succeeded");
    expect(c.runs).toHaveLength(1);
  });

  test("kills a task that was replaced, with no grace period in which to work", () => {
    const c = settled(3);
    c.begin(999, { retries: 1 });
    const mend = c.partition(machineOf("agent-1"));
    c.runUntil(() => c.runs.length === 2, LOST_AFTER_MS + 2000);
    expect(c.runs[0].frozen).toBe(true);
    mend();
    c.runFor(5000);
    expect(c.runs.map(({ exit }) => exit?.exitCode)).toEqual([137, undefined]);
  });

  test("starts no task that it would have to freeze, until it has a permit again", () => {
    const c = settled(3);
    const mend = c.partition(["agent-1/executor"], ["master-1"]);
    c.runFor(15_000);
    const job = c.sleep(1, { retries: 1, require: { name: "agent-1" } });
    c.runFor(2000);
    c.restart("agent-1");
    c.runFor(2000);
    expect(c.runs).toEqual([]);
    mend();
    expect(c.wait(job).state).toBe("succeeded");
    expect(c.runs).toHaveLength(1);
  });

  test("with most of the voters runs on, and is given up only once one of them is removed", () => {
    const c = settled(3);
    c.begin(999, { retries: 1 });
    c.partition(["agent-1", "agent-2"].flatMap(machineOf));
    c.runFor(5 * LOST_AFTER_MS);
    expect(c.runs.map(({ frozen }) => frozen)).toEqual([false]);
    expect(c.of("state")).toEqual(["unreachable", "unreachable", "active"]);
    c.machines.get("agent-2").powerOff();
    c.request({ type: "removeAgent", name: "agent-2" });
    c.runUntil(() => c.runs.length === 2, 2 * LOST_AFTER_MS);
    expect(c.runs[0].frozen).toBe(true);
  });
});

test.each([2, 3, 7])("an outage of the masters stops nothing on %i agents", (agents) => {
  const c = settled(agents, { masters: 2 });
  const job = c.begin(150, { retries: 1 });
  c.service(1);
  const mend = c.partition(["master-1", "master-2", "batch-1"]);
  expect(c.tryUntil(() => c.runs.some(({ frozen }) => frozen), 5 * LOST_AFTER_MS)).toBe(false);
  mend();
  expect(c.wait(job).state).toBe("succeeded");
  expect(c.runs.map(({ disturbedBy }) => disturbedBy)).toEqual([null, null]);
});

test("a leader that outlasts an outage of the bus keeps its voters and its agents", () => {
  const c = settled(3);
  const mend = c.partition(["master-1"]);
  c.runFor(2 * LOST_AFTER_MS);
  mend();
  const { agents } = c.process("master-1").actor.state.lead;
  const hasChanged = () =>
    [...agents.values()].some(({ stored }) => stored.isLost || !stored.isGuarded);
  expect(c.tryUntil(hasChanged, LOST_AFTER_MS)).toBe(false);
});

test("a machine that is slow to reconnect after an outage is not frozen", () => {
  const c = settled(3);
  c.begin(999, { retries: 1 });
  const outage = c.partition(["master-1"]);
  c.runFor(2 * LOST_AFTER_MS);
  const delay = c.partition(machineOf("agent-1"), ["master-1"]);
  outage();
  expect(c.tryUntil(() => c.runs[0].frozen, 0.7 * LOST_AFTER_MS)).toBe(false);
  delay();
  c.runFor(LOST_AFTER_MS);
  expect(c.runs.map(({ disturbedBy }) => disturbedBy)).toEqual([null]);
});

test("the voters follow the agents as those come and go", () => {
  const c = settled(2);
  c.addAgent();
  c.addAgent();
  c.runFor(5000);
  for (const name of ["agent-1", "agent-2"]) c.process(name).deliver({ type: "stop" });
  c.runFor(3 * LOST_AFTER_MS);
  expect(c.of("state")).toEqual(["lost", "lost", "active", "active"]);
  c.sleep(999, { retries: 1, count: 8 });
  c.runFor(500);
  c.partition(["master-1"]);
  expect(c.tryUntil(() => c.runs.some(({ frozen }) => frozen), 2 * LOST_AFTER_MS)).toBe(false);
});

test("agents are listed with the rule that they keep", () => {
  expect(settled(1).of("ifCutOff")).toEqual(["runs-on"]);
  expect(settled(2, { actors: WITHOUT_PEERS }).of("ifCutOff")).toEqual(["runs-on", "runs-on"]);
  const c = settled(3);
  c.partition(
    ["agent-4/executor"],
    [1, 2, 3].map((number) => `agent-${number}/executor`),
  );
  c.addAgent();
  c.runFor(10_000);
  expect(c.of("ifCutOff")).toEqual(["freezes", "freezes", "freezes", "runs-on"]);
});
