import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { openInventory } from "../../src/host/gpus/inventory.ts";
import { readLoads, useOfShare, useOfWhole } from "../../src/host/gpus/load.ts";
import { GpuMeter } from "../../src/host/gpus/meter.ts";
import { surveyGpus } from "../../src/host/gpus/nvidia-smi.ts";
import { silentLogger } from "../../src/runtime/log.ts";
import { folderForTest } from "../support/cluster.ts";
import { tempDir, until } from "../support/wait.ts";
import { A100, installNvidiaSmi, setLoads, T4, uuidOf } from "./stand-in.ts";

const card = (minor: number, more = {}) => ({ ...A100, uuid: uuidOf(minor), minor, ...more });

describe("a reading", () => {
  function machine(cards) {
    const dir = tempDir();
    installNvidiaSmi(dir, cards);
    setLoads(dir, cards);
    const uuids = new Set<string>(cards.map(({ uuid }) => uuid));
    return { dir, read: () => readLoads(join(dir, "nvidia/nvidia-smi"), uuids, uuids) };
  }

  // Processes 1 and 2 are the task's, 3 is another task's, and 9 is nobody's.
  // biome-ignore format: a table
  test.each([
    ["has only its own processes", 90, 900, [[1, 20, 100], [2, 10, 200], [3, 55, 500]], 0.3, 300],
    ["is idle beside a busy task", 90, 900, [[1, "-", 100], [3, 90, 500]], 0, 100],
    ["has not opened a card that another task uses", 90, 900, [[3, 90, 500]], 0, 0],
    ["is idle on an idle card", 0, 100, [[1, "-", 100]], 0, 100],
    ["is idle on an empty card", 0, 1, [], 0, 0],
    ["is unknown if processes have no figures", 90, 900, [[1, "-", "-"]], undefined, undefined],
    ["is unknown if a server does its work", 90, 900, [[1, 0, 800], [9, 90, 30]], undefined, 800],
    ["is unknown if the ids are of another namespace", 90, 900, [[9, 90, 900]], undefined, undefined],
    ["is unknown if no process is listed", 90, 900, [], undefined, undefined],
  ])("of a share %s", async (_, percent, mib, processes, busy, memMiB) => {
    const loads = await machine([card(0, { percent, mib, processes })]).read();
    const use = useOfShare(loads.get(uuidOf(0)), new Set([1, 2]), new Set([1, 2, 3]));
    expect(use).toEqual({ busy, memMiB });
  });

  test("understands an older driver's columns, and takes an error for no figure", async () => {
    const { dir, read } = machine([card(0, { percent: 0, mib: 0 })]);
    const own = new Set([41]);
    const useAfter = async (text: string) => {
      writeFileSync(join(dir, "nvidia/processes"), text);
      return useOfShare((await read()).get(uuidOf(0)), own, own);
    };
    const older = `# gpu   pid  type    fb    sm   mem   enc   dec   command
# Idx     #   C/G    MB     %     %     %     %   name
    0    41     C   700    12     3     -     -   python
`;
    expect(await useAfter(older)).toEqual({ busy: 0.12, memMiB: 700 });
    expect(await useAfter("# Not supported on the device(s)\n")).toEqual({});
  });

  test("covers many cards, of which one is broken and one has no figure", async () => {
    const cards = [0, 1, 2, 3, 4, 5, 6].map((at) =>
      card(at, { percent: at === 6 ? "[N/A]" : 50, mib: 10, processes: [[1, at, 10]] }),
    );
    const { dir, read } = machine(cards);
    installNvidiaSmi(dir, [...cards, card(7, { isOffTheBus: true })]);
    const loads = await read();
    const whole = (...some: number[]) => useOfWhole(some.map((at) => loads.get(uuidOf(at))));
    expect(whole(0, 1, 2)).toEqual({ busy: 1.5, memMiB: 30 });
    expect(whole(0, 6)).toEqual({ busy: undefined, memMiB: 20 });
    expect(whole(0, 7)).toEqual({ busy: undefined, memMiB: undefined });
    expect(useOfShare(loads.get(uuidOf(5)), new Set([1]), new Set([1])).busy).toBe(0.05);
  });
});

