import { describe, expect, test } from "vitest";
import { conductOfCommand } from "../../src/simulator/conduct.ts";
import { cluster } from "./support.ts";

const saves = (saveMs) => (process) => ({ ...conductOfCommand(process), saveMs: saveMs(process) });
const quick = saves(() => 100);
const froms = (c, job) => c.runsOf(job).map(({ process }) => process.checkpoints.from);
const drainOwner = (c, job) => c.request({ type: "drainAgent", name: c.tasks(job)[0].agent });
const interrupt = (c) => c.wait(c.sleep(1, { interactive: true }, "ann"));

test("a drain moves a task with its work, at no retry", () => {
  const c = cluster([1, 1], { conduct: quick });
  const job = c.sleep(60, { onPreempt: "checkpoint" });
  c.runFor(50_000);
  drainOwner(c, job);
  expect(c.wait(job, 11_000).state).toBe("succeeded");
  expect(new Set(c.runs.map(({ machine }) => machine)).size).toBe(2);
  expect(c.tasks(job)[0]).toMatchObject({ attempts: 2, preemptions: 1 });
});

test.each([
  ["cannot be stored", (c) => Object.assign(c.checkpoints, { isBroken: true }), 100],
  ["is late", () => {}, 20_000],
])(
  "a checkpoint that %s leaves the one before in force, and others are collected",
  (_, spoil, secondMs) => {
    const c = cluster([1], {
      conduct: saves(({ env }) => (env.ALLOT_ATTEMPT === "3" ? secondMs : 100)),
    });
    const job = c.sleep(600, { onPreempt: "checkpoint" });
    for (const round of [1, 2, 3]) {
      c.runFor(5000);
      if (round === 3) spoil(c);
      interrupt(c);
    }
    c.runFor(1000);
    const [first, second] = c.checkpoints.stored.keys();
    expect(froms(c, job)).toEqual([undefined, first, second, second]);
    const sift = () => c.request({ type: "siftCheckpoints", names: [first, second, "batch 99.1"] });
    expect(sift()).toEqual([first]);
    c.wait(job);
    expect(sift()).toEqual([first, second]);
  },
);

test("auto never sends SIGUSR1", () => {
  const c = cluster([1], { conduct: quick });
  const job = c.sleep(60, { mem: "8G" });
  c.runFor(5000);
  c.wait(c.sleep(1, { interactive: true, mem: "1G" }));
  expect([c.runsOf(job)[0].exit.exitCode, c.checkpoints.stored.size]).toEqual([143, 0]);
});

describe("a gang", () => {
  const gang = { gang: true, count: 3, onPreempt: "checkpoint" };

  test("is frozen whole before any member saves, and resumes from one generation", () => {
    const c = cluster([1, 1, 1], { conduct: quick, latencyMs: [1, 40] });
    const job = c.sleep(60, gang);
    c.runFor(50_000);
    const order = [];
    c.observe((event) => {
      for (const { type, signal } of event.type === "stepped" ? event.effects : []) {
        if (type === "freeze" || signal === "SIGUSR1") order.push(type);
      }
    });
    interrupt(c);
    expect(c.wait(job, 12_000).state).toBe("succeeded");
    expect(order).toEqual([...Array(3).fill("freeze"), ...Array(3).fill("signal")]);
    expect(froms(c, job).slice(3).sort()).toEqual([...c.checkpoints.stored.keys()].sort());
  });

  test("goes back to the generation before if one member fails to save", () => {
    const fails = ({ env }) => env.ALLOT_ATTEMPT === "2" && env.ALLOT_TASK_INDEX === "1";
    const c = cluster([1, 1, 1], {
      conduct: saves((process) => (fails(process) ? undefined : 100)),
    });
    const job = c.sleep(60, gang);
    for (const _ of [1, 2]) {
      c.runFor(5000);
      interrupt(c);
    }
    expect(c.wait(job).state).toBe("succeeded");
    expect(froms(c, job).slice(6).sort()).toEqual(froms(c, job).slice(3, 6).sort());
  });

  test("saves its work though one agent was down when the order came", () => {
    const c = cluster([1, 1, 1], { conduct: quick });
    const job = c.sleep(600, gang);
    c.runFor(10_000);
    c.crash("agent-2");
    c.sleep(1, { interactive: true }, "ann");
    c.runFor(100);
    c.restart("agent-2");
    c.runFor(20_000);
    expect(froms(c, job).slice(3).filter(Boolean)).toHaveLength(3);
  });

  describe.each(["master-1", "batch-1", "agent-2"])("when %s is killed", (name) => {
    test.each([6, 12, 18, 60, 125])(
      "%d ms into its checkpoint, still saves its work",
      (afterMs) => {
        const c = cluster([1, 1, 1], { conduct: quick });
        const job = c.sleep(600, gang);
        c.runFor(10_000);
        c.sleep(1, { interactive: true }, "ann");
        c.runFor(afterMs);
        c.crash(name);
        c.restart(name);
        c.runFor(20_000);
        expect(c.counts(job).running).toBe(3);
        expect(froms(c, job).slice(3).filter(Boolean)).toHaveLength(3);
      },
    );
  });
});

