import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { basename } from "node:path";
import { describe, expect, test } from "vitest";
import { createOrphanKiller } from "../../src/host/agent/orphans.ts";
import { findTools } from "../../src/host/container/tools.ts";
import { layoutOf } from "../../src/host/folder/layout.ts";
import { readRecord } from "../../src/host/folder/roster.ts";
import { pidsUnder } from "../../src/host/isolation/cgroup-files.ts";
import { readText } from "../../src/host/system/processes.ts";
import { describeWith, until } from "../support/wait.ts";
import { CONTAINER_NEEDS } from "./image.ts";
import {
  cgroupsNamed,
  inImage,
  isAlive,
  openDir,
  rootForSuite,
  sh,
  specOf,
  startFixture,
  startHost,
} from "./support.ts";

const FOREVER = "while :; do sleep 0.02; done";

describeWith("a container", CONTAINER_NEEDS, () => {
  // The name needs quoting in a shell, and in mount options.
  const root = rootForSuite("a:b,c 'd");
  const image = (more = {}, given = {}) => inImage(root, more, given);

  test("sees only its image, its sandbox, its folders and its own processes", async () => {
    const listing = () => execFileSync("find", [root, "-printf", "%p %C@\n"], { encoding: "utf8" });
    const before = listing();
    const { run, layout, cgroups } = startHost();
    const folder = openDir();
    const script = `ls / | xargs; cat /srv/greeting; ls -d /proc/[0-9]* | wc -l
      readlink /proc/self/ns/net; echo a >mine; echo b >/tmp/b; echo c >$1/c; touch /srv/no`;
    const result = await run(sh(script, folder), image({}, { folders: [folder] }));
    const [top, greeting, processes, network] = result.stdout.split("\n");
    const added = ["dev", "etc", "proc", "sandbox", "sys", "tmp"];
    expect(top.split(" ")).toEqual([...readdirSync(root), ...added].sort());
    expect([greeting, network]).toEqual([
      "hello from the image",
      readlinkSync("/proc/self/ns/net"),
    ]);
    expect(Number(processes)).toBeLessThan(5);
    expect(result).toMatchObject({ reason: "exit", exitCode: 1 });
    expect(result.stderr).toBe("touch: /srv/no: Read-only file system\n");
    expect(readText(`${result.sandbox}/mine`) + readText(`${folder}/c`)).toBe("a\nc\n");
    expect(listing()).toBe(before);
    expect(cgroupsNamed(`${basename(cgroups()[0])}-`)).toEqual([]);
    await until(() => readdirSync(layout.containers).length === 0, "its /tmp to go");
  });

  test("reads its own limit in /sys/fs/cgroup, and cannot change it", async () => {
    const script = `cd /sys/fs/cgroup; file=$(ls memory.max memory/memory.limit_in_bytes 2>/dev/null)
      cat $file; echo 1G >$file`;
    const limited = { ...image(), resources: { cpus: 1000, mem: 48_000 } };
    const { stdout, stderr } = await startHost().run(sh(script), limited);
    expect(stdout).toBe(`${48 * 2 ** 20}\n`);
    expect(stderr).toContain("Read-only file system");
  });

  test("honours the image's environment, directory and command", async () => {
    const { run } = startHost({ koffi: false });
    const own = {
      env: { PATH: "/nowhere:/bin", A: "image", B: "image" },
      workingDir: "/srv",
      command: sh("echo $PATH $A $B $HOME $ALLOT_SANDBOX $PWD"),
    };
    const given = { ...image(own), sharedEnv: { PATH: "/usr/bin", B: "job" } };
    expect((await run([], given)).stdout).toBe("/nowhere:/bin image job /sandbox /sandbox /srv\n");
    expect((await run(["pwd"], { ...given, cwd: "." })).stdout).toBe("/sandbox\n");
    expect((await run(["pwd"], { ...given, cwd: "/opt" })).stdout).toBe("/opt\n");
    expect((await run(["pwd"], image({ workingDir: "/new" }))).stdout).toBe("/new\n");
  });

  test("runs as its user, with no privilege", async () => {
    const script = "id -u; grep CapEff /proc/self/status; touch a /tmp/a; echo ok >/dev/stderr";
    const result = await startHost().run(sh(script), { ...image(), user: "nobody" });
    expect(result).toMatchObject({ stdout: "65534\nCapEff:\t0000000000000000\n", stderr: "ok\n" });
  });

  test("lets a readiness command in, with the task's user and files", async () => {
    const { spawn, host } = startHost();
    const task = spawn(["sleep", "600"], { ...image(), user: "nobody", env: { A: "own" } });
    const within = () => host.commandWithin(task.ref, sh("echo $A $(id -u) $(cat /srv/greeting)"));
    const [program, ...args] = await until(within, "the container");
    expect(String(execFileSync(program, args))).toBe("own 65534 hello from the image\n");
  });

  test("says why it cannot start, and leaves nothing", async () => {
    const { run, layout } = startHost();
    const cases = [
      [["bash"], image(), { reason: "not-found", exitCode: 127 }],
      [["/usr/bin/env"], image(), { reason: "not-found", exitCode: 127 }],
      [[], image(), { reason: "not-found" }],
      [["/srv/greeting"], image(), { reason: "not-executable", exitCode: 126 }],
      [[], { ...image(), script: Buffer.from("#!/bin/bash\n") }, { reason: "not-executable" }],
      [["true"], { ...image(), cwd: "/usr/lib/apt" }, { reason: "no-cwd" }],
      [["true"], { image: "sha256:0" }, { reason: "no-image" }],
      [
        ["true"],
        image({}, { folders: [`${root}/missing`] }),
        { reason: "spawn-failed", message: expect.stringContaining("missing") },
      ],
    ];
    for (const [command, more, exit] of cases) expect(await run(command, more)).toMatchObject(exit);
    await until(() => readdirSync(layout.containers).length === 0, "the bundles to go");
    const without = startHost({ tools: { ...findTools(), runc: undefined } });
    expect((await without.run(["true"], image())).message).toContain("runc is not installed");
  });

  test("is measured, and ends when it passes its memory limit", async () => {
    const { run } = startHost();
    const hog = sh("head -c 40000000 /dev/zero >/dev/shm/a; true");
    const within = await run(hog, { ...image(), resources: { cpus: 1000, mem: 100_000 } });
    expect(within.exitCode).toBe(0);
    expect(within.usage.peakMemBytes).toBeGreaterThan(40e6);
    expect(within.usage.cpuMs).toBeGreaterThan(0);
    const over = await run(sh("tail /dev/zero; true"), {
      ...image(),
      resources: { cpus: 1000, mem: 32_000 },
    });
    expect(over).toMatchObject({ reason: "out-of-memory", exitCode: 137 });
    const tiny = await run(["true"], { ...image(), resources: { cpus: 1000, mem: 500 } });
    expect(tiny.reason).toBe("out-of-memory");
  });

  test("is frozen, thawed, and killed while frozen", async () => {
    const { spawn, cgroups, host } = startHost();
    const task = spawn(sh("while :; do echo tick; sleep 0.01; done"), image());
    const states = () =>
      cgroupsNamed(`${basename(cgroups()[0])}-`).map(
        (folder) => `${readText(`${folder}/freezer.state`)} ${readText(`${folder}/cgroup.events`)}`,
      );
    const frozen = () => until(() => /FROZEN|frozen 1/.test(states().join()), "the freeze");
    task.perform("freeze");
    await frozen();
    const names = host.pidsOf(task.ref).map((pid) => readText(`/proc/${pid}/comm`));
    expect(names).not.toContain("runc\n");
    expect(names.length).toBeGreaterThan(0);
    const { length } = task.output();
    task.perform("thaw");
    await until(() => task.output().length > length + 20, "more ticks");
    task.perform("freeze");
    await frozen();
    task.signal("SIGKILL");
    expect((await task.exited()).exit).toMatchObject({ reason: "signal", exitCode: 137 });
  });

  test("reads a pipe, and has a terminal", async () => {
    const { spawn } = startHost();
    const piped = spawn(["wc", "-c"], { ...image(), stdin: {} });
    await piped.type("x".repeat(300_000), { isLast: true });
    expect(await piped.line()).toBe("300000");

    const terminal = { rows: 24, columns: 80 };
    const script = `stty size; read line; trap 'stty size' WINCH; echo "got $line"; ${FOREVER}`;
    const task = spawn(sh(script), { ...image(), user: "nobody", stdin: { terminal } });
    await task.type("early\r");
    await task.shows(/got early\r\n/);
    expect(task.output().split("\r\n").sort()).toEqual(["", "24 80", "early", "got early"]);
    await task.type("", { size: { rows: 50, columns: 132 } });
    await task.shows(/50 132\r\n/);
    await task.type("\x03");
    expect((await task.exited()).exit.exitCode).toBe(130);
  });

  test("ends its shell when it is cancelled, or its client has gone", async () => {
    const { spawn } = startHost({ clientLimits: { silenceMs: 1500, hangUpGraceMs: 60_000 } });
    const shell = { ...image(), stdin: { terminal: { rows: 24, columns: 80 } } };
    const [cancelled, left] = [spawn(["sh"], shell), spawn(["sh"], shell)];
    await cancelled.type("echo $((6 * 7))\r");
    await cancelled.shows(/42/);
    cancelled.signal("SIGTERM");
    expect((await cancelled.exited()).exit.exitCode).toBe(129);
    expect((await left.exited()).exit).toMatchObject({ reason: "client-gone", exitCode: 129 });
  });

  describe.each(["an init", "no init"])("with %s", (which) => {
    const start = () => {
      const tools = findTools();
      if (which === "no init") return startHost({ tools: { ...tools, init: undefined } });
      return startHost({ tools });
    };

    test("runs a script that names no interpreter", async () => {
      const script = Buffer.from("echo $1; exit 7");
      const result = await start().run(["arg"], { ...image(), script });
      expect(result).toMatchObject({ reason: "exit", exitCode: 7, stdout: "arg\n" });
    });

    test.each([
      ["SIGTERM", 143],
      ["SIGKILL", 137],
      ["SIGUSR1", 138],
    ])("dies of %s, even as it starts", async (signal, exitCode) => {
      const task = start().spawn(["sleep", "600"], image());
      task.signal(signal);
      expect((await task.exited()).exit).toMatchObject({ reason: "signal", exitCode });
    });

    test("lets a process finish its grace after its parent has died", async () => {
      const child = `trap 'sleep 0.2; echo saved; exit' TERM; echo up; ${FOREVER}`;
      const task = start().spawn(sh('sh -c "$1"; echo went on', child), image());
      await task.line();
      task.signal("SIGTERM");
      await task.gone();
      expect([task.output(), task.heard("exited").exit.exitCode]).toEqual(["up\nsaved\n", 143]);
    });

    test("saves to its checkpoint folder on SIGUSR1", async () => {
      const checkpointDir = openDir();
      const script = `trap 'echo 5 >$1/step; exit 75' USR1; echo up; ${FOREVER}`;
      const more = { ...image({}, { checkpointDir }), checkpoints: { by: "signal" } };
      const task = start().spawn(sh(script, checkpointDir), more);
      await task.line();
      task.signal("SIGUSR1");
      expect((await task.exited()).exit).toEqual({ reason: "exit", exitCode: 75 });
      expect(readText(`${checkpointDir}/step`)).toBe("5\n");
    });
  });

  test("leaves no process, mount, cgroup or folder after its executor's death", async () => {
    const dir = openDir();
    const layout = layoutOf(dir);
    const spec = specOf(sh("touch /tmp/a up; setsid sleep 600 & sleep 600"), image());
    const { child, ended } = startFixture({ options: { dir }, specs: [spec] });
    await until(() => existsSync(`${layout.sandboxes}/test-${spec.task}/up`), "the container");
    const record = readRecord(layout, 1);
    const pids = pidsUnder(record.cgroups[0]);
    expect(pids.length).toBeGreaterThan(1);
    child.kill("SIGKILL");
    await ended;
    await until(createOrphanKiller(layout, record, []), "the sweep");
    await until(() => !pids.some(isAlive), "its processes to end");
    expect(cgroupsNamed(basename(record.cgroups[0]))).toEqual([]);
    expect(readdirSync(layout.containers)).toEqual([]);
    expect(readFileSync("/proc/self/mountinfo", "utf8")).not.toContain(dir);
  });
});
