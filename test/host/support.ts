import { spawn as spawnChild, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmodSync, closeSync, copyFileSync, openSync, readFileSync, rmSync } from "node:fs";
import { tmpdir, userInfo } from "node:os";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import koffi from "koffi";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { createExecutorHost } from "../../src/host/executor/executor-host.ts";
import { layoutOf, logPath, nameOfTask } from "../../src/host/folder/layout.ts";
import { readText, statusOf } from "../../src/host/system/processes.ts";
import { address } from "../../src/protocol/address.ts";
import { memoryBus } from "../../src/runtime/embedded/memory-bus.ts";
import { silentLogger } from "../../src/runtime/log.ts";
import { createRequester } from "../../src/runtime/requests.ts";
import { tempDir, until } from "../support/wait.ts";
import { makeRoot } from "./image.ts";

export const isAlive = (pid) => statusOf(pid) !== undefined;
export const sh = (script, ...args) => ["sh", "-c", script, "sh", ...args];

/** A folder that other users can pass through. */
export function openDir() {
  const dir = tempDir();
  chmodSync(dir, 0o711);
  return dir;
}

/** A copy of `true` that cannot start until `letGo`, as on a disk that hangs: we hold its lease. */
export function slowProgram() {
  const [F_SETLEASE, F_WRLCK] = [1024, 1];
  const path = `${openDir()}/true`;
  copyFileSync("/bin/true", path);
  const open = [openSync(path, "r")];
  const letGo = () => open.splice(0).forEach((fd) => void closeSync(fd));
  // The kernel tells the holder that someone waits.
  const ignore = () => {};
  process.on("SIGIO", ignore);
  onTestFinished(() => {
    letGo();
    process.off("SIGIO", ignore);
  });
  const fcntl = koffi.load(null).func("int fcntl(int, int, int)");
  if (fcntl(open[0], F_SETLEASE, F_WRLCK) !== 0) throw new Error(`no lease: ${koffi.errno()}`);
  return { path, letGo };
}

let tasks = 0;

export function specOf(command, more = {}) {
  const task = `t${tasks++}`;
  const user = userInfo().username;
  const rest = { sharedEnv: {}, env: {}, resources: { cpus: 1000 }, gpus: [], append: false };
  return { framework: "test", task, slot: task, user, command, ...rest, ...more };
}

/** A real executor host, whose tasks are killed when the test ends. */
export function startHost(options = {}) {
  const dir = options.dir ?? openDir();
  const layout = layoutOf(dir);
  const bus = memoryBus();
  const input = { bus, agentId: "a" };
  const host = createExecutorHost({ dir, generation: 1, log: silentLogger, input, ...options });
  const client = createRequester(bus, address("gateway", "test", "1"));
  const inputs = [];
  const started = [];
  let closed = false;
  host.attach((input) => inputs.push(input));

  function spawn(command, more = {}) {
    const spec = specOf(command, more);
    const ref = { framework: spec.framework, task: spec.task };
    const heard = (type) => inputs.find((input) => input.type === type && input.task === ref.task);
    const log = (stream) => logPath(layout, nameOfTask(ref), stream);
    let typed = 0;
    const task = {
      ref,
      log,
      heard,
      sandbox: `${layout.sandboxes}/${nameOfTask(ref)}`,
      exited: () => until(() => heard("exited"), "the exit"),
      gone: () => until(() => heard("gone"), "the task to be gone"),
      output: (stream = "stdout") => readText(log(stream)) ?? "",
      /** The first line of its output. */
      line: async () => (await until(() => /^[^\n]*\n/.exec(task.output()), "a line"))[0].trim(),
      shows: (pattern) => until(() => task.output().match(pattern), `output like ${pattern}`),
      /** One request. Returns how much the task has taken so far. */
      async write(offset, data, more = {}) {
        const request = { type: "writeInput", ...ref, offset, bytes: Buffer.from(data), ...more };
        const answer = await client.request(address("input", "a"), request, { timeoutMs: 60_000 });
        return answer.result.offset;
      },
      async type(data, more = {}) {
        const offset = typed;
        typed += Buffer.byteLength(data);
        const taken = async () => (await task.write(offset, data, more)) === typed;
        await until(taken, "the input to be taken");
      },
      signal: (signal) => host.perform({ type: "signal", signal, ...ref }),
      perform: (type) => host.perform({ type, ...ref }),
    };
    started.push(task);
    host.perform({ type: "spawn", process: spec });
    return task;
  }

  async function run(command, more = {}) {
    const task = spawn(command, more);
    const usage = await task.gone();
    const [stdout, stderr] = [task.output(), task.output("stderr")];
    return { ...task, ...task.heard("exited").exit, usage, stdout, stderr };
  }

  async function close() {
    closed = true;
    await host.close();
  }

  onTestFinished(async () => {
    if (closed) return;
    for (const task of started) task.signal("SIGKILL");
    await Promise.all(started.map((task) => task.gone()));
    await close();
  });
  const cgroups = () => JSON.parse(readFileSync(`${layout.executors}/1.json`, "utf8")).cgroups;
  return { dir, layout, host, inputs, spawn, run, close, cgroups };
}

export function fixtureCommand(plan) {
  const script = fileURLToPath(new URL("fixture.ts", import.meta.url));
  return [process.execPath, "--import", "tsx", script, JSON.stringify(plan)];
}

export function startFixture(plan, descriptors = []) {
  const [program, ...args] = fixtureCommand(plan);
  const child = spawnChild(program, args, {
    stdio: ["ignore", "pipe", "inherit", ...descriptors],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  const lines = text(child.stdout).then((all) => all.split("\n").slice(0, -1));
  const ended = once(child, "exit");
  const exits = async () => (await lines).map((line) => JSON.parse(line));
  return { child, ended, exits };
}

/** The path of a root file system that is there while the suite runs. */
export function rootForSuite(suffix = "") {
  const root = `${tmpdir()}/allot-test-${randomUUID()}${suffix}`;
  beforeAll(() => void makeRoot(root));
  afterAll(() => rmSync(root, { recursive: true, force: true }));
  return root;
}

/** What the layers above would add to a task that runs in this root. */
export function inImage(rootDir, more = {}, prepared = {}) {
  const image = { rootDir, env: {}, workingDir: undefined, command: [], ...more };
  return { image: "sha256:test", prepared: { image, ...prepared } };
}

/** In every hierarchy. Others' cgroups come and go during the search, so it may complain. */
export function cgroupsNamed(prefix) {
  const args = ["/sys/fs/cgroup", "-type", "d", "-name", `${prefix}*`];
  return spawnSync("find", args, { encoding: "utf8" }).stdout.split("\n").slice(0, -1);
}
