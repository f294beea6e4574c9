import { symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { mayHang } from "../../src/host/system/mounts.ts";
import { statusOf } from "../../src/host/system/processes.ts";
import { freezableDisk, silentDisk } from "../support/disks.ts";
import { describeWith, tempDir, until } from "../support/wait.ts";
import { sh, startHost } from "./support.ts";

describeWith("a file system that hangs", ["root", "fsfreeze", "mkfs.ext4"], () => {
  test("stalls only the tasks that use it, and a signal ends those", async () => {
    const silent = await silentDisk();
    const link = `${tempDir()}/link`;
    symlinkSync(silent, link);
    const { spawn, run } = startHost();
    const stalled = [
      spawn(["true"], { cwd: silent }),
      spawn(["true"], { cwd: link, stdout: "out" }),
      spawn(["true"], { stderr: `${link}/new/err` }),
      spawn(["true"], { env: { PATH: `${link}/bin:/bin` } }),
      spawn([`${silent}/program`]),
    ];
    expect((await run(["echo", "fine"])).stdout).toBe("fine\n");
    expect((await run(["no-such-program"], { cwd: silent })).reason).toBe("not-found");
    expect(stalled.filter((task) => task.heard("exited"))).toEqual([]);
    for (const task of stalled) task.signal("SIGTERM");
    for (const task of stalled) expect((await task.exited()).exit.exitCode).toBe(143);
    expect([mayHang(`${link}/a`), mayHang("/usr/bin/env")]).toEqual([true, false]);
  });

  test("cannot keep a stopped task from ending, though its process cannot die", async () => {
    const { dir, freeze } = freezableDisk();
    const { spawn, run, host, inputs } = startHost();
    const writer = spawn(sh("echo up >&2; while :; do echo; sleep 0.01; done"), {
      stdout: `${dir}/running`,
    });
    await until(() => writer.output("stderr"), "the writer to start");
    const thaw = await freeze();
    try {
      const tasks = [writer, spawn(["echo", "never"], { stdout: `${dir}/unstarted` })];
      expect((await run(["echo", "fine"])).stdout).toBe("fine\n");
      const isBlocked = (pid) => statusOf(pid)?.isBlocked;
      const pids = await until(() => {
        const blocked = tasks.flatMap(({ ref }) => host.pidsOf(ref).find(isBlocked) ?? []);
        return blocked.length === 2 && blocked;
      }, "both to block");
      writer.signal("SIGKILL");
      tasks[1].signal("SIGTERM");
      expect(await writer.gone()).toMatchObject({ stderrBytes: 3 });
      await tasks[1].gone();
      expect(pids.every(isBlocked)).toBe(true);
      await thaw();
      await until(() => !pids.some(statusOf), "both to die");
      await run(["true"]);
      expect(inputs.filter(({ task }) => task === writer.ref.task)).toHaveLength(2);
    } finally {
      await thaw();
    }
  });
});
