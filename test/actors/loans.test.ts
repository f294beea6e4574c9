import { describe, expect, test } from "vitest";
import { createAgent } from "../../src/actors/agent/agent.ts";
import { conductOfCommand } from "../../src/simulator/conduct.ts";
import { outgrownChange } from "../../src/statecharts/slot.ts";
import { tampered } from "../model/broken.ts";
import { cluster } from "./support.ts";

const MINUTE = 60_000;

/** A task grows to the MiB in its variable `GROWS_TO`. */
const conduct = (process) => ({
  ...conductOfCommand(process),
  usedMem: 1000 * Number(process.sharedEnv.GROWS_TO ?? 0),
});

/** One of two CPUs is idle for 100 s, and held for a gang that then runs for 50. */
function held({ gang = {}, first = {}, agents = [2], ...options } = {}) {
  const c = cluster(agents, { conduct, ...options });
  const blocker = c.sleep(100, { timeLimit: "100s", ...first });
  c.runFor(100);
  const waiter = c.sleep(50, { gang: 2, timeLimit: "50s", ...gang });
  c.runFor(100);
  const lateness = () => c.runsOf(waiter)[0].startedAtMs - c.runsOf(blocker)[0].goneAtMs;
  return { c, blocker, gang: waiter, lateness };
}

/** It ran once, undisturbed, and for just so long. */
function expectWhole(c, job, seconds) {
  expect(c.wait(job).state).toBe("succeeded");
  const [{ startedAtMs, exitedAtMs, pausesMs = [], disturbedBy }, ...more] = c.runsOf(job);
  const frozenMs = pausesMs.reduce((sum, atMs, at) => sum + (at % 2 ? atMs : -atMs), 0);
  expect([disturbedBy, more]).toEqual([null, []]);
  expect(exitedAtMs - startedAtMs - frozenMs).toBeCloseTo(1000 * seconds);
}

