import { describe, expect, test } from "vitest";
import { toQuantities } from "../../src/protocol/resources.ts";
import { cluster } from "../actors/support.ts";

const agent = (cpus, attributes = {}, more = {}) => ({
  resources: { cpus, mem: 1024 * cpus, ...more },
  attributes,
});
const sizesOf = (runs) => runs.map(({ process }) => toQuantities(process.resources));

describe("attributes with several values", () => {
  const AGENTS = [{ features: "a,b" }, { features: "b,c" }, { features: "c" }, {}];

  test.for([
    [{ require: { features: "b" } }, [1, 2]],
    [{ require: { features: "a,c" } }, [1, 2, 3]],
    [{ require: { features: "b&c" } }, [2]],
    [{ require: { features: ["a&b", "c&b"] } }, [1, 2]],
    [{ exclude: { features: "a,x" } }, [2, 3, 4]],
    [{ require: { features: "b" }, exclude: { name: "agent-1" } }, [2]],
  ])("%j runs on the agents %j", ([keys, numbers]) => {
    const c = cluster(AGENTS.map((attributes) => agent(1, attributes)));
    c.sleep(10, { array: "1-4", ...keys });
    c.runFor(1000);
    expect(c.runs.map(({ machine }) => machine).sort()).toEqual(numbers.map((n) => `agent-${n}`));
  });

  test("a preference narrows a requirement of the same attribute", () => {
    const c = cluster(AGENTS.map((attributes) => agent(1, attributes)));
    expect(c.plan({ require: { features: "b" }, prefer: { features: "c" } }).placements).toEqual([
      "agent-2",
    ]);
    expect(c.plan({ exclude: { name: "agent-1,agent-2,agent-3,agent-4" } }).text).toMatch(
      /^no agent has a name other than/,
    );
  });
});

describe("a whole agent", () => {
  test("is all of whichever it gets, and nothing starts beside it", () => {
    const c = cluster([agent(2), agent(4, {}, { gpus: 1 })]);
    const job = c.sleep(10, { exclusive: true, array: "1-3" });
    c.runFor(1000);
    const small = c.sleep(1, { cpus: 0.1 }, "bob");
    c.runFor(5000);
    expect(c.runsOf(small)).toEqual([]);
    expect(sizesOf(c.runs).sort((a, b) => a.cpus - b.cpus)).toEqual([
      { cpus: 2, mem: 2048 },
      { cpus: 4, mem: 4096, gpus: 1 },
    ]);
    expect(c.wait(job).state).toBe("succeeded");
  });

  test("is gathered for it, though small tasks keep coming", () => {
    const c = cluster([4]);
    c.sleep(3, { array: "1-2", timeLimit: "4s" }, "bob");
    c.runFor(1000);
    c.sleep(3, { array: "1-1000", timeLimit: "4s" }, "bob");
    c.runFor(500);
    const job = c.sleep(1, { exclusive: true });
    c.runFor(2000);
    expect(c.why(job).text).toMatch(/needs all of an agent: 1 agent is in use by other tasks/);
    expect(c.wait(job, 6000).state).toBe("succeeded");
  });

  test("keeps within its role's limit, and keeps no larger agent idle", () => {
    const c = cluster([agent(8), agent(2)]);
    c.setRole("user", { limit: { cpus: 3 } });
    const job = c.sleep(10, { exclusive: true, array: "1-2" });
    c.runFor(1000);
    expect(c.wait(c.sleep(1, { cpus: 8 }, "bob"), 3000).state).toBe("succeeded");
    c.wait(job);
    expect(c.runsOf(job).map(({ machine }) => machine)).toEqual(["agent-2", "agent-2"]);
    c.setRole("user", { limit: { cpus: 1 } });
    expect(c.plan({ exclusive: true })).toMatchObject({ impossible: true, codes: ["role-limit"] });
  });

  test("`mem: all` leaves the other CPUs to tasks that ask for no memory", () => {
    const c = cluster([agent(4)]);
    c.setRole("user", { defaultMem: 100_000 });
    c.sleep(10, { mem: "all" });
    for (const keys of [{ mem: "1M" }, {}]) c.sleep(1, { ...keys, timeLimit: "2s" }, "bob");
    c.runFor(2000);
    expect(sizesOf(c.runs)).toEqual([{ cpus: 1, mem: 4096 }, { cpus: 1 }]);
  });
});

describe("ranks that spread", () => {
  const ranks = (gang, keys = {}) => ({
    slurm: true,
    gang,
    spread: { perAgent: "mem" },
    mem: "100M",
    ...keys,
  });
  const layoutOf = (runs) =>
    runs
      .filter(({ process }) => process.env.ALLOT_TASK_INDEX === "0")
      .flatMap(({ process }) => process.sharedEnv.SLURM_TASKS_PER_NODE ?? []);

  test("take one task on each agent, with its memory once", () => {
    const c = cluster([4, 4, 3]);
    const job = c.sleep(1, ranks(11));
    expect(c.wait(job)).toMatchObject({
      state: "succeeded",
      components: [{ tasks: 3, ranks: 11 }],
    });
    expect(sizesOf(c.runs).sort((a, b) => b.cpus - a.cpus)).toEqual(
      [4, 4, 3].map((cpus) => ({ cpus, mem: 100 })),
    );
    expect(["4(x2),3", "4,3,4", "3,4(x2)"]).toContain(layoutOf(c.runs)[0]);
    expect(c.plan({ ...ranks(12) }).impossible).toBe(true);
  });

  test("stay on one agent if one has room, and are laid out afresh when they run again", () => {
    const c = cluster([2, 4]);
    const blocker = c.sleep(1000, { cpus: 2, require: { name: "agent-2" } }, "bob");
    const job = c.sleep(10, ranks(4));
    c.runFor(1000);
    c.request({ type: "cancelJob", user: "bob", job: blocker });
    c.process("batch-1").end("crashed");
    c.addScheduler("batch-2");
    c.runFor(2000);
    c.change("requeueJob", job, { key: "k" });
    expect(c.wait(job).state).toBe("succeeded");
    expect(layoutOf(c.runs)).toEqual(["2(x2)", "4"]);
    expect(c.tasks(job)).toMatchObject([{ agent: "agent-2", attempts: 2 }]);
  });

  test("take whole agents if they are exclusive", () => {
    const c = cluster([4, 4, 4]);
    c.wait(c.sleep(1, ranks(5, { exclusive: true })));
    expect([sizesOf(c.runs).map(({ cpus }) => cpus), layoutOf(c.runs)]).toEqual([[4, 4], ["4,1"]]);
  });

  test("preempt no more than they need", () => {
    const c = cluster([4, 4]);
    c.setRole("user", { guarantee: { cpus: 6, mem: 8000 } });
    const others = c.sleep(100, { array: "1-8", onPreempt: "requeue" }, "bob");
    c.runFor(1000);
    const job = c.sleep(5, ranks(6));
    c.runFor(2000);
    expect([c.job(job).state, c.job(others).counts.running]).toEqual(["running", 2]);
  });
});