describe("the meter", () => {
  async function startMeter(cards, declared = {}) {
    const dir = tempDir();
    vi.stubEnv("PATH", installNvidiaSmi(dir, cards));
    vi.stubEnv("CUDA_VISIBLE_DEVICES", undefined);
    openInventory(dir, await surveyGpus(), declared, false);
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
    onTestFinished(() => void vi.useRealTimers().unstubAllEnvs());
    const meter = new GpuMeter({ dir, log: silentLogger, pidsOf: () => [] });
    const ref = { framework: "f", task: "t" };
    let [deliver, heard] = [undefined, undefined];
    const host = meter.around({ attach: (to) => (deliver = to), perform() {}, close() {} });
    host.attach((input) => (heard = input));
    return {
      dir,
      use: () => meter.useOf(ref),
      spawn: (gpus: number[]) =>
        host.perform({
          type: "spawn",
          process: { ...ref, gpus, resources: { gpus: 1000 * gpus.length } },
        }),
      /** Goes to the next reading, and waits for the tool. */
      async read(percent: number | string, mib: number) {
        setLoads(dir, [{ uuid: uuidOf(0), percent, mib }]);
        vi.advanceTimersToNextTimer();
        while (meter.useOf(ref).memMiB !== mib) await nextTurn();
        await nextTurn();
      },
      end() {
        deliver({ type: "gone", ...ref });
        return heard.gpu;
      },
    };
  }

  test("adds up its readings, each for the time since the one before, and then stops", async () => {
    const meter = await startMeter([card(0)]);
    meter.spawn([0]);
    expect(meter.use()).toEqual({ heldMiB: 81920 });
    await meter.read(0, 10);
    await meter.read(100, 900);
    await meter.read(50, 20);
    expect(meter.use()).toMatchObject({ busy: 0.5, memMiB: 20 });
    expect(meter.end()).toEqual({ busyMs: 7500, peakMiB: 900, heldMiB: 81920 });
    vi.advanceTimersToNextTimer();
    await nextTurn();
    expect(vi.getTimerCount()).toBe(0);
  });

  test("forgets its figures, and holds up no end, while the tool does not answer", async () => {
    const meter = await startMeter([card(0)]);
    meter.spawn([0]);
    await meter.read(100, 900);
    // The tool's answer cannot be heard before this function yields.
    vi.advanceTimersByTime(30_000);
    expect(meter.use()).toEqual({ peakMiB: 900, heldMiB: 81920 });
    expect(meter.end()).toEqual({ peakMiB: 900, heldMiB: 81920 });
  });

  const instances = [{ profile: "1g.10gb", memory: 9728, uuid: uuidOf(1, "MIG") }];
  test.each([
    ["no GPU", [card(0)], {}, [], undefined],
    ["a MIG instance", [card(0, { instances })], {}, [0], { heldMiB: 9728 }],
    ["a declared GPU", [], { gpus: 1 }, [0], {}],
  ])("plans no reading for a task with %s, and gives no figure", async (_, ...given) => {
    const [cards, declared, gpus, totals] = given;
    const meter = await startMeter(cards, declared);
    meter.spawn(gpus);
    expect(vi.getTimerCount()).toBe(0);
    expect([meter.use(), meter.end()]).toEqual([totals, totals]);
  });
});

test("top, task list, the metrics and usage set each task's use beside what it holds", async () => {
  const cluster = folderForTest();
  const cards = [card(0), card(1, T4)];
  cluster.env.PATH = installNvidiaSmi(cluster.root, cards);
  await cluster.ok(["up", "--embedded", "--cpus", "4", "--mem", "4G"]);
  const submit = (name: string, ...flags: string[]) => {
    const command = ["sh", "-c", `sleep 600 & echo $! > ${name}.new; mv ${name}.new ${name}; wait`];
    return cluster.ok(["submit", "--name", name, "--role", name, ...flags, "--", ...command]);
  };
  const share = ["--gpus", "0.25", "--gpu-type", "a100"];
  const ids = await Promise.all([
    submit("busy", ...share),
    submit("idle", ...share),
    submit("whole", "--gpus", "1", "--gpu-type", "t4"),
    submit("plain"),
  ]);
  const pidOf = async (name: string) => {
    const path = join(cluster.cwd, name);
    await until(() => existsSync(path), `${name} to start`);
    return Number(readFileSync(path, "utf8"));
  };
  const processes = [
    [await pidOf("busy"), 60, 4096],
    [await pidOf("idle"), "-", 2048],
  ];
  setLoads(cluster.root, [
    { ...cards[0], percent: 62, mib: 6200, processes },
    { ...cards[1], percent: 10, mib: 1024 },
  ]);

  const headers = { authorization: `Bearer ${cluster.token}` };
  const series = await until(async () => {
    const text = await (await fetch(`${cluster.url}/metrics`, { headers })).text();
    const found = [...text.matchAll(/^allot_task_(\w+)\{.*job_name="(\w+)".*\} (.+)$/gm)];
    return (
      found.length === 12 && found.map(([, metric, name, value]) => `${name} ${metric} ${value}`)
    );
  }, "a reading of each task");
  expect(series).toEqual(
    expect.arrayContaining([
      ...["busy gpus_held 0.25", "busy gpus_busy 0.6", "idle gpus_busy 0", "whole gpus_busy 0.1"],
      ...[`busy gpu_memory_used_bytes ${2 ** 32}`, `busy gpu_memory_held_bytes ${20 * 2 ** 30}`],
    ]),
  );
  const top = await cluster.ok(["top"]);
  expect(top).toMatch(/ busy .* 0\.60\/0\.25 +4G\/20G /);
  expect(top).toMatch(/ idle .* 0\.00\/0\.25 +2G\/20G /);
  expect(top).toMatch(/ whole .* 0\.10\/1 +1G\/15G /);
  const taskOf = async (id: string) => (await cluster.json(["task", "list", id]))[0];
  expect(await taskOf(ids[0])).toMatchObject({ gpus: 0.6, gpuMem: 4096, gpuMemHeld: 20480 });

  await cluster.ok(["cancel", ...ids]);
  const ended = await until(async () => {
    const task = await taskOf(ids[0]);
    return task.endedAt && task;
  }, "the end");
  expect(ended).toMatchObject({ peakGpuMem: 4096, gpuMemHeld: 20480 });
  expect(ended.gpuSeconds).toBeGreaterThan(0.6);
  expect(ended).not.toHaveProperty("gpus");

  // What was measured is stored.
  await cluster.ok(["down"]);
  await cluster.ok(["up", "--embedded", "--cpus", "4", "--mem", "4G"]);
  expect(await taskOf(ids[0])).toEqual(ended);
  const usage = await cluster.ok(["usage", "--by", "role"]);
  expect(usage).toMatch(/^idle .* 0\.00 +0% +10%$/m);
  expect(usage).toMatch(/^busy .* [12]\d\d% +20%$/m);
  expect(usage).toMatch(/^plain .* - +- +- +-$/m);
});
