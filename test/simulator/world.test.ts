import { describe, expect, test } from "vitest";
import { EVERYONE } from "../../src/protocol/address.ts";
import { World, type WorldOptions } from "../../src/simulator/world.ts";
import { trace } from "../support/trace.ts";
import { act, Puppet, say, startPuppet } from "./toys.ts";

function pair(options: WorldOptions = {}) {
  const world = new World({
    latencyMs: [0, 0],
    storeLatencyMs: [10, 10],
    snapshotChance: 0,
    ...options,
  });
  const disk = world.disk("journal");
  const a = startPuppet(world, "a", { disk });
  const b = startPuppet(world, "b", { disk });
  world.runFor(0);
  return { world, disk, a, b };
}

function open(world: World, name: string, term: number) {
  act(world, name, { type: "open", term });
  world.runFor(10);
  return (world.process(name).actor as Puppet).of("opened").at(-1);
}

const store = (record: unknown) => ({ type: "store", record }) as const;

describe("time", () => {
  test("inputs of one instant go into one step, after a first step with `start`", () => {
    const { world, a, b } = pair({ latencyMs: [5, 5] });
    act(world, "a", say(b, 1), say(b, 2));
    world.runFor(5);
    expect(b.steps.map((step) => step.inputs.map((input) => input.type))).toEqual([
      ["start"],
      ["frame", "frame"],
    ]);
    expect(b.of("frame")[0].from).toBe(a.address);
  });

  test("a process that steps last hears in one step all that an instant sets off", () => {
    const { world, a, b } = pair();
    const last = startPuppet(world, "last", { stepsLast: true });
    world.runFor(1);
    b.react = () => [say(last, 2), say(a, 0)];
    a.react = () => [say(last, 3)];
    act(world, "a", say(last, 1), say(b, 0));
    expect(last.steps.map((step) => step.inputs.length)).toEqual([1, 3]);
  });

  test("each process has its own clock, and is woken when it last asked to be", () => {
    const { world, a, b } = pair();
    const startMs = a.steps[0].time.nowMs;
    expect(b.steps[0].time.nowMs).not.toBe(startMs);
    for (const delayMs of [50, 20, 70.5]) {
      a.wakeAt = startMs + delayMs;
      act(world, "a");
    }
    world.runFor(1000);
    expect(a.steps.map((step) => step.time.nowMs - startMs)).toEqual([0, 0, 0, 0, 71]);
  });

  test("a step of the wall clock leaves the monotonic clock alone", () => {
    const { world, a } = pair();
    world.stepWallClock("a", -5000);
    act(world, "a");
    const [before, after] = a.steps.map((step) => step.time);
    expect(after).toEqual({ nowMs: before.nowMs, wallMs: before.wallMs - 5000 });
  });

  test("an actor that stops time fails the run", () => {
    const spinning = pair();
    spinning.a.wakeAtMs = () => 0;
    expect(() => act(spinning.world, "a")).toThrow(/a keeps asking to be woken.*seed 1/);

    const { world, a, b } = pair({ encodeFrames: false });
    a.react = () => [say(b, 0)];
    b.react = () => [say(a, 0)];
    expect(() => act(world, "a", say(b, 0))).toThrow(/with no time passing/);
  });

  test("runUntil stops at the instant, or throws at its limit", () => {
    const { world, b } = pair({ latencyMs: [7, 7] });
    act(world, "a", say(b, 1));
    world.runUntil(() => b.heard.length > 0, 100);
    expect(world.nowMs).toBe(7);
    expect(() => world.runUntil(() => b.heard.length > 1, 100)).toThrow(/100 ms passed/);
  });

  test("a paused process hears and does nothing until it is resumed", () => {
    const { world, b } = pair();
    const resume = world.pause("b");
    for (const number of [1, 2]) {
      act(world, "a", say(b, number));
      world.runFor(500);
    }
    expect(b.steps).toHaveLength(1);
    resume();
    world.runFor(0);
    expect(b.heard).toEqual([1, 2]);
    expect(b.steps.map((step) => step.time.nowMs - b.steps[0].time.nowMs)).toEqual([0, 1000]);
  });
});

describe("the bus", () => {
  test("`listen` replaces the groups that a process hears", () => {
    const { world, b } = pair();
    act(world, "b", { type: "listen", groups: [EVERYONE] });
    act(world, "a", say({ address: EVERYONE }, 1));
    act(world, "b", { type: "listen", groups: [] });
    act(world, "a", say({ address: EVERYONE }, 2), say(b, 3));
    expect(b.heard).toEqual([1, 3]);
  });

  test("a partition may be one way, and be mended", () => {
    const { world, a, b } = pair();
    const mend = world.partition(["a"], ["b"], "outbound");
    act(world, "a", say(b, 1));
    act(world, "b", say(a, 2));
    mend();
    act(world, "a", say(b, 3));
    expect([a.heard, b.heard]).toEqual([[2], [3]]);
  });

  test("it keeps order in fair weather; in foul it loses, repeats and reorders, by the seed", () => {
    const numbers = Array.from({ length: 100 }, (_, number) => number);
    const heard = (seed: number, weather: object) => {
      const { world, b } = pair({ seed, latencyMs: [1, 20] });
      Object.assign(world.network, weather);
      act(world, "a", ...numbers.map((number) => say(b, number)));
      world.runFor(5000);
      return b.heard;
    };
    expect(heard(1, {})).toEqual(numbers);
    expect(heard(1, { loss: 0.5 }).length).toBeLessThan(80);
    expect(heard(1, { duplication: 0.5 }).length).toBeGreaterThan(120);
    const delayed = heard(1, { delay: 0.5 });
    expect(delayed).not.toEqual(numbers);
    expect(delayed.toSorted((x, y) => x - y)).toEqual(numbers);
    expect(heard(1, { delay: 0.5 })).toEqual(delayed);
    expect(heard(2, { delay: 0.5 })).not.toEqual(delayed);
  });

  test("a frame that a real receiver would drop fails the run", () => {
    const { world, b } = pair();
    expect(() => act(world, "a", say(b, -1))).toThrow(/a sent an unreadable announce frame/);
  });

  test("the trace tells what happened", () => {
    const lines: string[] = [];
    const { world, b } = pair();
    trace(world, (line) => lines.push(line.trim()));
    world.runFor(1500);
    act(world, "a", {
      type: "send",
      to: b.address,
      frame: { type: "reset", epoch: 1, session: 2 },
    });
    world.crash("b");
    expect(lines).toEqual([
      "1.500 a -> gateway.b.x reset epoch=1 session=2",
      "1.500 b <- gateway.a.x reset",
      "1.500 !! crash: b",
    ]);
  });
});

