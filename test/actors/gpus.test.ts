import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Random } from "../../src/simulator/random.ts";
import { seed } from "../support/wait.ts";
import { cluster } from "./support.ts";

const [A100, T4] = ["NVIDIA A100-SXM4-80GB", "Tesla T4"];

function agent(models: number | string[], cpus = 32) {
  const gpus = typeof models === "number" ? undefined : models.map((model) => ({ model }));
  return { resources: { cpus, mem: 65_536, gpus: gpus?.length ?? models }, gpus };
}

const devicesOf = (c, job) => c.runsOf(job).map(({ process }) => process.gpus);

/** Each has started before the next is submitted. */
const inTurn = (c, jobs) =>
  jobs.map(([seconds, job]) => {
    const id = c.sleep(seconds, job);
    c.runFor(100);
    return id;
  });

describe("shares", () => {
  test("two agents of two GPUs run four tasks of 0.6, and the fifth waits", () => {
    const c = cluster([agent(2), agent(2)]);
    const job = c.sleep(10, { gpus: 0.6, count: 5, timeLimit: "20s" });
    c.runFor(1000);
    expect(c.counts(job)).toMatchObject({ running: 4, pending: 1 });
    expect(c.agents().map(({ used }) => used)).toEqual(
      Array(2).fill({ cpus: 2, mem: 0, gpus: 1.2 }),
    );
    const why = c.why(job);
    expect(why.text).toMatch(/2 agents are short of free GPUs, as what is free is split/);
    expect(why.expectedStartInMs).toBeGreaterThan(18_000);
    expect(c.plan({ gpus: 0.4, count: 9, timeLimit: "1s" }).placements).toHaveLength(4);
    expect(c.wait(job).state).toBe("succeeded");
  });

  test("they fill one device before another", () => {
    const c = cluster([agent(2)]);
    const jobs = inTurn(
      c,
      [0.25, 0.5, 0.25, 1].map((gpus) => [10, { gpus }]),
    );
    expect(jobs.flatMap((job) => devicesOf(c, job))).toEqual([[0], [0], [0], [1]]);
  });

  test("limits and fair shares count them", () => {
    const c = cluster([agent(4)]);
    c.setRole("capped", { limit: { gpus: 0.5 } });
    const jobs = [
      ["capped", 0.25],
      ["halves", 0.5],
      ["quarters", 0.25],
    ].map(([role, gpus]) => c.sleep(1, { role, gpus, cpus: 0.1, count: 200 }));
    c.runFor(10_500);
    const [capped, halves, quarters] = jobs.map((job) => c.counts(job).running);
    expect(capped).toBe(2);
    expect(Math.abs(halves * 0.5 - quarters * 0.25)).toBeLessThanOrEqual(0.5);
    expect(halves * 0.5 + quarters * 0.25).toBeGreaterThan(3);
  });

  test("a hold drains one device for a whole GPU, and leaves the other to shares", () => {
    const c = cluster([agent(2)]);
    const [, long, whole, share, kept] = inTurn(c, [
      [10, { gpus: 0.7, timeLimit: "11s" }],
      [100, { gpus: 0.6, timeLimit: "101s" }],
      [1, { gpus: 1, priority: 1 }],
      [100, { gpus: 0.3 }],
      [100, { gpus: 0.3 }],
    ]);
    expect(devicesOf(c, share)).toEqual(devicesOf(c, long));
    expect(c.why(kept).codes).toContain("held");
    expect(c.wait(whole, 12_000).state).toBe("succeeded");
  });

  test("preemption clears one device, and passes over one that it cannot clear", () => {
    const c = cluster([agent(2)]);
    const [, spared, ...victims] = inTurn(c, [
      [100, { gpus: 0.9, interactive: true }],
      [100, { gpus: 0.1 }],
      [100, { gpus: 0.3 }],
      [100, { gpus: 0.3 }],
    ]);
    const wanted = { gpus: 1, interactive: true };
    expect(c.plan(wanted).preempts.toSorted()).toEqual(victims);
    expect(c.wait(c.sleep(1, wanted), 5000).state).toBe("succeeded");
    expect(c.runsOf(spared).map(({ disturbedBy }) => disturbedBy)).toEqual([null]);
  });

  test("preemption makes room where the sum is free but in pieces", () => {
    const c = cluster([agent(2)]);
    const [, batch] = inTurn(c, [
      [100, { gpus: 0.6, interactive: true }],
      [100, { gpus: 0.6 }],
    ]);
    const job = c.sleep(1, { gpus: 0.7, interactive: true });
    expect(c.wait(job, 5000).state).toBe("succeeded");
    expect(devicesOf(c, job)[0]).toEqual(devicesOf(c, batch)[0]);
  });

  test("an exclusive task waits for the shares to end, and gets every device", () => {
    const c = cluster([agent(2)]);
    const [, job] = inTurn(c, [
      [2, { gpus: 0.1 }],
      [1, { exclusive: true }],
    ]);
    expect(c.counts(job).pending).toBe(1);
    c.wait(job);
    expect(devicesOf(c, job)).toEqual([[0, 1]]);
  });
});

