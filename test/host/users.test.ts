import { execFileSync } from "node:child_process";
import {
  chmodSync,
  chownSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { describe, expect, test } from "vitest";
import { openAgentDir } from "../../src/host/agent/agent-dir.ts";
import { layoutOf, placeShared } from "../../src/host/folder/layout.ts";
import { pidsUnder } from "../../src/host/isolation/cgroup-files.ts";
import { orUndefined } from "../../src/host/system/errors.ts";
import { readText } from "../../src/host/system/processes.ts";
import { describeAsRoot, tempDir, until } from "../support/wait.ts";
import {
  fixtureCommand,
  openDir,
  sh,
  slowProgram,
  specOf,
  startFixture,
  startHost,
} from "./support.ts";

const id = (flag, user) => execFileSync("id", [flag, user], { encoding: "utf8" }).trim();
const nobody = { user: "nobody" };
const credentials = () => [
  readFileSync("/proc/self/status", "utf8").match(/^[UG]id:.*/gm),
  process.getgroups(),
];

/** By task, from an executor that sees these texts in place of the machine's own files. */
async function exitsWith(files, specs, options = {}) {
  const dir = openDir();
  const mounts = Object.entries(files).map(([path, text], at) => {
    writeFileSync(`${dir}/${at}`, text);
    return `mount --bind "$FROM/${at}" ${path}`;
  });
  const fixture = fixtureCommand({ options: { dir: `${dir}/agent`, ...options }, specs });
  const script = [...mounts, 'exec "$@"'].join(" && ");
  const { stdout } = await startHost().run(["unshare", "--mount", ...sh(script, ...fixture)], {
    cwd: process.cwd(),
    env: { FROM: dir },
  });
  const exits = stdout
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));
  return Object.fromEntries(exits.map(({ task, exit }) => [task, exit]));
}

