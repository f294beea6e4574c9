import { appendFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { AgentDirInUse, openAgentDir } from "../../src/host/agent/agent-dir.ts";
import { createAgentHost } from "../../src/host/agent/agent-host.ts";
import { layoutOf, logPath, makeLayout, nameOfTask } from "../../src/host/folder/layout.ts";
import { Roster, readLiveAttempts, readRoster } from "../../src/host/folder/roster.ts";
import { StorageUnreadable } from "../../src/protocol/stored-format.ts";
import { silentLogger } from "../../src/runtime/log.ts";
import { tempDir, until } from "../support/wait.ts";
import { isAlive, sh, specOf, startFixture, startHost } from "./support.ts";

const refOf = ({ framework, task }) => ({ framework, task });
const sleeper = () => specOf(sh("env -i sleep 600 & echo $$ $!; wait"));

async function pidsOf(dir, spec) {
  const path = logPath(layoutOf(dir), nameOfTask(spec), "stdout");
  return (await until(() => readFileSync(path, "utf8"), "its pids")).split(" ").map(Number);
}

function agent(dir, type, startExecutor = undefined) {
  const host = createAgentHost({ dir, log: silentLogger, startExecutor });
  const inputs = [];
  host.attach((input) => inputs.push(input));
  onTestFinished(() => host.close());
  host.perform({ type, generation: 1 });
  return { host, inputs, gone: () => until(() => inputs[0], "executorGone") };
}

describe("an agent's folder", () => {
  test("keeps its id, and admits one agent at a time", () => {
    const dir = `${tempDir()}/new`;
    const first = openAgentDir(dir);
    expect(() => openAgentDir(dir)).toThrow(`another agent (process ${process.pid})`);
    first.release();
    const [second, other] = [openAgentDir(dir), openAgentDir(tempDir())];
    expect(second.id).toBe(first.id);
    expect(other.id).not.toBe(first.id);
    for (const each of [second, other]) each.release();
  });

  test.each([
    ['{"format":2,"id":"a"}', /format 2/],
    ["{", /damaged/],
  ])("is refused, and left alone, if it holds %s", (text, message) => {
    const dir = tempDir();
    writeFileSync(`${dir}/agent.json`, text);
    expect(() => openAgentDir(dir)).toThrow(StorageUnreadable);
    expect(() => openAgentDir(dir)).toThrow(message);
    expect(readFileSync(`${dir}/agent.json`, "utf8")).toBe(text);
  });

  test.each([false, true])("is freed by kill -9 (koffi missing: %s)", async (hideKoffi) => {
    const [dir, spec] = [tempDir(), sleeper()];
    const { child, ended } = startFixture({
      options: { dir },
      specs: [spec],
      lock: true,
      hideKoffi,
    });
    const pids = await pidsOf(dir, spec);
    expect(() => openAgentDir(dir)).toThrow(AgentDirInUse);
    child.kill("SIGKILL");
    await ended;
    openAgentDir(dir).release();
    expect(pids.every(isAlive)).toBe(true);
    await agent(dir, "watchExecutor").gone();
    expect(pids.filter(isAlive)).toEqual([]);
  });
});

describe.each([{ cgroups: true }, { cgroups: false }])("with cgroups: $cgroups", (options) => {
  test("a restarted agent finds its executor, and leaves no orphan when that dies", async () => {
    const dir = tempDir();
    const specs = [specOf(["true"]), sleeper()];
    let executor = null;
    const first = agent(dir, "startExecutor", () => {
      executor = startFixture({ options: { dir, ...options }, specs });
      return { pid: executor.child.pid };
    });
    const pids = await pidsOf(dir, specs[1]);
    await first.host.close();
    const second = agent(dir, "watchExecutor");
    const bystander = startHost(options).spawn(sh("sleep 0.25; echo $$; exec sleep 600"));
    const stranger = Number(await bystander.line());
    expect([...first.inputs, ...second.inputs]).toEqual([]);
    expect(pids.every(isAlive)).toBe(true);

    let left = null;
    second.host.attach((input) => {
      left = pids.filter(isAlive);
      second.inputs.push(input);
    });
    executor.child.kill("SIGKILL");
    expect(await second.gone()).toEqual({ type: "executorGone", started: specs.map(refOf) });
    expect(left).toEqual([]);
    expect(isAlive(stranger)).toBe(true);
    const { cgroups } = JSON.parse(readFileSync(`${dir}/executors/1.json`, "utf8"));
    expect(cgroups.filter(existsSync)).toEqual([]);
  });

  test("an executor closed in this process is gone, and so is its frozen task", async () => {
    const { dir, spawn, close } = startHost(options);
    const task = spawn(sh("echo $$; exec sleep 600"));
    const pid = Number(await task.line());
    task.perform("freeze");
    await close();
    expect(isAlive(pid)).toBe(true);
    expect((await agent(dir, "watchExecutor").gone()).started).toEqual([task.ref]);
    expect(isAlive(pid)).toBe(false);
  });
});

test.each([true, false])("a closed host lets its process exit (koffi: %s)", async (koffi) => {
  const [dir, spec] = [tempDir(), sleeper()];
  const { ended } = startFixture({ options: { dir, koffi }, specs: [spec], closeAtOnce: true });
  expect(await ended).toEqual([0, null]);
  expect((await pidsOf(dir, spec)).every(isAlive)).toBe(true);
  await agent(dir, "watchExecutor").gone();
});

test("what started is unknown with no record, after a reboot, or from a damaged roster", async () => {
  for (const [file, change] of [
    ["1.json", () => ""],
    ["1.json", (text) => text.replace(/"boot":"/, "$&earlier")],
    ["1.tasks", (text) => `?${text}`],
  ]) {
    const { dir, run, close } = startHost();
    await run(["true"]);
    await close();
    const path = `${dir}/executors/${file}`;
    writeFileSync(path, change(readFileSync(path, "utf8")));
    expect((await agent(dir, "watchExecutor").gone()).started).toBeNull();
  }
});

test("a restarted agent waits for an executor that is still starting", async () => {
  const { spawn, run } = startHost();
  const slow = spawn(sh("echo $$; exec sleep 600"));
  const [dir, pid] = [tempDir(), Number(await slow.line())];
  const first = agent(dir, "startExecutor", () => ({ pid }));
  await until(() => readdirSync(`${dir}/executors`).length, "the agent's note");
  await first.host.close();
  const second = agent(dir, "watchExecutor");
  await run(["true"]);
  expect(second.inputs).toEqual([]);
  slow.signal("SIGKILL");
  expect((await second.gone()).type).toBe("executorGone");
});

test("an executor that fails to start is gone, and older records are dropped", async () => {
  const { executors, root } = makeLayout(tempDir());
  writeFileSync(`${executors}/0.tasks`, "");
  const { gone } = agent(root, "startExecutor", () => Promise.reject(new Error("no")));
  expect(await gone()).toEqual({ type: "executorGone", started: null });
  expect(readdirSync(executors)).toEqual([]);
});

test("the roster stays bounded, and keeps the live tasks and the latest", async () => {
  const layout = makeLayout(tempDir());
  const roster = new Roster(layout, 1, [], 10);
  const refs = Array.from({ length: 95 }, (_, index) => ({ framework: "f", task: `\n${index}` }));
  for (const ref of refs) {
    roster.starting(ref);
    if (ref !== refs[3]) roster.ended(ref);
  }
  roster.close();
  appendFileSync(`${layout.executors}/1.tasks`, '["start","f","to');
  expect(readRoster(layout, 1).map(refOf)).toEqual([refs[3], ...refs.slice(80)]);
  expect(await readLiveAttempts(layout)).toEqual(new Set([nameOfTask(refs[3])]));
});
