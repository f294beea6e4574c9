import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { CallList } from "../../src/host/launch/call-list.ts";
import { codeOfLoop, MACHINES } from "../../src/host/launch/machine.ts";
import { planOf, roomFor } from "../../src/host/launch/plan.ts";
import { describeWith, tempDir } from "../support/wait.ts";

const TOOLS = [
  { arch: "x64", prefix: "x86_64-linux-gnu", syntax: ".intel_syntax noprefix" },
  { arch: "arm64", prefix: "aarch64-linux-gnu", syntax: ".arch armv8.5-a" },
];

for (const { arch, prefix, syntax } of TOOLS) {
  describeWith(`the loop for ${arch}`, [`${prefix}-as`], () => {
    test("has the bytes that its text assembles to", () => {
      const cwd = tempDir();
      const input = [syntax, ...MACHINES[arch].loop.map(([, text]) => text), ""].join("\n");
      execFileSync(`${prefix}-as`, ["-o", "loop.o"], { cwd, input });
      execFileSync(`${prefix}-objcopy`, ["-O", "binary", "-j", ".text", "loop.o", "loop"], { cwd });
      expect(codeOfLoop(MACHINES[arch])).toEqual(readFileSync(`${cwd}/loop`));
    });
  });
}

const LIST_AT = 0x1000_0000;
// Lists are pooled, so all of them are in this one memory.
const memory = new ArrayBuffer(64 * 1024);
const libc = { mapShared: () => ({ address: LIST_AT, memory }) };

/** Runs the launch's real list and the real loop, in a program that stands in for `clone`. */
function emulate(launch, inherited) {
  const cwd = tempDir();
  const list = CallList.take(libc, MACHINES.arm64, roomFor(launch, inherited));
  planOf(list, launch, inherited);
  writeFileSync(`${cwd}/list`, Buffer.from(memory));
  writeFileSync(`${cwd}/loop`, codeOfLoop(MACHINES.arm64));
  const input = `
    .globl _start
    _start: ldr x0, =${list.address}; bl loop; mov x8, #93; svc #0
    loop: .incbin "loop"
    .data; .incbin "list"\n`;
  execFileSync("aarch64-linux-gnu-as", ["-o", "child.o"], { cwd, input });
  const data = `-Tdata=${LIST_AT.toString(16)}`;
  execFileSync("aarch64-linux-gnu-ld", [data, "-o", "child", "child.o"], { cwd });
  const stdio = ["ignore", "pipe", "pipe", "pipe", "pipe"];
  const ran = spawnSync("qemu-aarch64", ["-strace", "child"], { cwd, stdio, encoding: "utf8" });
  const calls = [...new Set(ran.stderr.match(/(?<=^\d+ )\w+(?=\()/gm))];
  return { status: ran.status, calls, output: ran.output };
}

describeWith(
  "the loop for arm64, emulated,",
  ["root", "qemu-aarch64", "aarch64-linux-gnu-ld"],
  () => {
    const script = 'echo $(id -u) $(id -G) $PWD $A "$0"; test ! -e /proc/$$/fd/3';
    const launch = {
      program: "/bin/sh",
      argv: ["sh", "-c", script, "an argument"],
      env: new Map([["A", "é"]]),
      cwd: "/usr",
      stdio: [0, 4, 2],
      entrance: { fds: [3] },
      credentials: { uid: 1001, gid: 1002, groups: [1002, 1003] },
    };

    test.each([
      ["close_range", undefined],
      // Closing 99 fails, which is tolerated.
      ["close", [99, 3]],
    ])("starts a program as its user, closing with %s", (close, inherited) => {
      expect(emulate(launch, inherited)).toEqual({
        status: 0,
        calls: [
          ...["write", "setsid", "rt_sigaction", "dup3", close, "setgroups", "setresgid"],
          ...["setresuid", "prctl", "rt_sigprocmask", "chdir", "execve"],
        ],
        output: [null, "", expect.any(String), "0", "1001 1002 1003 /usr é an argument\n"],
      });
    });

    test("opens a file for output, in a folder that it makes", () => {
      const stdout = `${tempDir()}/new/out`;
      const files = { stdout, stderr: undefined, append: false };
      const { status } = emulate({
        ...launch,
        argv: ["sh", "-c", "echo hi"],
        credentials: undefined,
        files,
      });
      expect([status, readFileSync(stdout, "utf8")]).toEqual([0, "hi\n"]);
    });

    test("makes no call after one that fails", () => {
      const { status, calls } = emulate({ ...launch, terminal: "there is none" });
      expect([status, ...calls.slice(-2)]).toEqual([127, "ioctl", "exit"]);
    });
  },
);