describe("models", () => {
  test("a task gets only devices of its types, by any words of their names", () => {
    const c = cluster([agent([T4, A100, "1g.20gb", A100])]);
    const jobs = inTurn(c, [
      [10, { gpus: 2, gpuType: "h100,A100" }],
      [10, { gpus: 1, gpuType: "1g.20gb" }],
      [10, { gpus: 0.5, gpuType: "a100_sxm4" }],
      [10, { gpus: 0.5, gpuType: ["tesla t4"] }],
    ]);
    expect(jobs.map((job) => devicesOf(c, job))).toEqual([[[1, 3]], [[2]], [], [[0]]]);
    expect(c.why(jobs[2]).text).toMatch(/GPU type a100_sxm4.*short of free GPUs/);
    expect(c.plan({ gpus: 1, gpuType: "a10" })).toMatchObject({
      impossible: true,
      text: expect.stringContaining(`the models are 1g.20gb, ${A100}, ${T4}`),
    });
    expect(c.plan({ gpus: 3, gpuType: "a100" }).impossible).toBe(true);
  });

  test("a task that takes any leaves the model that others ask for", () => {
    const c = cluster([agent([A100, T4])]);
    c.wait(c.sleep(0.1, { gpus: 1, gpuType: "a100" }));
    const [job] = inTurn(c, [[1, { gpus: 1 }]]);
    expect(devicesOf(c, job)).toEqual([[1]]);
  });

  test("preemption takes the model that is wanted", () => {
    const c = cluster([agent([A100, T4])]);
    const [, other] = inTurn(
      c,
      ["a100", "t4"].map((gpuType) => [100, { gpus: 1, gpuType }]),
    );
    const job = c.sleep(1, { gpus: 1, gpuType: "a100", interactive: true });
    expect(c.wait(job, 5000).state).toBe("succeeded");
    expect(c.runsOf(other).map(({ disturbedBy }) => disturbedBy)).toEqual([null]);
  });

  test("a withdrawn device is not lent", () => {
    const c = cluster([{ ...agent(1), gpus: [{ problem: "it fell off the bus" }, {}] }]);
    const job = c.sleep(1, { gpus: 0.5, count: 3 });
    c.wait(job);
    expect(devicesOf(c, job)).toEqual([[1], [1], [1]]);
  });

  test("an application's instances get their shares and models", () => {
    const c = cluster([agent([A100, T4, T4])]);
    const part = (keys) => ({ command: ["sleep", "100"], service: true, ...keys });
    c.submit({
      type: "transactional",
      components: {
        small: part({ gpus: 0.6, gpuType: "t4", count: 2 }),
        large: part({ gpus: 1, gpuType: "a100" }),
        rest: part({ gpus: 0.4, count: 2 }),
      },
    });
    c.runFor(5000);
    const booked = c.runs.map(({ process }) => `${process.gpus}:${process.resources.gpus}`);
    expect(booked.sort()).toEqual(["0:1000", "1:400", "1:600", "2:400", "2:600"]);
  });
});

