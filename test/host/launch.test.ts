import { execFile } from "node:child_process";
import {
  closeSync,
  existsSync,
  openSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { userInfo } from "node:os";
import { promisify } from "node:util";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { nameOfTask } from "../../src/host/folder/layout.ts";
import { isSharingSafe } from "../../src/host/launch/clone.ts";
import { loadLibc } from "../../src/host/system/libc.ts";
import { seed, tempDir, until } from "../support/wait.ts";
import {
  fixtureCommand,
  isAlive,
  sh,
  slowProgram,
  specOf,
  startFixture,
  startHost,
} from "./support.ts";

function program(text, mode = 0o755) {
  const path = `${tempDir()}/program`;
  writeFileSync(path, text, { mode });
  return path;
}

describe.each([
  { name: "clone", koffi: true },
  { name: "child_process", koffi: false },
])("launching through $name", ({ koffi }) => {
  const start = (options = {}) => startHost({ koffi, ...options });

  test("reports the exit code and keeps both streams", async () => {
    const { run, inputs } = start();
    const result = await run(sh("echo hi; echo oops >&2; exit 7"));
    expect(result).toMatchObject({ reason: "exit", exitCode: 7, stdout: "hi\n", stderr: "oops\n" });
    expect(inputs).toMatchObject([
      { type: "exited", lingering: false },
      { type: "gone", stdoutBytes: 3, stderrBytes: 5 },
    ]);
    expect(statSync(result.log("stdout")).mode & 0o777).toBe(0o600);
  });

  test("reports a signal as 128 + N", async () => {
    const result = await start().run(sh("kill -PIPE $$"));
    expect(result).toMatchObject({ reason: "signal", exitCode: 141, message: "killed by SIGPIPE" });
  });

  test("tells a real-time signal from an exit", async () => {
    const { run } = start();
    const killed = { reason: "signal", exitCode: 163, message: "killed by signal 35", stderr: "" };
    expect(await run(sh("kill -35 $$"))).toMatchObject(killed);
    expect(await run(sh("kill -35 -$$"))).toMatchObject(killed);
    expect(await run(sh("exit 163"))).toMatchObject({ reason: "exit", exitCode: 163 });
  });

  test("signals the program itself, even as it starts", async () => {
    const { spawn } = start({ cgroups: false });
    for (const signal of ["SIGTERM", "SIGUSR1"]) {
      const task = spawn(["sleep", "600"]);
      task.signal(signal);
      expect((await task.exited()).exit.message).toBe(`killed by ${signal}`);
    }
    const task = start().spawn(sh('trap "exit 9" TERM; echo; while :; do sleep 0.02; done'));
    await task.shows("\n");
    task.signal("SIGTERM");
    expect((await task.exited()).exit).toEqual({ reason: "exit", exitCode: 9 });
  });

  test("passes on variables that a shell would change", async () => {
    const env = { "a.b": "1", "-c": "2", IFS: "3", PWD: "/4", "BASH_FUNC_f%%": "() { :\n}" };
    const { stdout } = await start().run(["printenv", "--", ...Object.keys(env)], { env });
    expect(stdout).toBe(`${Object.values(env).join("\n")}\n`);
  });

  test("passes arguments untouched", async () => {
    const args = ["", "a b", "$HOME", "*", "'\"\\", "two\nlines", "é😀", "-n", "x".repeat(100_000)];
    const { stdout } = await start().run(["printf", "%s\\0", ...args]);
    expect(stdout.split("\0").slice(0, -1)).toEqual(args);
  });

  test("gives exactly the task's environment", async () => {
    const { run } = start();
    const { stdout, sandbox } = await run(["env"], {
      sharedEnv: { A: "shared", "odd.name": "x=y" },
      env: { A: "own", ALLOT_SANDBOX: "/" },
      gpus: [1, 2],
    });
    expect(stdout.trim().split("\n").sort()).toEqual([
      "A=own",
      `ALLOT_SANDBOX=${sandbox}`,
      "CUDA_DEVICE_ORDER=PCI_BUS_ID",
      "CUDA_VISIBLE_DEVICES=1,2",
      `HOME=${userInfo().homedir}`,
      expect.stringMatching(/^PATH=.*\/usr\/bin/),
      expect.stringMatching(/^TMPDIR=.*\/tmp\/\w+$/),
      `USER=${userInfo().username}`,
      "odd.name=x=y",
    ]);
    expect((await run(["printenv", "CUDA_VISIBLE_DEVICES"])).stdout).toBe("\n");
  });

  test("gives each task an empty TMPDIR of its own, and removes it", async () => {
    const { run, layout } = start();
    const messy = 'mkdir "$TMPDIR/d"; touch "$TMPDIR/d/f"; chmod 500 "$TMPDIR/d"';
    const paths = new Set();
    for (const work of ["true", "true", messy, 'rm "$(mktemp)"', 'rmdir "$TMPDIR"', "true"]) {
      const script = `stat -c '%n %a' "$TMPDIR"; ls -A "$TMPDIR"; ${work}`;
      const { stdout, exitCode } = await run(["sh", "-c", script]);
      const [path, mode] = stdout.split(" ");
      expect([mode, exitCode, existsSync(path)], work).toEqual(["700\n", 0, false]);
      paths.add(path);
    }
    expect(paths.size).toBe(6);
    await until(() => readdirSync(layout.temporary).length === 0, "what they left to go");
    expect((await run(["printenv", "TMPDIR"], { sharedEnv: { TMPDIR: "/x" } })).stdout).toBe(
      "/x\n",
    );
  });

  test("gives a session, a sandbox and no input", async () => {
    const script = "echo $$; cut -d' ' -f6 /proc/$$/stat; pwd; readlink /proc/$$/fd/0";
    const { stdout, sandbox } = await start().run(sh(script));
    const [pid, ...rest] = stdout.trim().split("\n");
    expect(rest).toEqual([pid, sandbox, "/dev/null"]);
  });

  test("passes on no descriptor, not even one that the executor inherited", async () => {
    const [dir, file] = [tempDir(), openSync(program(""), "r")];
    const spec = specOf(sh("readlink /proc/$$/fd/*"), {
      stdout: `${dir}/out`,
      stderr: `${dir}/out`,
    });
    const { ended } = startFixture({ options: { dir, koffi }, specs: [spec] }, [
      ...Array(40).fill("ignore"),
      file,
    ]);
    closeSync(file);
    await ended;
    const open = readFileSync(`${dir}/out`, "utf8").trim().split("\n");
    expect(open.filter((path) => path !== "/dev/null")).toEqual([`${dir}/out`, `${dir}/out`]);
  });

  test("looks for the program on the task's own PATH", async () => {
    const [first, second] = [program("", 0o644), program("#!/bin/sh\necho found")];
    const PATH = [first, second].map((path) => path.replace("/program", "")).join(":");
    const { run } = start();
    expect((await run(["program"], { env: { PATH } })).stdout).toBe("found\n");
    expect(await run(["ls"], { env: { PATH } })).toMatchObject({ reason: "not-found" });
  });

  test("runs a script, with or without a #! line, and leaves no copy", async () => {
    const { run } = start();
    for (const text of ['#!/bin/sh\necho "$1"', 'echo "$1"']) {
      const { stdout, sandbox } = await run(["a b"], { script: Buffer.from(text) });
      expect(stdout).toBe("a b\n");
      expect(existsSync(sandbox)).toBe(false);
    }
  });

  test("says why a task cannot start", async () => {
    const { run } = start();
    const crlf = { script: Buffer.from("#!/bin/sh\r\ntrue\r\n") };
    const missing = `${tempDir()}/missing`;
    const pipe = `${tempDir()}/pipe`;
    await run(["mkfifo", pipe]);
    for (const [command, more, reason, exitCode, message] of [
      [["no-such-program"], {}, "not-found", 127, /no-such-program: command not found/],
      [["echo hi"], {}, "not-found", 127, /sh -c/],
      [[missing], {}, "not-found", 127, /no such file/],
      [[], {}, "not-found", 127, /empty/],
      [[program("true", 0o644)], {}, "not-executable", 126, /chmod/],
      [["/usr"], {}, "not-executable", 126, /is a directory/],
      [[program("#!/no/such\n")], {}, "not-executable", 126, /bad interpreter "\/no\/such"/],
      [[], crlf, "not-executable", 126, /Windows line endings/],
      [["true"], { cwd: missing }, "no-cwd", undefined, /does not exist.*--cwd sandbox/],
      [["true"], { cwd: missing, stdout: "out" }, "no-cwd", undefined, /does not exist/],
      [["true"], { stdout: `${program("")}/out` }, "no-output", undefined, /program\/out/],
      [["true"], { stdout: pipe }, "no-output", undefined, /pipe/],
      [["true"], { stdout: "/dev/stdout" }, "no-output", undefined, /executor's own/],
      [["echo", "a\0b"], {}, "spawn-failed", undefined, /NUL/],
      [["true"], { env: { "A=B": "" } }, "spawn-failed", undefined, /A=B/],
      [["true", "x".repeat(3e6)], {}, "spawn-failed", undefined, /too long/],
      [["true"], { user: "no-such-user" }, "no-user", undefined, /user|only the tasks/],
    ]) {
      const result = await run(command, more);
      expect([result.reason, result.exitCode, result.message]).toEqual([
        reason,
        exitCode,
        expect.stringMatching(message),
      ]);
    }
    expect(existsSync(missing)).toBe(false);
  });

  test("writes to named files, sharing one if both streams name it", async () => {
    const { run } = start();
    const cwd = tempDir();
    const more = { cwd, stdout: "new/out", stderr: `${cwd}/new/./out` };
    const command = sh("echo 1; echo 2 >&2; echo 3");
    await run(command, more);
    const { usage } = await run(command, more);
    expect(usage).toMatchObject({ stdoutBytes: 0, stderrBytes: 0 });
    await run(["echo", "4"], { ...more, append: true });
    expect(readFileSync(`${cwd}/new/out`, "utf8")).toBe("1\n2\n3\n4\n");
  });

  test("shares the process with other executors, and with Node's own children", async () => {
    const hosts = [start(), start()];
    const codes = Array.from({ length: 20 }, (_, index) => index + 1);
    const nodes = codes.map((code) => promisify(execFile)("sh", ["-c", `exit ${code}`]));
    const theirs = Promise.all(nodes.map((child) => child.catch((error) => error.code)));
    const ours = await Promise.all(codes.map((code) => hosts[code % 2].run(sh(`exit ${code}`))));
    expect(ours.map(({ exitCode }) => exitCode)).toEqual(codes);
    expect(await theirs).toEqual(codes);
  });
});

test("a file that is no program for this machine is not executable", async () => {
  const result = await startHost().run([program("\x7fELF\0\0\0")]);
  expect(result).toMatchObject({ reason: "not-executable", exitCode: 126 });
});

test("a script with no #! line may itself exit with 126", async () => {
  const result = await startHost().run([program("exit 126")]);
  expect(result).toMatchObject({ reason: "exit", exitCode: 126 });
});

test("a program that is slow to load holds up no other task", async () => {
  const { run, spawn } = startHost();
  const { path, letGo } = slowProgram();
  const slow = spawn([path]);
  expect((await run(["true"])).exitCode).toBe(0);
  expect(slow.heard("exited")).toBeUndefined();
  letGo();
  expect((await slow.exited()).exit).toEqual({ reason: "exit", exitCode: 0 });
});

test("a task starts with no signal blocked or ignored", async () => {
  const { stdout } = await startHost().run(["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]);
  expect(stdout).toMatch(/^SigBlk:\t0+\nSigIgn:\t0+\n$/);
});

test("arguments and variables of any size and text arrive whole", async () => {
  const { run } = startHost();
  const repeated = fc
    .tuple(fc.string({ unit: "binary", maxLength: 3 }), fc.nat(9000))
    .map(([text, times]) => text.replaceAll("\0", "").repeat(times));
  const property = fc.asyncProperty(fc.array(repeated, { maxLength: 4 }), async (texts) => {
    const env = Object.fromEntries(texts.map((text, at) => [`V${at}`, text]));
    const variables = Object.keys(env).map((name) => `"$${name}"`);
    const script = `printf '%s\\0' . "$@" ${variables.join(" ")}`;
    const { stdout } = await run(sh(script, ...texts), { env });
    expect(stdout).toBe([".", ...texts, ...texts, ""].join("\0"));
  });
  await fc.assert(property, { seed: seed(), numRuns: 15 });
});

test.each([
  ["4.18.0-553.el8", false],
  ["5.15.0-91-generic", false],
  ["5.16-rc1", true],
  ["6.1.0", true],
])("on Linux %s, another user's child may share memory: %s", (release, isSafe) => {
  expect(isSharingSafe(release)).toBe(isSafe);
});

test("where memory cannot be made executable, tasks start all the same", async () => {
  const dir = tempDir();
  const specs = [
    specOf(sh("exit 7"), { task: "plain" }),
    specOf(["true"], { task: "shell", stdin: { terminal: { rows: 24, columns: 80 } } }),
  ];
  const exits = await startFixture({ options: { dir }, specs, noCode: true }).exits();
  expect(Object.fromEntries(exits.map(({ task, exit }) => [task, exit]))).toEqual({
    plain: { reason: "exit", exitCode: 7 },
    shell: { reason: "spawn-failed", message: expect.stringContaining("lacks the fast launcher") },
  });
});

test("a stream of short tasks leaves the event loop free", async () => {
  const { host } = startHost();
  let [ended, mostInOneTurn, inThisTurn] = [0, 0, 0];
  const next = (slot) => host.perform({ type: "spawn", process: specOf(["true"], { slot }) });
  host.attach(({ type }) => {
    if (type !== "gone") return;
    if (inThisTurn++ === 0) setImmediate(() => (inThisTurn = 0));
    mostInOneTurn = Math.max(mostInOneTurn, inThisTurn);
    if (++ended <= 192) next(`${ended % 8}`);
  });
  for (let slot = 0; slot < 8; slot++) next(`${slot}`);
  await until(() => ended === 200, "all tasks");
  // Each slot's child may be collected at a signal, at the end of the turn, and by the sweep.
  expect(mostInOneTurn).toBeLessThanOrEqual(3 * 8);
});

test("output cannot go to the executor's terminal, under any name", async () => {
  const dir = tempDir();
  symlinkSync("/dev/tty", `${dir}/link`);
  const specs = [specOf(["echo", "written"], { stdout: `${dir}/link` })];
  const { stdout } = await startHost().run(fixtureCommand({ options: { dir }, specs }), {
    cwd: process.cwd(),
    stdin: { terminal: { rows: 24, columns: 80 } },
  });
  expect(stdout).toContain("it is the executor's own terminal");
});

test("a status that something else collected is unknown", async () => {
  const task = startHost().spawn(sh("echo $$; exec sleep 600"));
  const pid = Number(await task.line());
  process.kill(pid, "SIGKILL");
  expect(loadLibc().waitpid(pid, null, 0)).toBe(pid);
  expect((await task.exited()).exit).toEqual({ reason: "unknown", message: expect.any(String) });
});

describe.each([{ cgroups: true }, { cgroups: false }])("with cgroups: $cgroups", (options) => {
  test("a task is gone only when its last process is", async () => {
    // `timeout` makes a process group of its own.
    const script = `timeout 600 sh -c 'trap "echo term" TERM; echo $$; while :; do sleep 1; done' &`;
    const task = startHost(options).spawn(sh(script));
    expect(await task.exited()).toMatchObject({ exit: { exitCode: 0 }, lingering: true });
    const pid = Number(await task.line());
    task.signal("SIGTERM");
    await until(() => task.output().includes("term"), "the trap");
    expect(task.heard("gone")).toBeUndefined();
    task.signal("SIGKILL");
    await task.gone();
    expect(isAlive(pid)).toBe(false);
  });

  test("a task that is signalled as it starts hears it", async () => {
    const { spawn } = startHost(options);
    const tasks = Array.from({ length: 10 }, () => {
      const task = spawn(["sleep", "600"]);
      task.signal("SIGTERM");
      return task;
    });
    for (const task of tasks) expect((await task.exited()).exit.exitCode).toBe(143);
  });

  test("SIGUSR1 reaches only the first process", async () => {
    const task = startHost(options).spawn(sh('trap "exit 75" USR1; sleep 600 & echo $!; wait'));
    const child = Number(await task.line());
    task.signal("SIGUSR1");
    expect(await task.exited()).toMatchObject({ exit: { exitCode: 75 }, lingering: true });
    expect(isAlive(child)).toBe(true);
  });

  test.each(["SIGTERM", "SIGKILL"])("a task freezes, thaws, and ends on %s", async (signal) => {
    const { spawn, run } = startHost(options);
    const task = spawn(sh("(while :; do echo; sleep 0.005; done) & wait"));
    const clock = spawn(sh("while :; do echo; sleep 0.005; done"));
    const ticks = (of, count) => {
      const from = of.output().length;
      return until(() => of.output().length >= from + count, "progress");
    };
    await ticks(task, 1);
    task.perform("freeze");
    await ticks(clock, 2);
    const frozen = task.output();
    await ticks(clock, 8);
    expect(task.output()).toBe(frozen);
    task.perform("thaw");
    await ticks(task, 2);
    task.perform("freeze");
    task.signal(signal);
    await task.gone();
    task.perform("freeze");
    expect((await run(["true"])).exitCode).toBe(0);
  });

  test("silent tasks leave nothing behind, and others keep what they wrote", async () => {
    const { run, layout } = startHost(options);
    const slot = { slot: "one" };
    await run(["true"], slot);
    const writer = await run(sh("echo kept > file; echo said"), slot);
    await run(sh("chmod 777 ."), slot);
    const looker = await run(sh('test -z "$(ls -A)" && test "$(stat -c %a .)" = 700'), slot);
    await run(sh("touch a; rm a"), slot);
    await run(["true"], slot);
    await until(() => readdirSync(layout.logs).length === 1, "the spare files to go");
    expect(looker).toMatchObject({ exitCode: 0, stdout: "" });
    expect(readFileSync(`${writer.sandbox}/file`, "utf8")).toBe("kept\n");
    expect(writer.output()).toBe("said\n");
    expect(readdirSync(layout.sandboxes)).toEqual([nameOfTask(writer.ref)]);
    expect(readdirSync(layout.logs)).toEqual([`${nameOfTask(writer.ref)}.stdout`]);
  });
});

test("a task with an earlier task's id starts with nothing of it", async () => {
  const dir = tempDir();
  const first = startHost({ dir });
  await first.run(sh("touch old; echo old"), { task: "same" });
  await first.close();
  const { stdout } = await startHost({ dir }).run(sh("ls; echo new"), { task: "same" });
  expect(stdout).toBe("new\n");
});

test("any task id stays text in a path", async () => {
  const { run, layout } = startHost();
  for (const task of ["../../up", "a/b", "..", "", "é\n\0", "😀".repeat(63)]) {
    const { stdout } = await run(["pwd"], { task, framework: ".." });
    expect(stdout).toMatch(new RegExp(`^${layout.sandboxes}/[^/\n]+\n$`));
  }
});

test("different tasks never share a name", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "-", "_", ".", "/", "_002f"), maxLength: 3 });
  const ref = fc.record({ framework: text, task: text });
  const distinct = fc.uniqueArray(ref, {
    minLength: 100,
    selector: (each) => JSON.stringify(each),
  });
  const property = fc.property(distinct, fc.constantFrom("", "x".repeat(220)), (refs, padding) => {
    const names = refs.map((each) => nameOfTask({ ...each, task: padding + each.task }));
    expect(new Set(names).size).toBe(refs.length);
  });
  fc.assert(property, { seed: seed(), numRuns: 20 });
});