describe("a borrower", () => {
  test.each([{}, { timeLimit: "210s" }, { onPreempt: "suspend" }, { mem: "1G" }])(
    "with %o runs on held CPUs, is frozen for the gang, and loses no work",
    (flags) => {
      const { c, gang, lateness } = held();
      expect(c.plan(flags)).toMatchObject({ codes: ["borrows"], placements: ["agent-1"] });
      const job = c.sleep(200, flags);
      c.runFor(1000);
      expect(c.job(job).borrowing).toEqual({ running: 1, frozen: 0, outgrown: 0 });
      expect(c.why(job).codes).toEqual(["borrows"]);
      expect(c.agents()[0].used.cpus).toBe(2);
      expect(c.request({ type: "listRoles" })).toMatchObject([{ used: { cpus: 2 }, waiting: 2 }]);
      c.runFor(110_000);
      expect(lateness()).toBeLessThan(100);
      expect(c.job(job)).toMatchObject({ borrowing: { frozen: 1 }, counts: { suspended: 1 } });
      expect(c.why(job).text).toMatch(/^1 of its tasks is frozen, as the CPUs that it borrowed/);
      c.wait(gang);
      c.runFor(1000);
      expect(c.job(job).counts.running).toBe(1);
      expect(c.job(job).borrowing).toBeUndefined();
      expectWhole(c, job, 200);
    },
  );

  test("makes way for a job whose time limit gives it a firm claim, and goes on after it", () => {
    const { c } = held();
    const job = c.sleep(30);
    c.runFor(1000);
    expect(c.plan({ timeLimit: "10s" })).toMatchObject({ codes: [], preempts: [job] });
    expect(c.wait(c.sleep(5, { timeLimit: "10s" }), 6000).state).toBe("succeeded");
    expectWhole(c, job, 30);
    expect(c.runsOf(job)[0].pausesMs).toHaveLength(2);
  });

  test("keeps its place before later jobs, and behind earlier ones", () => {
    const { c, gang } = held();
    const earlier = c.sleep(20, { cpus: 2 });
    const job = c.sleep(200);
    const later = c.sleep(20, { cpus: 2 });
    c.wait(later);
    const endOf = (id) => c.runsOf(id)[0].goneAtMs;
    const order = [later, job, earlier, gang].sort((a, b) => endOf(a) - endOf(b));
    expect(order).toEqual([gang, earlier, job, later]);
  });

  test("that has run least goes first, once the other has had 10 s", () => {
    const { c } = held();
    const [long, short] = [c.sleep(60), c.sleep(3)];
    c.runFor(1000);
    expect(c.why(short).text).toMatch(/cannot borrow the held CPUs now: other tasks have/);
    c.wait(short);
    const gapMs = c.runsOf(short)[0].startedAtMs - c.runsOf(long)[0].startedAtMs;
    expect(Math.round(gapMs / 1000)).toBe(10);
    expectWhole(c, long, 60);
  });

  test("is not frozen for the other tasks of its array", () => {
    const { c } = held();
    const job = c.sleep(30, { count: 100 });
    c.runFor(95_000);
    expect(c.runsOf(job).map(({ pausesMs }) => pausesMs)).toEqual(Array(4).fill(undefined));
  });

  test("gets a hold on its agent after 10 minutes frozen, though small jobs never stop", () => {
    // The gang's ranks end one by one, and so do the small jobs that take their CPUs.
    const staggered = (process) => {
      const rank = process.sharedEnv.ALLOT_GANG_SIZE ?? process.env.ALLOT_GANG_SIZE;
      const { runMs } = conductOfCommand(process);
      return { runMs: runMs + (rank ? 10_000 * Number(process.env.ALLOT_TASK_INDEX) : 0) };
    };
    const c = cluster([3], { conduct: staggered });
    c.sleep(100, { timeLimit: "100s" });
    c.sleep(50, { gang: 3 });
    const job = c.sleep(200, { cpus: 2 });
    c.sleep(30, { count: 300, onPreempt: "requeue" });
    expectWhole(c, job, 200);
    const [frozenAtMs, thawedAtMs] = c.runsOf(job)[0].pausesMs;
    expect(thawedAtMs - frozenAtMs).toBeGreaterThan(10 * MINUTE);
    expect(thawedAtMs - frozenAtMs).toBeLessThan(11 * MINUTE);
  });

  test("is not left frozen for ever by a service of a role whose turn comes first", () => {
    const { c, gang } = held();
    const job = c.sleep(200);
    c.runFor(110_000);
    expect(c.job(job).borrowing).toMatchObject({ frozen: 1 });
    const web = { command: ["sleep", "infinity"], service: true, cpus: 2 };
    const service = c.submit({ type: "transactional", role: "web", components: { web } });
    c.wait(gang);
    c.runFor(1000);
    expectWhole(c, job, 200);
    c.runFor(1000);
    expect(c.job(service).counts.running).toBe(1);
  });

  test("does not make a hold let go, as its CPUs are not idle", () => {
    const c = cluster([2]);
    const blocker = c.sleep(3000);
    const gang = c.sleep(1, { gang: 2 });
    c.sleep(5000, { count: 3 });
    c.wait(gang);
    expect(c.runsOf(gang)[0].startedAtMs - c.runsOf(blocker)[0].goneAtMs).toBeLessThan(100);
  });

  test("counts against its role's limit, and is frozen for the role's other work", () => {
    const { c } = held({ agents: [4], gang: { gang: 4 } });
    c.setRole("user", { weight: 1000 });
    c.setRole("small", { limit: { cpus: 2 } });
    c.sleep(90, { role: "small", timeLimit: "90s" });
    const job = c.sleep(500, { role: "small", count: 4 });
    c.runFor(1000);
    expect(c.job(job)).toMatchObject({ borrowing: { running: 1 }, counts: { running: 1 } });
    c.sleep(10, { role: "small", timeLimit: "10s" });
    c.runFor(1000);
    expect(c.job(job)).toMatchObject({ borrowing: { frozen: 1 }, counts: { running: 0 } });
  });

  test("can be cancelled while it is frozen", () => {
    const { c, gang } = held();
    const job = c.sleep(200);
    c.runFor(110_000);
    c.change("cancelJob", job);
    expect(c.wait(job, 1000).state).toBe("cancelled");
    c.wait(gang);
    expect(c.request({ type: "listRoles" })).toMatchObject([
      { used: { cpus: 0, mem: 0 }, waiting: 0 },
    ]);
  });

  test("ends by itself on an agent that is drained", () => {
    const { c } = held({ gang: { mem: "4000M" } });
    const job = c.sleep(20, { env: { GROWS_TO: "1000" } });
    c.runFor(2000);
    expect(c.job(job).borrowing).toMatchObject({ outgrown: 1 });
    c.request({ type: "drainAgent", name: "agent-1" });
    expect(c.wait(job, 25_000).state).toBe("succeeded");
  });
});

describe("nothing borrows", () => {
  const waits = (c, flags) => {
    expect(c.plan(flags).codes).toContain("held");
    const job = c.sleep(1, flags);
    c.runFor(5000);
    expect(c.runsOf(job)).toEqual([]);
  };

  test.each([
    { onPreempt: "requeue" },
    { onPreempt: "checkpoint" },
    { gang: 2, cpus: 0.5 },
    { slurm: true },
    { ports: { web: 8080 } },
    { gpus: 1 },
  ])("with %o", (flags) =>
    waits(held({ agents: [{ resources: { cpus: 2, mem: 8192, gpus: 1 } }] }).c, flags),
  );

  test.each(["easy", "ubis"])("under %s", (policy) => waits(held({ settings: { policy } }).c, {}));

  test("if its memory would not leave enough for the held job", () => {
    waits(held({ gang: { mem: "3G" } }).c, { mem: "2049M" });
    const { c } = held({ gang: { mem: "4G" } });
    waits(c, {});
    expect(c.plan({}).text).toMatch(/it would keep memory that a held job or a guarantee needs/);
  });

  test("if its memory is guaranteed to a role", () => {
    const { c } = held();
    c.setRole("other", { guarantee: { mem: 8000 } });
    waits(c, { mem: "1G" });
  });

  test("what is held for a service, which would keep it frozen for ever", () => {
    const c = cluster([2]);
    c.sleep(100, { timeLimit: "100s" });
    c.runFor(100);
    c.submit({
      type: "transactional",
      role: "web",
      components: { web: { command: ["sleep", "infinity"], service: true, cpus: 2 } },
    });
    c.runFor(100);
    waits(c, {});
    expect(c.plan({}).text).toMatch(/they are held for an application/);
  });

  test("on an agent that is too old to watch it", () => {
    const { c } = held();
    const [node] = c.process("master-1").actor.state.lead.allocator.nodes.values();
    node.can = { ...node.can, "allot/can/loans": "executor" };
    waits(c, {});
  });
});

