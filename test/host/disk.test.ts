import { existsSync, mkdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { readLog } from "../../src/host/output/log-file.ts";
import { roomOf } from "../../src/runtime/disk-room.ts";
import { fill, smallDisk } from "../support/disks.ts";
import { describeAsRoot, until } from "../support/wait.ts";
import { sh, startHost } from "./support.ts";

/** A host on a disk of 64 MiB, with a stand-in for the reserve, and a modest task that runs. */
async function start() {
  const disk = smallDisk(64);
  mkdirSync(`${disk}/elsewhere`);
  writeFileSync(`${disk}/reserve`, Buffer.alloc(1 << 20));
  const makeRoom = () => rmSync(`${disk}/reserve`, { force: true });
  const host = startHost({ dir: `${disk}/agent`, makeRoom });
  const modest = host.spawn(
    sh("head -c 3000000 /dev/zero > file; while echo; do sleep 0.05; done"),
  );
  await modest.line();
  return { ...host, disk, modest };
}

/** It takes no notice of a full disk, so only the watch can end it. */
const forever = (step: string) => sh(`i=0; while :; do i=$((i+1)); ${step}; done 2>/dev/null`);

describeAsRoot("a task that fills its agent's disk", "it mounts a small tmpfs", () => {
  describe.each([
    ["its output", "yes"],
    ["its sandbox", "yes >> file"],
    ["many files in its sandbox", "yes | head -c 2000000 > $i"],
    ["a file elsewhere", "yes >> $ELSEWHERE/file"],
    ["many files elsewhere", "{ yes | head -c 2000000; sleep 0.02; } > $ELSEWHERE/$i"],
  ])("through %s", (_, step) => {
    test("is stopped with the reason, and a smaller one runs on", async () => {
      const { run, disk, modest } = await start();
      const hog = await run(forever(step), { env: { ELSEWHERE: `${disk}/elsewhere` } });
      expect(hog).toMatchObject({ reason: "out-of-disk", exitCode: 137 });
      expect(hog.message).toMatch(/had taken the most: \d/);
      expect(hog.stderr).toContain(`allot: ${hog.message}`);
      expect(modest.heard("exited")).toBeUndefined();
    });
  });

  test("is found though it did it all between two looks, deep in its sandbox", async () => {
    const { spawn, modest } = await start();
    const hog = spawn(sh("mkdir deep; echo; exec sleep 600"));
    await hog.line();
    utimesSync(hog.sandbox, 1, 1);
    // While this runs, the watch cannot.
    fill(`${hog.sandbox}/deep`);
    expect((await hog.exited()).exit.reason).toBe("out-of-disk");
    expect(modest.heard("exited")).toBeUndefined();
  });

  test("gives back the room of its output, whose end is kept", async () => {
    const { spawn, disk } = await start();
    const hog = spawn(["yes"]);
    const { stdoutBytes } = await hog.gone();
    expect(hog.heard("exited").exit.reason).toBe("out-of-disk");
    await until(() => !existsSync(hog.log("stdout")) && readLog(hog.log("stdout"), 0, 1), "a cut");
    expect(roomOf(disk).freeBytes).toBeGreaterThan(50 << 20);
    expect(`${readLog(hog.log("stdout"), stdoutBytes - 4, 4).bytes}`).toBe("y\ny\n");
  });

  test("is not sought among tasks when something else did it, and lost output is told", async () => {
    const { spawn, disk, modest } = await start();
    const quiet = spawn(
      sh("trap 'echo lost; exit 0' USR1; touch up; while :; do sleep 0.02; done"),
    );
    await until(() => existsSync(`${quiet.sandbox}/up`), "the task to start");
    fill(disk);
    quiet.signal("SIGUSR1");
    expect(await quiet.gone()).toMatchObject({ stdoutBytes: 0 });
    const told = expect.stringMatching(/disk was full while it ran/);
    expect(quiet.heard("exited").exit).toEqual({ reason: "exit", exitCode: 0, message: told });
    expect(quiet.output("stderr")).toEqual(told);
    const { length } = modest.output();
    await until(() => modest.output().length > length + 10, "the modest task to run on");
  });
});
