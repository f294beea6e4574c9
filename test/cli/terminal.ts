/** A real pseudo-terminal, which script(1) provides. */
import { execFileSync, spawn } from "node:child_process";
import { expect, onTestFinished } from "vitest";
import { allotBin, type TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";
import { read } from "./support.ts";

/** Runs `allot ARGS`, or another of our programs, on a terminal, and then reports its exit code and the terminal's modes. */
export function startOnTerminal(cluster: TestCluster, args: string, bin = allotBin()) {
  const line = `trap : INT; stty rows 30 cols 100; tty > tty; before=$(stty -g)
    sh -c 'echo $$ > pid; exec "$@"' - "$NODE" "$BIN" ${args}
    echo "code $? $(test "$(stty -g)" = "$before" && echo restored)."`;
  const own = { NODE: process.execPath, BIN: bin, TERM: "vt220", SHELL: "/bin/sh" };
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
