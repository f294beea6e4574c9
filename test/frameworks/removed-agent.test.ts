import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DISMISSAL } from "../../src/protocol/messages.ts";
import { clusterForTest } from "../support/cluster.ts";
import { until } from "../support/wait.ts";

test("an embedded cluster goes on without an agent that is removed", async () => {
  const cluster = await clusterForTest({ bus: "embedded", agents: 2 });
  await cluster.ok(["agent", "remove", "agent-2"]);
  const log = join(cluster.dir, "logs", "embedded.log");
  await until(() => readFileSync(log, "utf8").includes(DISMISSAL), "the agent to end");

  expect(await cluster.ok(["run", "--", "printenv", "ALLOT_AGENT"])).toBe("agent-1");
  await cluster.ok(["up"]);
  await cluster.ok(["down"]);
  expect(cluster.survivors()).toEqual([]);
  await cluster.ok(["up"]);
  const again = ["run", "--require", "name=agent-2", "--", "printenv", "ALLOT_AGENT"];
  expect(await cluster.ok(again)).toBe("agent-2");
});