describe("a borrower that reserved no memory", () => {
  const bookedOn = (c) => c.agents()[0].used.mem;

  test("has more booked as it grows", () => {
    const { c } = held({ gang: { mem: "1G" } });
    const job = c.sleep(20, { env: { GROWS_TO: "700" } });
    c.runFor(2000);
    expect([bookedOn(c), c.counts(job).running]).toEqual([1024, 1]);
    expectWhole(c, job, 20);
  });

  test("is frozen within what the held job leaves, and goes on when its turn comes", () => {
    const { c, gang, lateness } = held({ gang: { mem: "3896M" } });
    const job = c.sleep(20, { env: { GROWS_TO: "700" } });
    c.runFor(2000);
    expect([bookedOn(c), c.why(job).codes]).toEqual([400, ["outgrown"]]);
    expectWhole(c, job, 20);
    expect(lateness()).toBeLessThan(100);
    expect(c.runsOf(job)[0].pausesMs.at(-1)).toBeGreaterThan(c.runsOf(gang)[0].goneAtMs);
  });

  test("has its turn before a held job that waits for its memory", () => {
    const { c } = held({ agents: [3], gang: { gang: 3 } });
    const job = c.sleep(200, { count: 2, env: { GROWS_TO: "1000000" } });
    c.runFor(10_000);
    expect(c.job(job).borrowing).toMatchObject({ outgrown: 2 });
    const large = c.sleep(50, { gang: 3, mem: "1300M", priority: 100 });
    c.runFor(9 * MINUTE);
    expect([job, large].map((id) => c.job(id).state)).toEqual(["succeeded", "succeeded"]);
  });

  test("is not taken for frozen on a report from before it was last resumed", () => {
    const slot = { loan: { turn: 2, allowance: 128 } };
    const use = { usedMem: 96, isShort: false };
    expect(outgrownChange(slot, { turn: 1, ...use })).toBeUndefined();
    expect(outgrownChange(slot, { turn: 2, ...use })).toMatchObject({ suspended: true });
  });

  test("does not stay frozen under a new leader that is too old to hear why", () => {
    let isOld = false;
    const input = (one) =>
      isOld && one.frame?.type === "welcome"
        ? { ...one, frame: { ...one.frame, can: one.frame.can.replace(" loans", "") } }
        : one;
    const { c } = held({ actors: { agent: (config) => tampered(createAgent(config), { input }) } });
    const job = c.sleep(40);
    c.runFor(1000);
    isOld = true;
    c.crash("master-1");
    c.restart("master-1");
    c.runFor(20_000);
    const { framework, task } = c.runsOf(job)[0].process;
    const use = { usedMem: 96_000, isShort: false };
    c.process("agent-1/executor").deliver({ type: "outgrown", framework, task, ...use });
    expect(c.wait(job, 30_000).state).toBe("succeeded");
    expect(c.runsOf(job)[0].pausesMs).toHaveLength(2);
  });

  test("is not ended for an interactive job that wants its memory", () => {
    const { c } = held();
    const job = c.sleep(20, { env: { GROWS_TO: "3000" } });
    c.runFor(2000);
    const person = c.sleep(1, { interactive: true, mem: "6G" });
    expectWhole(c, job, 20);
    expect(c.wait(person).state).toBe("succeeded");
  });
});

describe.each(["master-1", "batch-1", "agent-1"])("after a restart of %s", (name) => {
  test.each([
    ["no limit", {}, {}],
    ["a limit, behind a gang with none", { timeLimit: "1h" }, { timeLimit: undefined }],
  ])("a borrower with %s still makes way, and still keeps its place", (_, flags, ofGang) => {
    const { c, lateness } = held({ gang: ofGang });
    const job = c.sleep(200, flags);
    c.runFor(10_000);
    const later = c.sleep(1, { cpus: 2 });
    c.crash(name);
    c.runFor(8000);
    c.restart(name);
    c.runFor(30_000);
    expect(c.job(job).borrowing).toMatchObject({ running: 1 });
    expectWhole(c, job, 200);
    expect(lateness()).toBeLessThan(100);
    c.wait(later);
    expect(c.runsOf(later)[0].startedAtMs).toBeGreaterThan(c.runsOf(job)[0].exitedAtMs);
  });
});
