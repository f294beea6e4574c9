/** The agent's end of a task's socket, on the real launcher. */
import { chmodSync, statSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { withAttachments } from "../../src/host/attach/attach.ts";
import { createExecutorHost } from "../../src/host/executor/executor-host.ts";
import { ship } from "../../src/library/frameworks/ship.ts";
import { address, workerAddress } from "../../src/protocol/address.ts";
import { memoryBus } from "../../src/runtime/embedded/memory-bus.ts";
import { silentLogger as log } from "../../src/runtime/log.ts";
import { describeAsRoot, tempDir, until } from "../support/wait.ts";
import { fixture } from "./support.ts";

const REF = { framework: "ann/mine", task: "e" };

async function launch(user: string, attach: object) {
  const root = tempDir();
  chmodSync(root, 0o711);
  // Longer than the path of a socket may be.
  const dir = join(root, "d".repeat(150));
  const bus = memoryBus();
  const host = withAttachments(createExecutorHost({ dir, generation: 1, log }), {
    bus,
    agentId: "a",
    dir,
    log,
  });
  const [inputs, senders] = [[], []];
  host.attach((input) => inputs.push(input));
  bus.subscribe(address("framework", REF.framework), (from) => senders.push(from));
  const script = await ship("worker-main", fixture("executor"));
  const rest = { slot: "s", command: [], sharedEnv: {}, env: {}, gpus: [], append: false };
  const resources = { cpus: 1000 };
  host.perform({ type: "spawn", process: { ...REF, ...rest, user, attach, script, resources } });
  onTestFinished(async () => {
    host.perform({ type: "signal", signal: "SIGKILL", ...REF });
    await until(() => inputs.some(({ type }) => type === "gone"), "the task to go");
    await host.close();
  });
  return { dir, inputs, senders };
}

test("a task may not attach as the scheduler of another user's framework", async () => {
  for (const framework of ["batch", "somebody-else/mine"]) {
    const { inputs } = await launch(userInfo().username, { as: "framework", framework });
    const { exit } = await until(() => inputs[0], "its end");
    expect(exit.message).toContain(`does not own the framework ${framework}`);
  }
});

describeAsRoot("another user's executor", "it runs a task as nobody", () => {
  test("reaches its framework under its own address, by a socket that is its alone", async () => {
    const { dir, senders } = await launch("nobody", { as: "worker", framework: REF.framework });
    expect(await until(() => senders[0], "its call")).toBe(workerAddress("a", "ann/mine", "e"));
    const { uid, mode } = statSync(join(dir, "sockets/ann_002fmine-e/socket"));
    expect([uid > 0, mode & 0o777]).toEqual([true, 0o600]);
  });
});
