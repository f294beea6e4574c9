/** `shell` on a real pseudo-terminal, which script(1) provides, and `run --interactive`. */
import { execFileSync, spawn } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { locate } from "../../src/client/locate.ts";
import { allotBin, startTestCluster, type TestCluster } from "../support/cluster.ts";
import { describeWith, until } from "../support/wait.ts";
import { appears, read, save, sh, untilSaved } from "./support.ts";

let cluster: TestCluster;
beforeAll(async () => {
  cluster = await startTestCluster({ masters: 2 });
});
afterAll(() => cluster?.close());

/** Runs `allot ARGS` on a terminal, and then reports its exit code and the terminal's modes. */
function onTerminal(args: string) {
  const line = `trap : INT; stty rows 30 cols 100; tty > tty; before=$(stty -g)
    sh -c 'echo $$ > pid; exec "$@"' - "$NODE" "$BIN" ${args}
    echo "code $? $(test "$(stty -g)" = "$before" && echo restored)."`;
  const own = { NODE: process.execPath, BIN: allotBin(), TERM: "vt220", SHELL: "/bin/sh" };
  const options = { cwd: cluster.cwd, env: { ...cluster.env, ...own } };
  const child = spawn("script", ["-q", "/dev/null", "-c", line], options);
  onTestFinished(() => void child.kill("SIGKILL"));
  let screen = "";
  child.stdout.on("data", (chunk) => {
    screen += chunk;
  });
  const stty = (...words: string[]) =>
    execFileSync("stty", ["-F", read(cluster, "tty").trim(), ...words], { encoding: "utf8" });
  return {
    stty,
    output: child.stdout,
    shownChars: () => screen.length,
    close: () => child.kill("SIGKILL"),
    type: (keys: string) => child.stdin.write(keys),
    shows: (text: string) => expect.poll(() => screen, { timeout: 60_000 }).toContain(text),
    isRaw: () => until(() => stty("-a").includes("-opost"), "raw mode"),
  };
}

describeWith("shell", ["script"], () => {
  test("a shell has the terminal's type and size, gets Ctrl-C, and gives its exit code", async () => {
    const { type, shows, stty, isRaw } = onTerminal("shell");
    type('echo "$TERM $(stty size)"\r');
    await shows("vt220 30 100\r\n");
    await isRaw();
    stty("rows", "40");
    type('until [ "$(stty size)" = "40 100" ]; do sleep 0.02; done; echo re""sized\r');
    await shows("resized");
    type("sh -c 'echo sleep\"\"ing; exec sleep 99'\r");
    await shows("sleeping");
    type("\x03");
    // A full-screen program's bare line feed must stay one.
    type('code=$?; stty -onlcr; printf "<%s\\n>" $code; exit 7\r');
    await shows("<130\n>");
    await shows("code 7 restored.");
  });

  test("Ctrl-C cancels a shell that still waits", async () => {
    const { type, shows } = onTerminal("shell --cpus 99");
    await shows("waits");
    type("\x03");
    await shows("code 130 restored.");
    expect((await cluster.json(["job", "show", "last"])).state).toBe("cancelled");
  });

  test("a client that is told to stop restores the terminal, and ends its job", async () => {
    const { shows, isRaw } = onTerminal("shell -- sh -c 'echo up; exec sleep 99'");
    await shows("up\r\n");
    await isRaw();
    process.kill(Number(read(cluster, "pid")), "SIGTERM");
    await shows("\x1b[?25h");
    await shows("code 143 restored.");
    expect((await cluster.json(["job", "show", "last"])).state).toBe("cancelled");
  });

  test("Ctrl-C skips the output that a slow screen has yet to show", async () => {
    const flood =
      "trap 'echo over; exit 3' INT; head -c 30000000 /dev/zero; touch flooded; sleep 99";
    const { type, shows, output, shownChars } = onTerminal(`shell -- sh -c "${flood}"`);
    output.pause();
    await appears(cluster, "flooded");
    type("\x03");
    output.resume();
    await shows("over\r\ncode 3 restored.");
    expect(shownChars()).toBeLessThan(15_000_000);
  });

  test("closing the terminal ends the job", async () => {
    const { shows, close } = onTerminal("shell -- sh -c 'echo up; stty raw; exec sleep 99'");
    await shows("up\r\n");
    close();
    await cluster.run(["wait", "last", "--timeout", "45s"]);
    expect((await cluster.json(["job", "show", "last"])).state).toBe("cancelled");
  });
});

test("input that ends before the task starts still ends for the task", async () => {
  const result = await cluster.run(["run", "--interactive", "--", "wc", "-c"]);
  expect(result).toMatchObject({ code: 0, stdout: "0\n", stderr: "" });
});

test("stdin waits for its reader, and arrives whole though the leader's gateway is killed", async () => {
  const { leader, processes } = await cluster.json(["status"]);
  const { urls, token } = await locate({ env: cluster.env });
  const env = { ALLOT_URL: [urls[Number(leader.at(-1)) - 1], ...urls].join(), ALLOT_TOKEN: token };
  const task = `(dd bs=1024 count=1024 iflag=fullblock status=none; touch half; ${untilSaved("go")}; cat) | sha256sum`;
  const child = cluster.spawn(["run", "--interactive", ...sh(task)], { env });
  const output = child.stdout.toArray();
  const data = randomBytes(8 << 20);
  child.stdin.end(data);
  await appears(cluster, "half");
  process.kill(processes.find(({ name }) => name === leader).pid, "SIGKILL");
  await until(async () => (await cluster.json(["status"])).leader !== leader, "a new leader");
  expect(child.stdin.writableFinished).toBe(false);
  const exited = once(child, "exit");
  save(cluster, "go");
  expect((await output).join("")).toBe(`${createHash("sha256").update(data).digest("hex")}  -\n`);
  expect(await exited).toEqual([0, null]);
});
