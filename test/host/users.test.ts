import { execFileSync } from "node:child_process";
import {
  chmodSync,
  chownSync,
  existsSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { describe, expect, test } from "vitest";
import { openAgentDir } from "../../src/host/agent-dir.ts";
import { describeAsRoot, tempDir } from "../support/wait.ts";
import { openDir, sh, specOf, startFixture, startHost } from "./support.ts";

const id = (flag, user) => execFileSync("id", [flag, user], { encoding: "utf8" }).trim();
const nobody = { user: "nobody" };
const credentials = () => [
  readFileSync("/proc/self/status", "utf8").match(/^[UG]id:.*/gm),
  process.getgroups(),
];

describeAsRoot("other users' tasks", "changes user", () => {
  describe.each([{ koffi: true }, { koffi: false }])("with koffi: $koffi", (options) => {
    test("have their user's ids and groups, and nothing of root's", async () => {
      const before = credentials();
      const { run } = startHost(options);
      const inGroups = readFileSync("/etc/group", "utf8").match(/(?<=:)[a-z][\w-]*$/m) ?? [];
      for (const user of ["nobody", ...inGroups]) {
        const script = "id -G; echo $USER; grep -E '^([UG]id|CapPrm|CapEff)' /proc/$$/status";
        const { stdout } = await run(sh(script), { user });
        const four = (flag) => `\t${id(flag, user)}`.repeat(4);
        expect(stdout.trim().split("\n")).toEqual([
          id("-G", user),
          user,
          `Uid:${four("-u")}`,
          `Gid:${four("-g")}`,
          "CapPrm:\t0000000000000000",
          "CapEff:\t0000000000000000",
        ]);
      }
      expect(credentials()).toEqual(before);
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
  });

  test("are refused for a user that does not exist, or is only a number", async () => {
    const { run } = startHost();
    for (const user of ["no-such-user", "0", "--help", ""]) {
      expect((await run(["true"], { user })).reason).toBe("no-user");
    }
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
