/** A user's signals, umask and limits, however a task is started. */
import { describe, expect, test } from "vitest";
import { describeWith } from "../support/wait.ts";
import { CONTAINER_NEEDS } from "./image.ts";
import { inImage, rootForSuite, sh, startHost } from "./support.ts";

function obeysItsUser(options: object, more: () => object = () => ({})): void {
  test("has the umask and the limits that it was given", async () => {
    const given = { ...more(), umask: 0o027, limits: { nofile: 200, stack: 4 * 2 ** 20 } };
    const { stdout } = await startHost(options).run(sh("umask; ulimit -n; ulimit -s"), given);
    expect(stdout).toBe("0027\n200\n4096\n");
  });

  test("gets a signal in its first process alone, or in all", async () => {
    const traps = (who: string) =>
      `trap "echo ${who} 1" USR1; trap "echo ${who} 2" USR2; echo ${who}; while :; do sleep 0.02; done`;
    const { host, spawn } = startHost(options);
    const task = spawn(sh(`(${traps("child")}) & ${traps("first")}`), more());
    for (const who of ["child", "first"]) await task.shows(who);
    host.perform({ type: "sendSignal", ...task.ref, signal: "SIGUSR1", to: "first" });
    await task.shows("first 1");
    host.perform({ type: "sendSignal", ...task.ref, signal: "SIGUSR2", to: "all" });
    for (const who of ["child", "first"]) await task.shows(`${who} 2`);
    expect(task.output()).not.toContain("child 1");
    expect(task.heard("exited")).toBeUndefined();
  });
}

describe("a task of the fast launcher", () => obeysItsUser({ koffi: true }));
describe("a task of the slow launcher", () => obeysItsUser({ koffi: false }));
describeWith("a container", CONTAINER_NEEDS, () => {
  const root = rootForSuite();
  obeysItsUser({}, () => inImage(root));
});
