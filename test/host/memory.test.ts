import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { chmodSync, chownSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { describe, expect, onTestFinished, test } from "vitest";
import { killUnder, removeCgroups } from "../../src/host/isolation/cgroup-files.ts";
import { findHierarchy, findOwnCgroups } from "../../src/host/isolation/own-cgroups.ts";
import { readText } from "../../src/host/system/processes.ts";
import { describeAsRoot, until } from "../support/wait.ts";
import { fixtureCommand, isAlive, openDir, sh, slowProgram, specOf, startHost } from "./support.ts";

const MIB = 2 ** 20;
const NOBODY = 65_534;
const mem = (mib) => ({ resources: { cpus: 1000, mem: mib * 1000 } });
/** dd keeps its block for as long as nothing reads it. The first byte tells that the block is full. */
const hold = (mib, then = ":") =>
  `dd if=/dev/zero bs=${mib}M count=1 2>/dev/null | { head -c 1 >/dev/null; ${then}; sleep 600; }`;
const many = (count, script) => `for i in $(seq ${count}); do ${script} & done; wait`;
const waitFor = (...files) => `until [ -e ${files.join(" -a -e ")} ]; do sleep 0.02; done`;

/** A cgroup of this size. Nothing in these tests fills more than that. */
function smallMachine(mib) {
  const v1 = findOwnCgroups().get("memory");
  const folder = `${v1?.folder ?? findHierarchy().parents[0]}/allot-test-${randomUUID()}`;
  mkdirSync(folder);
  onTestFinished(async () => {
    await until(() => killUnder([folder]), "an empty cgroup");
    removeCgroups([folder]);
  });
  writeFileSync(`${folder}/memory.${v1 ? "limit_in_bytes" : "max"}`, String(mib * MIB));
  const swap = `${folder}/memory.${v1 ? "swappiness" : "swap.max"}`;
  if (existsSync(swap)) writeFileSync(swap, "0");
  const files = openDir();
  chmodSync(files, 0o777);

  /** An executor in it, which runs these tasks in `files`. */
  function startExecutor(tasks, { become = undefined } = {}) {
    const dir = openDir();
    if (become) chownSync(dir, become, become);
    const user = become ? "nobody" : "root";
    const specs = Object.entries(tasks).map(([task, [script, more]]) =>
      specOf(sh(script), { task, user, cwd: files, ...more }),
    );
    const command = fixtureCommand({ options: { dir }, specs, become });
    const enter = 'echo $$ > "$0/cgroup.procs" && exec "$@"';
    const child = spawn("sh", ["-c", enter, folder, ...command], {
      stdio: ["ignore", "pipe", "inherit"],
    });
    const exits = {};
    createInterface(child.stdout).on("line", (line) => {
      const { task, exit } = JSON.parse(line);
      exits[task] = exit;
    });
    onTestFinished(async () => {
      const record = readText(`${dir}/executors/1.json`);
      child.kill("SIGKILL");
      const made = record ? JSON.parse(record).cgroups : [];
      await until(() => killUnder(made), "its tasks to end");
      removeCgroups(made);
    });
    const exitOf = async (task) => {
      await until(() => exits[task] ?? child.signalCode, `the end of ${task}`);
      return exits[task] ?? `the executor died of ${child.signalCode}`;
    };
    return { child, exits, exitOf };
  }
  const put = (name) => writeFileSync(`${files}/${name}`, "");
  const got = (name) => until(() => existsSync(`${files}/${name}`), name);
  return { folder, files, startExecutor, put, got };
}

/** It holds memory until it is told to end, and fails if it has lost the process that did. */
const holder = (name, mib) =>
  `mkfifo ${name}.pipe; dd if=/dev/zero bs=${mib}M count=1 of=${name}.pipe 2>/dev/null &
  exec <${name}.pipe; head -c 1 >/dev/null; : >${name}; ${waitFor("end")}; cat >/dev/null; wait $!`;
const SUCCESS = { reason: "exit", exitCode: 0 };
const SHORTAGE = {
  reason: "out-of-memory",
  exitCode: 137,
  message: expect.stringContaining("ran short of memory"),
};

describeAsRoot("on a machine that runs short of memory", "makes cgroups", () => {
  describe.each([
    { name: "with cgroups" },
    { name: "as an ordinary user, without cgroups", become: NOBODY },
  ])("$name", ({ become }) => {
    test("the largest task with no request dies, however small its processes", async () => {
      const { startExecutor, put } = smallMachine(600);
      const { exitOf } = startExecutor(
        {
          reserved: [holder("reserved", 130), mem(160)],
          modest: [holder("modest", 60)],
          hog: [`${waitFor("reserved", "modest")}; ${many(60, `sleep 0.01; ${hold(12)}`)}`],
        },
        { become },
      );
      expect(await exitOf("hog")).toEqual(SHORTAGE);
      put("end");
      expect([await exitOf("reserved"), await exitOf("modest")]).toEqual([SUCCESS, SUCCESS]);
    });

    test("the kernel makes the same choice while the executor cannot act", async () => {
      const { startExecutor, put, got, folder, files } = smallMachine(600);
      const grow = `${waitFor("go")}; ${hold(250, ": >reserved")}`;
      const { exitOf, child, exits } = startExecutor(
        {
          reserved: [grow, mem(300)],
          modest: [`echo $$ >modest.pid; ${holder("modest", 60)}`],
          hog: [`${waitFor("modest")}; ${many(24, hold(12, ": >hog$i"))}`],
        },
        { become },
      );
      for (let i = 1; i <= 24; i++) await got(`hog${i}`);
      const score = `/proc/${Number(readText(`${files}/modest.pid`))}/oom_score_adj`;
      await until(() => Number(readText(score)) < 750 && Number(readText(score)) > 0, folder);
      child.kill("SIGSTOP");
      put("go");
      await got("reserved");
      child.kill("SIGCONT");
      expect(await exitOf("hog")).toEqual(SHORTAGE);
      put("end");
      expect(await exitOf("modest")).toEqual(SUCCESS);
      expect(exits.reserved).toBeUndefined();
    });
  });

  test("a task with no request may use what is free, and caches count as free", async () => {
    const { startExecutor, put, got } = smallMachine(600);
    const cache = "dd if=/dev/zero of=cache bs=1M count=1 seek=700 && cat cache >/dev/null";
    const { exitOf } = startExecutor({ large: [`${cache}; ${holder("large", 380)}`] });
    await got("large");
    put("end");
    expect(await exitOf("large")).toEqual(SUCCESS);
  });

  test("a borrower is spared, though it is the largest", async () => {
    const { startExecutor, put } = smallMachine(600);
    const slowly = `for i in $(seq 90); do ${hold(8, ": >$i")} & ${waitFor("$i")}; done`;
    const { exitOf } = startExecutor({
      borrower: [holder("borrower", 350), { allowance: 512_000 }],
      hog: [`${waitFor("borrower")}; ${slowly}`],
    });
    expect(await exitOf("hog")).toEqual(SHORTAGE);
    put("end");
    expect(await exitOf("borrower")).toEqual(SUCCESS);
  });

  test("of two executors, only the one with the largest task stops it", async () => {
    const { startExecutor, put } = smallMachine(700);
    const first = startExecutor({ modest: [holder("modest", 50)] });
    const slowly = `for i in $(seq 90); do ${hold(8, ": >$i")} & ${waitFor("$i")}; done`;
    const second = startExecutor({ hog: [`${waitFor("modest")}; ${slowly}`] });
    expect(await second.exitOf("hog")).toEqual(SHORTAGE);
    put("end");
    expect(await first.exitOf("modest")).toEqual(SUCCESS);
  });
});

test("a task's score never reaches the executor, whose memory it shares at first", async () => {
  const own = readText("/proc/self/oom_score_adj");
  const { spawn } = startHost();
  const { path, letGo } = slowProgram();
  const slow = spawn([path]);
  const pid = await spawn(sh("echo $$; exec sleep 600")).line();
  await until(() => readText(`/proc/${pid}/oom_score_adj`) !== own, "a score");
  expect(readText("/proc/self/oom_score_adj")).toBe(own);
  letGo();
  await slow.gone();
});

describe("without cgroups", () => {
  const over = { reason: "out-of-memory", message: expect.stringContaining("limit of 32 MiB") };

  test.each([
    ["in one process", hold(64)],
    ["in many", many(8, hold(8))],
    ["in another session", `setsid sh -c '${hold(64)}' & wait`],
    ["in a daemon", `(setsid sh -c '${hold(64)}' &); sleep 600`],
  ])("a task that passes its limit %s is stopped", async (_, script) => {
    expect(await startHost({ cgroups: false }).run(sh(script), mem(32))).toMatchObject(over);
  });

  test("pages that a task's processes share count once", async () => {
    const { spawn, run } = startHost({ cgroups: false });
    const forks = `text=$(yes | head -c 8000000); ${many(16, "{ sleep 600; :; }").replace("wait", "echo; wait")}`;
    const task = spawn(sh(forks), mem(64));
    await task.shows("\n");
    for (let round = 0; round < 3; round++) {
      expect(await run(sh(many(8, hold(8))), mem(32))).toMatchObject(over);
    }
    expect(task.heard("exited")).toBeUndefined();
  });

  test("a daemon ends with its task", async () => {
    const task = startHost({ cgroups: false }).spawn(
      sh("setsid sh -c 'echo $$; exec sleep 600' &"),
    );
    const pid = Number(await task.line());
    await task.exited();
    task.signal("SIGKILL");
    await task.gone();
    expect(isAlive(pid)).toBe(false);
  });
});
