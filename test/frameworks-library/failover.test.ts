import { expect, test } from "vitest";
import { createScheduler } from "../../src/frameworks/library/scheduler.ts";
import { simulatedCluster } from "../../src/simulator/cluster.ts";

test("a scheduler that was replaced unawares hears so before it hears that it is active again", () => {
  const c = simulatedCluster({ agents: 1, seed: 1 });
  const start = (name) => {
    const heard = [];
    const notify = (events) => {
      for (const { type, replaced } of events) heard.push(replaced ? "replaced" : type);
    };
    const config = { id: "u/mine", instance: name, name: "mine", polls: false, notify };
    c.start({ name, create: () => createScheduler({ ...config, failoverTimeoutMs: 600_000 }) });
    c.runUntil(() => heard.length > 0);
    return heard;
  };
  const [first, second] = [start("first"), start("second")];
  const mend = c.partition(["first"]);
  c.runUntil(() => second.includes("registered"));
  c.crash("second");
  c.runFor(30_000);
  mend();
  c.runFor(30_000);
  expect(first).toEqual(["registered", "disconnected", "replaced", "registered"]);
});
