import { readdirSync, readFileSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { createExecutorHost } from "../../src/host/executor/executor-host.ts";
import { layoutOf, logPath, nameOfTask } from "../../src/host/folder/layout.ts";
import { withKeptSandboxes } from "../../src/host/layers/kept-sandboxes.ts";
import { Volumes } from "../../src/host/layers/volumes.ts";
import { silentLogger as log } from "../../src/runtime/log.ts";
import { describeWith, until } from "../support/wait.ts";
import { CONTAINER_NEEDS } from "./image.ts";
import { inImage, openDir, rootForSuite, sh, specOf } from "./support.ts";

const DATA = { volumes: [{ name: "data", index: 0, isNew: true }], isKept: true, slot: "test s" };
const NOTE = 'for d in "$ALLOT_VOLUME_DATA" "$ALLOT_SANDBOX"; do echo x >> $d/n; cat $d/n; done';

function machine() {
  const dir = openDir();
  const volumes = new Volumes({ dir });
  const launcher = createExecutorHost({ dir, generation: 1, log });
  const host = volumes.lendIn(withKeptSandboxes(launcher, { dir }));
  const gone = new Set();
  host.attach((input) => input.type === "gone" && gone.add(input.task));
  onTestFinished(() => host.close());
  /** Gives what the task has printed, once it is gone. */
  async function run(process): Promise<string> {
    host.perform({ type: "spawn", process });
    await until(() => gone.has(process.task), "the task to go");
    return readFileSync(logPath(layoutOf(dir), nameOfTask(process), "stdout"), "utf8");
  }
  return { dir, host, volumes, run };
}

describe("a volume", () => {
  test("is lent to one task at a time, and is not removed from under it", async () => {
    const { volumes, run } = machine();
    const first = specOf(sh('sleep 0.3; echo first > "$ALLOT_VOLUME_DATA/n"; echo'), DATA);
    const second = specOf(sh('cat "$ALLOT_VOLUME_DATA/n"'), { ...DATA, slot: "test other" });
    const outputs = Promise.all([run(first), run(second)]);
    const order = { type: "removeVolume", user: first.user, name: "data", indices: [0] } as const;
    expect(await volumes.remove(order)).toMatchObject({ refusal: { code: "conflict" } });
    expect((await outputs)[1]).toBe("first\n");
  });
});

describeWith("another user's volume and kept sandbox", CONTAINER_NEEDS, () => {
  const root = rootForSuite();

  test.for(["a process", "a container"])("are there for the next task: %s", async (kind) => {
    const { dir, host, run } = machine();
    const more = { ...DATA, user: "nobody", ...(kind === "a container" && inImage(root)) };
    expect(await run(specOf(sh(NOTE), more))).toBe("x\nx\n");
    const last = specOf(sh(NOTE), more);
    expect(await run(last)).toBe("x\nx\nx\nx\n");
    host.perform({ type: "releaseSlot", slot: DATA.slot });
    expect(readdirSync(`${layoutOf(dir).sandboxes}/${nameOfTask(last)}`)).toEqual(["n"]);
  });

  test("are not those of a third user who gives the same name", async () => {
    const { run } = machine();
    const pathOf = async (user) =>
      (
        await run(specOf(sh('echo "$ALLOT_VOLUME_DATA"'), { ...DATA, user, slot: `test ${user}` }))
      ).trim();
    const [own, other] = [await pathOf("nobody"), await pathOf("daemon")];
    expect(own).not.toBe(other);
    expect([own, dirname(own)].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o711]);
  });
});
