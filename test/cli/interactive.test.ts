/** `shell` on a real pseudo-terminal, which script(1) provides, and `run --interactive`. */
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { afterAll, beforeAll, expect, test } from "vitest";
import { locate } from "../../src/client/locate.ts";
import { startTestCluster, type TestCluster } from "../support/cluster.ts";
import { describeWith, until } from "../support/wait.ts";
import { appears, read, save, sh, untilBlocked, untilSaved } from "./support.ts";
import { startOnTerminal } from "./terminal.ts";

let cluster: TestCluster;
beforeAll(async () => {
  cluster = await startTestCluster({ masters: 2 });
});
afterAll(() => cluster?.close());

const onTerminal = (args: string) => startOnTerminal(cluster, args);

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

  test("a flood waits for a slow screen, so that Ctrl-C ends it with little left to show", async () => {
    const flood =
      "trap 'echo over; exit 3' INT; read go; head -c 30000000 /dev/zero & echo \\$! > writer; wait";
    const { type, shows, isRaw, output, shownChars } = onTerminal(`shell -- sh -c "${flood}"`);
    await isRaw();
    output.pause();
    type("\r");
    await appears(cluster, "writer");
    await untilBlocked(() => Number(read(cluster, "writer")));
    type("\x03");
    output.resume();
    await shows("code 3 restored.");
    expect(shownChars()).toBeLessThan(3_000_000);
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