describe("a container", () => {
  function withImage(conduct, features = ["containers", "dumps"]) {
    const c = cluster(
      [{ resources: { cpus: 1 }, features }, { resources: { cpus: 1 }, features }, 1],
      { conduct },
    );
    c.request({ type: "addImage", name: "base", digest: "sha256:1", bytes: 1 });
    const job = c.sleep(60, { image: "base" });
    c.runFor(50_000);
    return { c, job };
  }

  test("is dumped by a drain, and goes on from there", () => {
    const { c, job } = withImage(quick);
    drainOwner(c, job);
    expect(c.wait(job, 11_000).state).toBe("succeeded");
    expect(c.runs.map(({ machine }) => machine).sort()).toEqual(["agent-1", "agent-2"]);
  });

  test("keeps the use of its first token once it is restored", () => {
    const { c, job: earlier } = withImage(quick);
    c.wait(earlier);
    c.process("batch-1").actor.state.scheduler.seed = "random";
    const job = c.sleep(60, { image: "base" });
    c.runFor(5000);
    const token = c.runsOf(job)[0].process.env.ALLOT_JOB_TOKEN;
    drainOwner(c, job);
    c.runFor(5000);
    expect(c.request({ type: "identifyTask", token })).toMatchObject({ attempt: `${job}.2` });
  });

  test("runs on if its dump fails", () => {
    const { c, job } = withImage(conductOfCommand);
    drainOwner(c, job);
    expect([c.wait(job, 11_000).state, c.runs.length]).toEqual(["succeeded", 1]);
  });

  test("is not offered to an agent with no runtime", () => {
    const { c, job } = withImage(quick, []);
    expect([c.why(job).codes, c.runs]).toEqual([["no-runtime"], []]);
    expect(() => c.sleep(1, { image: "other" })).toThrow(/no image is named other/);
  });

  test("goes first to an agent that has its image", () => {
    const { c, job } = withImage(quick);
    c.wait(job);
    const other = c.runs[0].machine === "agent-1" ? "agent-2" : "agent-1";
    c.process(other).deliver({ type: "images", digests: ["sha256:1"] });
    c.runFor(100);
    const next = [1, 2].map(() => c.tasks(c.wait(c.sleep(1, { image: "base" })).id)[0].agent);
    expect([next, c.agents().flatMap(({ images }) => images)]).toEqual([[other, other], ["base"]]);
  });
});

test("no port is given twice on a host, and a fixed one waits its turn", () => {
  const c = cluster([8]);
  const job = c.sleep(1, { count: 3, ports: ["http", "admin"] });
  const fixed = c.sleep(1, { count: 2, ports: { web: 8080 } });
  c.runFor(500);
  const addresses = c.tasks(job).flatMap(({ addresses }) => Object.values(addresses));
  expect(new Set(addresses).size).toBe(6);
  expect(`agent-1.test:${c.runsOf(job)[0].process.env.ALLOT_PORT_HTTP}`).toBe(addresses[0]);
  expect([c.counts(fixed).running, c.why(fixed).text]).toEqual([
    1,
    expect.stringContaining("waits for other tasks to free port"),
  ]);
  expect(c.wait(fixed).state).toBe("succeeded");
});