describe("journals", () => {
  test("an effect waits for every earlier store, unless it is urgent", () => {
    const { world, b } = pair();
    open(world, "a", 1);
    act(world, "a", say(b, 1), store("x"), say(b, 2), say(b, 3, true));
    act(world, "a", say(b, 4), store("y"), say(b, 5));
    expect(b.heard).toEqual([1, 3]);
    world.runFor(10);
    expect(b.heard).toEqual([1, 3, 2, 4]);
    world.runFor(10);
    expect(b.heard).toEqual([1, 3, 2, 4, 5]);
  });

  test("a higher term takes over, and the old writer's effects never happen", () => {
    const { world, a, b } = pair();
    open(world, "a", 1);
    const record = { list: [1], nothing: undefined };
    act(world, "a", store(record));
    record.list.push(2);
    world.runFor(10);
    expect(open(world, "b", 2)?.records).toStrictEqual([{ list: [1] }]);
    act(world, "a", store("late"), say(b, 1));
    world.runFor(100);
    open(world, "a", 1);
    expect(a.of("fenced")).toEqual([1, 1].map((term) => ({ type: "fenced", term })));
    expect(b.heard).toEqual([]);
    expect(open(world, "b", 2)?.records).toHaveLength(1);
  });

  test("a crash loses what waited, and the step in flight lands whole or not at all", () => {
    const outcomes = new Set();
    for (let seed = 1; seed <= 20; seed++) {
      const { world, b } = pair({ seed });
      open(world, "a", 1);
      act(world, "a", store(1), store(2), say(b, 1));
      act(world, "a", store(3));
      world.crash("a");
      outcomes.add(open(world, "b", 1)?.records.join());
      expect(b.heard).toEqual([]);
    }
    expect(outcomes).toEqual(new Set(["", "1,2"]));
  });

  test("a snapshot stands for the records before it", () => {
    const { world } = pair({ snapshotChance: 1 });
    open(world, "a", 1);
    act(world, "a", store(1));
    world.runFor(10);
    expect(open(world, "b", 1)).toMatchObject({ snapshot: "snapshot", records: [] });
  });

  test("a full disk stalls the writer, whose answer is stored with what waited", () => {
    const { world, disk, a, b } = pair();
    open(world, "a", 1);
    disk.full = true;
    a.react = (input) => (input.type === "stalled" && input.unstored.length < 2 ? [store(2)] : []);
    act(world, "a", store(1), say(b, 1));
    world.runFor(5000);
    expect(a.of("stalled").map((input) => input.unstored)).toEqual([[1], [1, 2]]);
    expect(b.heard).toEqual([]);
    disk.full = false;
    world.runFor(1000);
    expect(a.of("unstalled")).toHaveLength(1);
    expect(b.heard).toEqual([1]);
    expect(open(world, "b", 1)?.records).toEqual([1, 2]);
  });

  test("`exit` waits for the store, and `close` drops what waits", () => {
    const { world, b } = pair();
    open(world, "a", 1);
    act(world, "a", store(1), say(b, 1), { type: "close" }, say(b, 2));
    open(world, "a", 1);
    act(world, "a", store(2), { type: "exit" }, say(b, 3));
    expect(world.process("a").status).toBe("running");
    world.runFor(10);
    expect(world.process("a").status).toBe("exited");
    expect(b.heard).toEqual([2]);
  });
});

test("one claim wins a revision of the lease, and a process that is cut off hears nothing", () => {
  const { world, a, b } = pair();
  for (const holder of ["a", "b"]) act(world, holder, { type: "claimLease", revision: 0, holder });
  world.runFor(20);
  const lease = { revision: 1, holder: "a" };
  expect(a.of("lease")).toEqual([{ type: "lease", lease, won: true }]);
  expect(b.of("lease")).toEqual([{ type: "lease", lease, won: false }]);
  world.partition(["b"]);
  act(world, "b", { type: "claimLease", revision: 1, holder: "b" });
  world.runFor(2000);
  expect(b.of("leaseUnknown")).toHaveLength(1);
  expect(world.lease.state).toEqual(lease);
});

test("a restart makes a new actor, with a new instance", () => {
  const world = new World();
  const instances: string[] = [];
  world.start({ name: "a", create: (instance) => new Puppet(`${instances.push(instance)}`) });
  const first = world.process("a");
  world.restart("a");
  expect([first.status, world.process("a").status]).toEqual(["crashed", "running"]);
  expect(new Set(instances).size).toBe(2);
});
