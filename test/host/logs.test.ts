import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { startCollector } from "../../src/host/agent/collect.ts";
import { MAX_CHUNK_BYTES, serveLogs } from "../../src/host/agent/logs.ts";
import { address } from "../../src/protocol/address.ts";
import { memoryBus } from "../../src/runtime/embedded/memory-bus.ts";
import { silentLogger } from "../../src/runtime/log.ts";
import { createRequester } from "../../src/runtime/requests.ts";
import { describeAsRoot, tempDir, until } from "../support/wait.ts";
import { sh, startHost } from "./support.ts";

function reader(dir, bus = memoryBus(), agentsBus = bus) {
  const stop = serveLogs({ bus: agentsBus, agentId: "a", dir });
  const requester = createRequester(bus, address("gateway", "test", "1"));
  onTestFinished(() => {
    stop();
    requester.close();
  });
  return (task, more = {}) => {
    const range = { stream: "stdout", offset: 0, maxBytes: 2 ** 30, ...more };
    const request = { type: "readLog", framework: "test", task, ...range };
    return requester.request(address("logs", "a"), request, { timeoutMs: 90_000 });
  };
}

const textOf = ({ result }) => Buffer.from(result.bytes).toString();

test("output is served byte for byte, in bounded chunks", async () => {
  const { dir, run } = startHost();
  const read = reader(dir);
  const [path, data] = [`${tempDir()}/data`, randomBytes(MAX_CHUNK_BYTES + 100)];
  writeFileSync(path, data);
  await run(["cat", path], { task: "a/b" });
  const first = (await read("a/b")).result;
  const second = (await read("a/b", { offset: MAX_CHUNK_BYTES })).result;
  expect([first.bytes.length, first.size]).toEqual([MAX_CHUNK_BYTES, data.length]);
  expect(Buffer.concat([first.bytes, second.bytes]).equals(data)).toBe(true);
  expect((await read("a/b", { offset: 5, maxBytes: 3 })).result.bytes).toHaveLength(3);
  expect((await read("a/b", { offset: 2 ** 40 })).result.bytes).toHaveLength(0);
});

test("a reader waits for a task to start, and then for more", async () => {
  const { dir, spawn } = startHost();
  const read = reader(dir);
  expect((await read("late", { waitMs: 5 })).result.size).toBe(0);
  const first = read("late", { waitMs: 60_000 });
  const script = "trap 'echo two; exit' USR1; echo one; while :; do sleep 0.02; done";
  const task = spawn(sh(script), { task: "late" });
  expect(textOf(await first)).toBe("one\n");
  const second = read("late", { offset: 4, waitMs: 60_000 });
  task.signal("SIGUSR1");
  expect(textOf(await second)).toBe("two\n");
});

test("a silent task reads as empty, whatever the next in its slot writes", async () => {
  const { dir, run } = startHost();
  await run(["true"], { task: "silent", slot: "one" });
  const waiting = reader(dir)("silent", { waitMs: 100 });
  await run(["echo", "next"], { slot: "one" });
  expect((await waiting).result.size).toBe(0);
});

test("output that has been removed is not found", async () => {
  const { dir, run } = startHost();
  rmSync((await run(["echo", "hi"], { task: "old" })).log("stdout"));
  expect((await reader(dir)("old", { offset: 1 })).refusal.code).toBe("not-found");
});

test("an agent reads no faster than its bus takes the answers", async () => {
  const { dir, run } = startHost();
  await run(["head", "-c", `${MAX_CHUNK_BYTES}`, "/dev/zero"], { task: "big" });
  const bus = memoryBus();
  let [unsent, most] = [0, 0];
  const slow = {
    ...bus,
    publish(to, from, payload) {
      unsent += payload.length;
      most = Math.max(most, unsent);
      bus.publish(to, from, payload);
    },
    async flush() {
      unsent = 0;
    },
  };
  const read = reader(dir, bus, slow);
  const answers = await Promise.all(Array.from({ length: 50 }, () => read("big")));
  expect(answers.map(({ result }) => result.bytes.length)).toEqual(Array(50).fill(MAX_CHUNK_BYTES));
  expect(most).toBeLessThan(3 * MAX_CHUNK_BYTES);
});

const pathsOf = (task) => [task.sandbox, task.log("stdout")];

function age(task, hours) {
  const then = new Date(Date.now() - hours * 3600_000);
  for (const path of pathsOf(task)) utimesSync(path, then, then);
  return task;
}

function collect(dir, retention) {
  const collector = startCollector({ dir, log: silentLogger, intervalMs: 100, ...retention });
  onTestFinished(() => collector.close());
  return collector;
}

test("old files are collected, but not those of running tasks, nor what a link names", async () => {
  const { dir, layout, run, spawn } = startHost();
  const outside = tempDir();
  writeFileSync(`${outside}/file`, "");
  const running = spawn(sh("touch file; echo up; exec sleep 600"));
  await running.line();
  age(running, 300);
  const young = age(await run(sh("touch file; echo")), 100);
  const old = age(await run(sh('mkdir d; ln -s "$1" d/link; chmod 500 d; echo', outside)), 200);
  const collector = collect(dir, {});
  await until(() => readdirSync(layout.sandboxes).length === 2, "the old sandbox to go");
  await until(() => !pathsOf(old).some(existsSync), "the old log to go");
  await collector.close();
  const kept = [...pathsOf(running), ...pathsOf(young), `${outside}/file`];
  expect(kept.filter(existsSync)).toEqual(kept);
});

test("past the size limit the oldest go first, but not those that just ended", async () => {
  const { dir, run } = startHost();
  const fill = sh("head -c 500000 /dev/urandom | tee file");
  const tasks = [];
  for (const hours of [0, 1, 2, 3]) tasks.push(age(await run(fill), hours));
  const left = () => tasks.map((task) => pathsOf(task).filter(existsSync).length).join();
  const first = collect(dir, { maxBytes: 2_500_000 });
  await until(() => left().endsWith("0,0"), "the two oldest to go");
  await first.close();
  expect(left()).toBe("2,2,0,0");
  const second = collect(dir, { maxBytes: 1 });
  await until(() => left().endsWith("0,0,0"), "the next to go");
  await second.close();
  expect(left()).toBe("2,0,0,0");
});

describeAsRoot("past the size limit", "it runs tasks as two users", () => {
  test("room is made from the user who has most, whose long log keeps its end", async () => {
    const { dir, run } = startHost();
    const modest = age(await run(sh("seq 100000 | tee file"), { user: "daemon" }), 100);
    const earlier = age(await run(sh("touch file; echo small"), { user: "nobody" }), 50);
    const flood = age(await run(sh("touch file; seq 1500000"), { user: "nobody" }), 1);
    const collector = collect(dir, { maxBytes: 5_000_000 });
    await until(() => !existsSync(flood.log("stdout")), "the long log to be cut");
    await collector.close();
    expect([modest, earlier].flatMap(pathsOf).every(existsSync)).toBe(true);
    const read = reader(dir);
    const { size, start } = (await read(flood.ref.task)).result;
    expect([size, size - start]).toEqual([flood.stdout.length, 2 ** 20]);
    const end = await read(flood.ref.task, { offset: start, maxBytes: 100 });
    expect(textOf(end)).toBe(flood.stdout.slice(start, start + 100));
  });
});