describeAsRoot("other users' tasks", "changes user", () => {
  describe.each([{ koffi: true }, { koffi: false }])("with koffi: $koffi", (options) => {
    test("have their user's ids, and nothing of root's", async () => {
      const before = credentials();
      const script = "id -G; echo $USER; grep -E '^([UG]id|CapPrm|CapEff)' /proc/$$/status";
      const { stdout } = await startHost(options).run(sh(script), nobody);
      const four = (flag) => `\t${id(flag, "nobody")}`.repeat(4);
      expect(stdout.trim().split("\n")).toEqual([
        id("-G", "nobody"),
        "nobody",
        `Uid:${four("-u")}`,
        `Gid:${four("-g")}`,
        "CapPrm:\t0000000000000000",
        "CapEff:\t0000000000000000",
      ]);
      expect(credentials()).toEqual(before);
    });

    test("have their user's groups, for their output too", async () => {
      const [team, gid] = [openDir(), 54_321];
      chownSync(team, 0, gid);
      chmodSync(team, 0o770);
      const specs = ["nobody", "daemon"].map((user) =>
        specOf(["id", "-G"], { user, task: user, stdout: `${team}/${user}` }),
      );
      const files = { "/etc/group": `team:x:${gid}:nobody\n` };
      expect(await exitsWith(files, specs, options)).toMatchObject({
        nobody: { exitCode: 0 },
        daemon: { reason: "no-output" },
      });
      expect(readFileSync(`${team}/nobody`, "utf8")).toBe(`${id("-g", "nobody")} ${gid}\n`);
    });

    test("get their whole environment, their script and their own files", async () => {
      const { run } = startHost(options);
      const env = { LD_LIBRARY_PATH: "/a b", TMPDIR: "/c", PLAIN: "d" };
      const printed = await run(["printenv", ...Object.keys(env)], { ...nobody, env });
      expect(printed.stdout).toBe("/a b\n/c\nd\n");
      const script = Buffer.from("#!/bin/sh\necho hi >> /dev/stderr; echo out");
      const result = await run([], { ...nobody, script, stdout: "deep/out" });
      expect(result).toMatchObject({ exitCode: 0, stderr: "hi\n" });
      expect(statSync(`${result.sandbox}/deep/out`).uid).toBe(Number(id("-u", "nobody")));
      expect(await run(["./missing"], nobody)).toMatchObject({ reason: "not-found" });
      const roots = `${openDir()}/program`;
      writeFileSync(roots, "#!/bin/sh\necho ran", { mode: 0o700 });
      expect(await run([roots], nobody)).toMatchObject({ exitCode: 126, stdout: "" });
    });

    test("cannot read the agent's files, or another user's", async () => {
      const { run, dir, layout } = startHost(options);
      openAgentDir(dir).release();
      const theirs = await run(sh("echo secret | tee file"), { user: "daemon" });
      const files = [`${theirs.sandbox}/file`, theirs.log("stdout"), `${dir}/agent.json`];
      const { stdout, stderr } = await run(
        ["cat", ...files, `${layout.executors}/1.tasks`],
        nobody,
      );
      expect(stdout).toBe("");
      expect(stderr.match(/Permission denied/g)).toHaveLength(4);
      expect((await run(["ls"], { ...nobody, cwd: theirs.sandbox })).reason).toBe("no-cwd");
    });

    test("cannot make the agent write for them", async () => {
      const { run } = startHost(options);
      const dir = openDir();
      writeFileSync(`${dir}/roots`, "intact", { mode: 0o664 });
      symlinkSync(`${dir}/roots`, `${dir}/link`);
      for (const name of ["roots", "link", "new/file"]) {
        const result = await run(["echo"], { ...nobody, stdout: `${dir}/${name}` });
        expect(result.reason).toBe("no-output");
      }
      expect(readFileSync(`${dir}/roots`, "utf8")).toBe("intact");
      expect(existsSync(`${dir}/new`)).toBe(false);
    });

    test("cannot reach the executor's memory or open files through a link for output", async () => {
      const { run, spawn, layout } = startHost(options);
      const theirs = spawn(sh("echo intact; exec sleep 600"), { user: "daemon" });
      await theirs.line();
      const held = [theirs.log("stdout"), `${layout.executors}/1.tasks`];
      const fds = readdirSync("/proc/self/fd").filter((fd) =>
        held.includes(orUndefined(() => readlinkSync(`/proc/self/fd/${fd}`))),
      );
      expect(fds).toHaveLength(2);
      for (const target of ["mem", ...fds.map((fd) => `fd/${fd}`)]) {
        const stdout = `${openDir()}/link`;
        symlinkSync(`/proc/self/${target}`, stdout);
        expect(await run(["echo"], { ...nobody, stdout })).toMatchObject({
          reason: "no-output",
          // With the fast launcher, the process that opens it has none of those descriptors.
          message: expect.stringContaining(
            target === "mem" || options.koffi === false ? "EACCES" : "ENOENT",
          ),
        });
      }
      expect(theirs.output()).toBe("intact\n");
    });
  });

  test("are refused for a user that does not exist, or is only a number", async () => {
    const { run } = startHost();
    for (const user of ["no-such-user", "0", "--help", ""]) {
      expect((await run(["true"], { user })).reason).toBe("no-user");
    }
  });

  test("are refused for root by another name, and where a user could trace the executor", async () => {
    const more = "toor:x:0:0::/:/bin/sh\nminus:x:4294967295:1::/:/bin/sh\n";
    const files = {
      "/etc/passwd": more + readFileSync("/etc/passwd", "utf8"),
      "/proc/sys/fs/suid_dumpable": "1\n",
    };
    const users = ["toor", "minus", "nobody", "root"];
    const specs = users.map((user) => specOf(["true"], { user, task: user }));
    expect(await exitsWith(files, specs)).toEqual({
      toor: { reason: "no-user", message: expect.stringContaining("root by another name") },
      minus: { reason: "no-user", message: expect.stringContaining("no valid uid") },
      nobody: { reason: "no-user", message: expect.stringContaining("suid_dumpable") },
      root: { reason: "exit", exitCode: 0 },
    });
  });

  test("inherit no folder, file or cgroup from another user's, even in the same slot", async () => {
    const { run } = startHost();
    const script = "stat -Lc %U:%i . /dev/stderr; grep -E 'pids|^0::/.' /proc/self/cgroup";
    const seen = async (user) => (await run(sh(script), { user, slot: "one" })).stdout.split("\n");
    const [first, other, again] = [
      await seen("daemon"),
      await seen("nobody"),
      await seen("daemon"),
    ];
    expect(other.slice(0, 2)).toEqual(Array(2).fill(expect.stringMatching(/^nobody:/)));
    expect(other.filter((line) => line !== "" && first.includes(line))).toEqual([]);
    expect(again[2]).toBe(first[2]);
  });

  test("cannot harm the executor, or read its memory, while they start", async () => {
    const { run, spawn, cgroups } = startHost();
    const { path, letGo } = slowProgram();
    const held = spawn([path], nobody);
    const uid = id("-u", "nobody");
    const isTheirs = (pid) => readText(`/proc/${pid}/status`)?.includes(`Uid:\t${uid}\t${uid}`);
    const pid = await until(() => pidsUnder(cgroups()[0]).find(isTheirs), "a child of that user");
    expect(readlinkSync(`/proc/${pid}/exe`)).toBe(process.execPath);

    const script = "cat /proc/$1/environ /proc/$1/mem /proc/$1/maps; kill -0 $2; kill -STOP $1";
    const { stdout, stderr, exitCode } = await run(sh(script, `${pid}`, `${process.pid}`), nobody);
    expect([stdout, exitCode]).toEqual(["", 0]);
    expect(stderr.match(/Permission denied|not permitted/g)).toHaveLength(4);
    expect((await run(sh(`kill -SEGV ${pid}; kill -CONT ${pid}`), nobody)).exitCode).toBe(0);
    expect((await held.exited()).exit).toMatchObject({ message: "killed by SIGSEGV" });
    letGo();
  });

  test("reach their sandbox when the agent's folder is under a closed one", async () => {
    const [closed, elsewhere] = [tempDir(), `${openDir()}/tasks`];
    chmodSync(closed, 0o700);
    const dir = `${closed}/agent`;
    mkdirSync(dir);
    placeShared(dir, elsewhere);
    const result = await startHost({ dir }).run(sh('echo kept > "$ALLOT_SANDBOX/file"'), nobody);
    expect(result.sandbox.startsWith(elsewhere)).toBe(true);
    expect(readFileSync(`${result.sandbox}/file`, "utf8")).toBe("kept\n");

    const open = openDir();
    placeShared(open, elsewhere);
    expect(layoutOf(open).shared).toBe(open);
  });

  test("say so if the agent's folder is out of their reach", async () => {
    const closed = tempDir();
    chmodSync(closed, 0o700);
    const result = await startHost({ dir: `${closed}/agent` }).run(["true"], nobody);
    expect(result).toMatchObject({ reason: "no-cwd", message: expect.stringContaining("o+x") });
  });

  test.each([
    [false, "no-user"],
    [true, "exit"],
  ])("on an agent that is not root, with anyUser: %s, end with %s", async (anyUser, reason) => {
    const dir = openDir();
    const become = Number(id("-u", "nobody"));
    chownSync(dir, become, become);
    const specs = ["nobody", "daemon"].map((user) => specOf(["true"], { user, task: user }));
    const exits = await startFixture({ options: { dir, anyUser }, specs, become }).exits();
    const reasons = Object.fromEntries(exits.map(({ task, exit }) => [task, exit.reason]));
    expect(reasons).toEqual({ nobody: "exit", daemon: reason });
  });
});
