/** Servers whose message tracing skips permissions. No package has one, so a real server poses as one. */
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { agentKeys } from "../../src/services/trust/agent-keys.ts";
import { parseInvitation } from "../../src/services/trust/invitation.ts";
import { tracingProblem } from "../../src/services/trust/safe-servers.ts";
import { folderForTest, type TestCluster } from "../support/cluster.ts";
import { natsServerBinary } from "../support/nats-server.ts";
import { tempDir } from "../support/wait.ts";
import { initIn } from "./support.ts";

/** Puts a copy of the real server first on PATH, with another version of the same length in it. */
function poseAsAffected(cluster: TestCluster): void {
  const real = natsServerBinary({ replicated: true });
  const [version] = /\d+\.\d+\.\d+/.exec(execFileSync(real, ["-v"], { encoding: "utf8" }));
  const posed = version.length === "2.11.14".length ? "2.11.14" : "2.12.5";
  const folder = tempDir();
  const bytes = readFileSync(real, "latin1").replaceAll(version, posed);
  writeFileSync(join(folder, "nats-server"), bytes, { encoding: "latin1", mode: 0o755 });
  cluster.env.PATH = `${folder}:${cluster.env.PATH}`;
}

const REFUSAL = /nats-server 2\.1[12]\.\d+ lets any agent erase .* Upgrade it to 2\.1[12]\.\d+/s;

test("only the releases with the fault count as unsafe", () => {
  const unsafe = ["2.11.0", "2.11.0-RC.1", "2.11.9", "2.11.14", "2.12.0", "2.12.5"];
  const safe = ["2.9.10", "2.10.27", "2.11.15", "2.12.6", "2.12.10", "2.14.0", "3.11.0", ""];
  expect([...unsafe, ...safe].filter(tracingProblem)).toEqual(unsafe);
});

test("a master on the network does not start on one", async () => {
  const cluster = folderForTest();
  poseAsAffected(cluster);
  cluster.useFolder((await initIn(join(cluster.root, "lab"))).dir);
  const { code, stderr } = await cluster.run(["up", "--agents", "0"]);
  expect([code === 0, stderr]).toEqual([false, expect.stringMatching(REFUSAL)]);
});

test("a cluster on loopback runs on one, and gives no machine credentials for it", async () => {
  const cluster = folderForTest();
  poseAsAffected(cluster);
  await cluster.ok(["up", "--agents", "0"]);
  const { secret } = parseInvitation(await cluster.ok(["token", "create", "--agent"]), "join");
  const response = await fetch(`${cluster.url}/v1/join`, {
    method: "POST",
    headers: { authorization: `Bearer ${secret}`, "content-type": "application/json" },
    body: JSON.stringify(agentKeys(tempDir()).request),
  });
  expect([response.status, await response.text()]).toEqual([409, expect.stringMatching(REFUSAL)]);
});
