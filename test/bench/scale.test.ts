import { expect, onTestFinished, test } from "vitest";
import { Emulator } from "../../bench/scale/emulator.ts";
import { MIN_AGENTS, machine } from "../../bench/scale/mix.ts";
import { Tally } from "../../bench/scale/tally.ts";
import { clusterForTest } from "../support/cluster.ts";
import { until } from "../support/wait.ts";

test("a real master takes the emulated agents and frameworks for real ones", async () => {
  const cluster = await clusterForTest({ agents: 0 });
  const emulator = await Emulator.join(cluster.dir);
  onTestFinished(() => emulator.close());
  const { tally } = emulator;
  emulator.addFrameworks();
  emulator.addAgents(MIN_AGENTS);
  await until(() => tally.agents.size === MIN_AGENTS, "every agent's registration");
  emulator.setLoad(200);
  await until(() => emulator.asked >= 50, "tasks to be asked for");
  emulator.setLoad(0);
  await until(() => tally.launches.length === emulator.asked, "every launch");
  expect(emulator.problem).toBeUndefined();
  expect(cluster.logs()).not.toContain("a message was refused");
});

test("a task that runs twice, or where it may not, fails the benchmark", () => {
  const tally = new Tally();
  const launch = (index) => () => tally.launched("1", machine(index), 1, 0);
  tally.waiting.set("1", { kind: { resources: {}, require: { zone: ["a"] } }, askedMs: 0 });
  expect(launch(1)).toThrow("may not run on node-1");
  launch(0)();
  expect(launch(0)).toThrow("launched twice");
});