describe("work without GPUs", () => {
  test("goes to an agent with GPUs only once the others are full", () => {
    const c = cluster([agent(1, 4), 4]);
    const job = c.sleep(10, { count: 5 });
    c.runFor(1000);
    expect(c.runsOf(job).filter(({ machine }) => machine === "agent-1")).toHaveLength(1);
  });

  test("leaves GPUs the CPUs that requests have come with", () => {
    const c = cluster([agent(2, 8), agent(1, 8)]);
    c.wait(c.sleep(0.1, { gpus: 1, cpus: 4 }));
    const [, job] = inTurn(c, [
      [10, { cpus: 4 }],
      [10, { gpus: 1, cpus: 4, count: 3 }],
    ]);
    expect(c.counts(job).running).toBe(3);
  });
});

const PROCESSES = ["master-1", "master-2", "batch-1", "agent-1", "agent-2", "agent-2/executor"];
const MODELS = { "agent-1": [A100, T4, A100], "agent-2": [T4, T4] };

const step = fc.oneof(
  fc.record({
    seconds: fc.constantFrom(0.02, 1, 4),
    job: fc.record({
      gpus: fc.constantFrom(0.1, 0.25, 0.333, 0.5, 0.6, 0.9, 1, 2),
      gpuType: fc.constantFrom(undefined, undefined, "a100", "t4"),
      count: fc.integer({ min: 1, max: 6 }),
      cpus: fc.constantFrom(1, 3),
      interactive: fc.boolean(),
      role: fc.constantFrom("owed", "other"),
      retries: fc.constant(50),
    }),
  }),
  fc.record({ crash: fc.constantFrom("leader", ...PROCESSES), downMs: fc.nat(3000) }),
  fc.record({ cut: fc.constantFrom("agent-1", "agent-2"), downMs: fc.nat(3000) }),
);

function partsByDevice(holders): number[][] {
  const parts = [[], [], []];
  for (const { gpus, resources } of holders)
    for (const at of gpus) parts[at].push(Math.min(1000, resources.gpus));
  return parts;
}

const isOverBooked = (parts: number[]) => parts.reduce((sum, part) => sum + part, 0) > 1000;

test("no device is ever over-booked, through failovers and agent restarts", () => {
  let [shared, faults, booksSeen] = [0, 0, 0];
  const history = fc.array(step, { minLength: 8, maxLength: 20 });
  const holds = (worldSeed, steps) => {
    const agents = Object.values(MODELS).map((models) => agent(models, 8));
    const c = cluster(agents, { seed: worldSeed, masters: 2, latencyMs: [1, 20] });
    c.setRole("owed", { guarantee: { gpus: 1.5 } });
    const types = new Map();
    const problems = new Set();
    c.observe((event) => {
      // An agent refuses a slot for which a device has no room, which would hide a master's mistake.
      const lead = event.type === "stepped" && c.process(event.name).actor?.state.lead;
      for (const { grants } of lead ? lead.allocator.nodes.values() : []) {
        const slots = grants.flatMap(({ slot }) => slot ?? []);
        if (partsByDevice(slots).some(isOverBooked)) problems.add("a master's books");
        booksSeen += 1;
      }
      for (const [name, { running }] of c.machines) {
        const processes = running.map(({ process }) => process);
        for (const { gpus, resources, sharedEnv } of processes) {
          const type = types.get(sharedEnv.ALLOT_JOB_ID) ?? "";
          const ofType = gpus.filter((at) => MODELS[name][at].toLowerCase().includes(type));
          if (ofType.length !== Math.ceil(resources.gpus / 1000)) problems.add("wrong devices");
        }
        if (partsByDevice(processes).some(isOverBooked)) problems.add(name);
        if (partsByDevice(processes).some((parts) => parts.length > 1)) shared += 1;
      }
    });
    const random = new Random(worldSeed);
    for (const { seconds, job, crash, cut, downMs } of steps) {
      if (job) types.set(c.sleep(seconds, job), job.gpuType);
      c.runFor(random.int(0, 60));
      if (job) continue;
      faults += 1;
      const name = crash === "leader" ? c.leader() : crash;
      const heal = cut ? c.partition([cut]) : c.crash(name);
      c.runFor(downMs);
      if (cut) heal();
      else if (!name.endsWith("/executor")) c.restart(name);
    }
    for (const job of types.keys()) expect(c.wait(job).state).toBe("succeeded");
    expect([...problems]).toEqual([]);
  };
  fc.assert(fc.property(fc.nat(), history, holds), { seed: seed(), numRuns: 25 });
  expect(Math.min(shared, faults, booksSeen)).toBeGreaterThan(25);
});
