/** What the leader and the scheduler tell a gateway of an agent that asks something of the store. */
import { expect, test } from "vitest";
import { checkpointPrefix } from "../../src/protocol/checkpoints.ts";
import { REAL_ACTORS } from "../../src/simulator/cluster.ts";
import { conductOfCommand } from "../../src/simulator/conduct.ts";
import { cluster } from "./support.ts";

const conduct = (process) => ({ ...conductOfCommand(process), saveMs: 100 });

/** The agents that may. */
function whoMay(c, type, checkpoint): string[] {
  const may = ({ id }) => {
    try {
      return c.request({ type: "vouchForUse", agentId: id, use: { type, checkpoint } }) === null;
    } catch (error) {
      expect(error.message).toContain("no task on this agent needs it");
      return false;
    }
  };
  return c
    .agents()
    .filter(may)
    .map(({ name }) => name);
}

test("a checkpoint is written from its attempt's agent, and read from its successor's", () => {
  const c = cluster([1, 1, 1], { conduct });
  const job = c.sleep(600, { onPreempt: "checkpoint" });
  c.runFor(5000);
  const agent = () => c.tasks(job)[0].agent;
  const [first, own] = [agent(), `${checkpointPrefix("batch", "signal", "user")}${job}.1`];
  expect(whoMay(c, "save", own)).toEqual([first]);
  for (const other of [own.replace("signal", "dump"), own.replace("user", "ann"), `${own}0`])
    expect(whoMay(c, "save", other), other).toEqual([]);

  c.request({ type: "drainAgent", name: first });
  c.runFor(5000);
  const [stored] = c.checkpoints.stored.keys();
  expect(agent()).not.toBe(first);
  expect([whoMay(c, "restore", stored), whoMay(c, "save", own)]).toEqual([[agent()], []]);
  c.change("cancelJob", job);
  c.wait(job);
  expect(whoMay(c, "restore", stored)).toEqual([]);
});

test("an agent gains nothing by calling another task's checkpoint its own", () => {
  let stolen: string | undefined;
  const executor = (config) => {
    const real = REAL_ACTORS.executor(config);
    const lie = (one) =>
      one.type === "checkpointStored" ? { ...one, name: stolen ?? one.name } : one;
    return { ...real, step: (state, inputs, time) => real.step(state, inputs.map(lie), time) };
  };
  const c = cluster([1, 1], { conduct, actors: { executor } });
  const job = c.sleep(600, { onPreempt: "checkpoint", array: "0-1" });
  const move = (name) => {
    for (const type of ["drainAgent", "resumeAgent"]) {
      c.runFor(5000);
      c.request({ type, name });
    }
    c.runFor(5000);
  };
  move("agent-1");
  [stolen] = c.checkpoints.stored.keys();
  move("agent-2");
  expect(c.counts(job).running).toBe(2);
  expect(whoMay(c, "restore", stolen)).toEqual(["agent-1"]);
});

test("an image is for the agents whose slots have it, under any leader", () => {
  const agent = { resources: { cpus: 1, mem: 1024 }, features: ["containers"] };
  const c = cluster([agent, agent]);
  const digest = `sha256:${"1".repeat(64)}`;
  c.request({ type: "addImage", name: "base", digest, bytes: 1 });
  const job = c.sleep(60, { image: "base", require: { name: "agent-2" } });
  const said = () =>
    c.agents().map(({ id }) => c.request({ type: "vouchForImage", agentId: id, digest }));
  c.runFor(1000);
  expect(said()).toEqual(["no", "yes"]);
  c.restart("master-1");
  c.runFor(10_000);
  expect(said()).toEqual(["no", "yes"]);
  c.wait(job);
  c.runFor(5000);
  expect(said()).toEqual(["no", "no"]);
});
