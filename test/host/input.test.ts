import { createHash, randomBytes } from "node:crypto";
import { readdirSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { describeAsRoot, until } from "../support/wait.ts";
import { sh, startHost } from "./support.ts";

const piped = { stdin: {} };
const terminal = { stdin: { terminal: { rows: 24, columns: 80 } } };

describe.each([true, false])("a pipe (koffi: %s)", (koffi) => {
  test("takes each byte once, whatever is repeated or skipped, and then the end", async () => {
    const task = startHost({ koffi }).spawn(sh("test -p /dev/stdin && cat"), piped);
    expect(await task.write(0, "abc")).toBe(3);
    expect(await task.write(0, "abc")).toBe(3);
    expect(await task.write(9, "gap", { isLast: true })).toBe(3);
    expect(await task.write(1, "bcde", { isLast: true })).toBe(5);
    await task.gone();
    expect([task.output(), task.heard("exited").exit.exitCode]).toEqual(["abcde", 0]);
  });

  test("holds a client back while the task does not read", async () => {
    const script = "until [ -e go ]; do sleep 0.02; done; sha256sum";
    const task = startHost({ koffi }).spawn(sh(script), piped);
    const data = randomBytes(900_000);
    const taken = await task.write(0, data, { isLast: true });
    expect(taken).toBeGreaterThan(0);
    expect(taken).toBeLessThan(data.length);
    writeFileSync(`${task.sandbox}/go`, "");
    await task.type(data, { isLast: true });
    expect(await task.line()).toContain(createHash("sha256").update(data).digest("hex"));
  });
});

describe("a terminal", () => {
  test("controls the task's session, and follows the client's size", async () => {
    const script = "trap 'stty size' WINCH; stty size </dev/tty >&2; while :; do sleep 0.02; done";
    const task = startHost().spawn(sh(script), terminal);
    await task.shows(/^24 80\r\n/);
    await task.type("", { size: { rows: 50, columns: 132 } });
    await task.shows(/50 132\r\n/);
    await task.type("\x03");
    expect((await task.exited()).exit).toMatchObject({ reason: "signal", exitCode: 130 });
  });

  test("lets a shell stop its job with Ctrl-C, and gives the shell's exit code", async () => {
    const task = startHost().spawn(["bash", "--norc"], terminal);
    await task.type("sh -c 'echo $((6 * 7)); exec sleep 600'\r");
    await task.shows(/42\r\n/);
    await task.type("\x03");
    await task.shows(/\^C/);
    await task.type("exit $?\r");
    expect((await task.exited()).exit).toEqual({ reason: "exit", exitCode: 130 });
  });

  test("passes every byte in raw mode", async () => {
    const script = "stty raw -echo; echo ready; head -c 3 | od -An -tx1";
    const task = startHost().spawn(sh(script), terminal);
    await task.shows(/ready/);
    await task.type("\x03\x1b\r");
    await task.shows(/03 1b 0d/);
  });

  test("ends its input in the middle of a line", async () => {
    const task = startHost().spawn(["wc", "-c"], terminal);
    await task.type("abc", { isLast: true });
    await task.gone();
    expect(task.output()).toBe("abc3\r\n");
  });

  test("has kept all the output when the task is gone, and no descriptor", async () => {
    const { run } = startHost();
    const descriptors = () => readdirSync("/proc/self/fd").length;
    const count = () => run(["seq", "50000"], { ...terminal, slot: "one" });
    const { stdout, usage } = await count();
    expect(stdout).toBe(Array.from({ length: 50_000 }, (_, i) => `${i + 1}\r\n`).join(""));
    expect(usage.stdoutBytes).toBe(stdout.length);
    const before = descriptors();
    await count();
    expect(await run(["nowhere"], { ...terminal, slot: "one" })).toMatchObject({ exitCode: 127 });
    await count();
    expect(descriptors()).toBeLessThanOrEqual(before);
  });

  test("is refused clearly without koffi", async () => {
    const result = await startHost({ koffi: false }).run(["true"], terminal);
    expect(result).toMatchObject({
      reason: "spawn-failed",
      message: expect.stringContaining("lacks the fast launcher"),
    });
  });
});

describe.each([piped, terminal])("a client that falls silent (%j)", (more) => {
  test("gets its task hung up, and then killed", async () => {
    const { spawn } = startHost({ clientLimits: { silenceMs: 1500, hangUpGraceMs: 700 } });
    const stubborn = sh("trap 'touch hup' HUP; while :; do sleep 0.02; done");
    const [left, plain, attended] = [stubborn, ["cat"], ["cat"]].map((each) => spawn(each, more));
    await until(async () => (await attended.write(0, "")) === 0 && left.heard("gone"), "the kill");
    expect(left.heard("exited").exit).toMatchObject({ reason: "client-gone", exitCode: 137 });
    expect(readdirSync(left.sandbox)).toEqual(["hup"]);
    expect(plain.heard("exited").exit).toMatchObject({ reason: "client-gone", exitCode: 129 });
    expect(attended.heard("exited")).toBeUndefined();
  });
});

describeAsRoot("another user's input", "only root can run tasks as other users", () => {
  test.each([piped, terminal])("belongs to that user (%j)", async (more) => {
    const script = "stat -Lc %U /dev/stdin; head -n1 /dev/stdin";
    const task = startHost().spawn(sh(script), { ...more, user: "nobody" });
    expect(await task.line()).toBe("nobody");
    await task.type("hello\n");
    expect((await task.exited()).exit.exitCode).toBe(0);
  });
});
