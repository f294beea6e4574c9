import { expect, test } from "vitest";
import type { Effect } from "../../src/actors/actor.ts";
import { type Conduct, conductOfCommand } from "../../src/simulator/conduct.ts";
import { Machine } from "../../src/simulator/machine.ts";
import { World } from "../../src/simulator/world.ts";
import { act, Puppet } from "./toys.ts";

const EXECUTOR = "agent/executor";
const ref = (task: string) => ({ framework: "f", task });

function spawn(task: string, ...command: string[]): Effect {
  const rest = { slot: "s", user: "u", sharedEnv: {}, env: {}, resources: {}, gpus: [] };
  return { type: "spawn", process: { ...ref(task), ...rest, command, append: false } };
}

function machineWith(conduct: Partial<Conduct> = {}) {
  const world = new World();
  const machine = new Machine(world, {
    name: "agent",
    resources: {},
    checkpoints: { stored: new Map(), storeMs: 0, isBroken: false },
    createAgent: (instance) => new Puppet(instance),
    createExecutor: (instance) => new Puppet(instance),
    conduct: (process) => ({ ...conductOfCommand(process), ...conduct }),
  });
  const puppet = (name: string) => world.process(name).actor as Puppet;
  act(world, "agent", { type: "startExecutor", generation: 1 });
  /** Waits for the only task, and tells when and how it ended. */
  const ending = () => {
    const [run] = machine.running;
    world.runUntil(() => machine.running.length === 0, 60_000);
    return [run.exitedAtMs, run.goneAtMs, run.exit?.exitCode];
  };
  return { world, machine, puppet, ending };
}

test("a task does what its command says, and each is reported as exited, then gone", () => {
  const { world, puppet } = machineWith();
  act(world, EXECUTOR, spawn("a", "sleep", "1.1"), spawn("b", "/bin/false"), spawn("c", "nope"));
  world.runFor(1099);
  expect(puppet(EXECUTOR).inputs.slice(1)).toMatchObject([
    { type: "exited", task: "c", exit: { reason: "not-found", exitCode: 127 } },
    { type: "gone", task: "c" },
    { type: "exited", task: "b", exit: { reason: "exit", exitCode: 1 }, lingering: false },
    { type: "gone", task: "b" },
  ]);
  world.runFor(1);
  expect(puppet(EXECUTOR).of("exited")[2]).toMatchObject({ task: "a", exit: { exitCode: 0 } });
});

test.each([
  ["obeys SIGTERM", {}, [100, 100, 143]],
  ["takes a while over SIGTERM", { termMs: 50 }, [150, 150, 143]],
  ["ignores SIGTERM", { termMs: Infinity }, [300, 300, 137]],
  ["leaves others behind", { runMs: 10, lingerMs: 9000, termMs: Infinity }, [10, 300, 0]],
])("a task that %s", (_, conduct, expected) => {
  const { world, machine } = machineWith(conduct);
  act(world, EXECUTOR, spawn("a", "sleep", "5"));
  const [run] = machine.running;
  world.runFor(100);
  act(world, EXECUTOR, { type: "signal", signal: "SIGTERM", ...ref("a") });
  world.runFor(200);
  act(world, EXECUTOR, { type: "signal", signal: "SIGKILL", ...ref("a") });
  expect([run.exitedAtMs, run.goneAtMs, run.exit?.exitCode]).toEqual(expected);
});

test("a frozen task makes no progress", () => {
  const { world, ending } = machineWith();
  act(world, EXECUTOR, spawn("a", "sleep", "1"));
  world.runFor(400);
  act(world, EXECUTOR, { type: "freeze", ...ref("a") });
  world.runFor(5000);
  act(world, EXECUTOR, { type: "thaw", ...ref("a") });
  expect(ending()).toEqual([6000, 6000, 0]);
});

test("an executor outlives its agent, and its tasks die with it", () => {
  const { world, machine, puppet } = machineWith();
  act(world, EXECUTOR, spawn("a", "sleep", "infinity"));
  world.restart("agent");
  act(world, "agent", { type: "watchExecutor", generation: 1 });
  world.runFor(1000);
  expect(machine.running).toHaveLength(1);
  expect(puppet("agent").of("executorGone")).toEqual([]);
  world.crash(EXECUTOR);
  world.runFor(0);
  expect(machine.running).toEqual([]);
  expect(puppet("agent").of("executorGone")).toMatchObject([{ started: [ref("a")] }]);
});

test("after a loss of power, what had started is unknown", () => {
  const { world, machine, puppet } = machineWith();
  act(world, EXECUTOR, spawn("a", "sleep", "9"));
  machine.powerOff();
  world.restart("agent");
  act(world, "agent", { type: "watchExecutor", generation: 1 });
  expect(puppet("agent").of("executorGone")).toMatchObject([{ started: null }]);
});

test.each([
  ["agent", { type: "startExecutor", generation: 2 }, /second executor/],
  [EXECUTOR, spawn("a", "true"), /started a twice/],
  [EXECUTOR, { type: "releaseSlot", slot: "s" }, /released slot s while a ran/],
] as const)("breaking the host's contract fails the run: %s %o", (name, effect, message) => {
  const { world } = machineWith();
  act(world, EXECUTOR, spawn("a", "sleep", "9"));
  expect(() => act(world, name, effect)).toThrow(message);
});
