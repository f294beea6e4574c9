/** A machine of the release that joined by file, and so has only the rights that masters give it. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folderForTest } from "../support/cluster.ts";
import { describeWithRelease, releaseBin } from "../support/release.ts";
import { until } from "../support/wait.ts";

const SAVER = `cd "$ALLOT_CHECKPOINT_DIR"; n=$(cat n || echo 0); echo "from $n"
  trap 'echo $((n + 1)) > n; exit 75' USR1; echo "ready $n"; while :; do sleep 0.05; done`;

describeWithRelease("a joined agent of the release", () => {
  test("keeps its checkpoints under new masters, and its login to the blobs until it is upgraded", async () => {
    const [head, machine] = [folderForTest(), folderForTest()];
    head.bin = machine.bin = releaseBin();
    await head.ok(["up", "--agents", "0"]);
    writeFileSync(join(machine.cwd, "join"), await head.ok(["token", "create", "--agent"]));
    const agentIs = (name, state) =>
      until(
        async () =>
          (await head.json(["agent", "list"])).some(
            (one) => one.name === name && one.state === state,
          ),
        `${name} to be ${state}`,
      );
    async function start(name) {
      const running = machine.start([
        "agent",
        "start",
        "--name",
        name,
        "--cpus",
        "1",
        "--join-file",
        "join",
      ]);
      await until(() => running.stderr().includes('"started"'), "its start");
      return async (signal) => running.child.kill(signal) && (await running.done);
    }
    const hasLogin = (name) =>
      JSON.parse(readFileSync(join(machine.dir, "agents", name, "pass.json"), "utf8")).blobsJwt !==
      "";
    let stop = await start("far");
    const job = await head.ok(["submit", "--on-preempt", "checkpoint", "--", "sh", "-c", SAVER]);
    const isReady = (n) =>
      until(
        async () => (await head.run(["logs", job])).stdout.includes(`ready ${n}`),
        `round ${n}`,
      );
    const drain = async () => {
      await head.ok(["agent", "drain", "far"]);
      await agentIs("far", "drained");
    };
    await isReady(0);

    for (const { pid, command } of head.survivors())
      if (/service\.js (master|framework)/.test(command)) process.kill(pid, "SIGTERM");
    await until(
      () => !head.survivors().some(({ command }) => command.includes("service.js")),
      "the old services to end",
    );
    head.bin = undefined;
    await head.ok(["up", "--agents", "0"]);
    // An agent renews its credentials as it starts. Its executor, and the task, stay.
    await stop("SIGTERM");
    machine.bin = undefined;
    stop = await start("far");
    await agentIs("far", "active");
    expect(hasLogin("far")).toBe(true);
    await drain();

    await stop("SIGUSR2");
    stop = await start("far");
    await head.ok(["agent", "resume", "far"]);
    await isReady(1);
    await stop("SIGTERM");
    await start("far");
    expect(hasLogin("far")).toBe(false);

    // To say that it is old gains a newcomer nothing.
    machine.bin = releaseBin();
    stop = await start("late");
    await agentIs("late", "active");
    await stop("SIGTERM");
    await start("late");
    expect(hasLogin("late")).toBe(false);
  }, 300_000);
});
