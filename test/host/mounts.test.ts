import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { silentDisk } from "../support/disks.ts";
import { describeWith, tempDir, until } from "../support/wait.ts";
import { CONTAINER_NEEDS } from "./image.ts";
import { inImage, openDir, rootForSuite, sh, startHost } from "./support.ts";

const mount = (source, target = source, isReadOnly = false) => ({ source, target, isReadOnly });

/** A folder that anyone may write to. Its name needs quoting. */
function shared(parent = openDir()) {
  const dir = `${parent}/a 'b' $c`;
  mkdirSync(dir);
  chmodSync(dir, 0o777);
  return dir;
}

describeWith("a container's mounts", CONTAINER_NEEDS, () => {
  const root = rootForSuite();
  const withMounts = (...mounts) => ({ ...inImage(root), user: "nobody", mounts });

  test("show the agent's folders, with the user's own rights, and outlive the container", async () => {
    const { run, layout } = startHost();
    const [work, data] = [shared(), shared()];
    mkdirSync(`${work}/deep`, 0o755);
    writeFileSync(`${data}/private`, "", { mode: 0o600 });
    mkdirSync(`${data}/disk`);
    execFileSync("mount", ["-t", "tmpfs", "tmpfs", `${data}/disk`]);
    onTestFinished(() => void execFileSync("umount", ["--lazy", `${data}/disk`]));
    writeFileSync(`${data}/disk/in`, "input\n");
    const script = "pwd; cp /data/disk/in ../out; cat /data/private; touch /data/no /data/disk/no";
    const more = { ...withMounts(mount(work), mount(data, "/data", true)), cwd: `${work}/deep` };
    const { stdout, stderr, message } = await run(sh(script), more);
    expect(message).toBeUndefined();
    expect(stdout).toBe(`${work}/deep\n`);
    expect(stderr).toMatch(/^cat.*Permission denied\n(touch.*Read-only file system\n){2}$/);
    await until(() => readdirSync(layout.containers).length === 0, "the bundle to go");
    expect(statSync(`${work}/out`)).toMatchObject({ uid: 65_534, size: 6 });
  });

  test("give no way past a folder that is closed to the user", async () => {
    const { run } = startHost();
    const closed = shared(tempDir());
    // The executor does not look at such a path, so the container's own check must refuse it.
    const unseen = `/proc/self/root${closed}`;
    for (const source of [closed, unseen, "/no/such/folder", "/etc/passwd"]) {
      const exit = await run(["true"], withMounts(mount(source, "/data")));
      expect(exit, source).toMatchObject({
        reason: "no-mount",
        message: expect.stringContaining(source),
      });
    }
    const open = mount(`/proc/self/root${shared()}`, "/data");
    expect(await run(["true"], withMounts(open))).toMatchObject({ exitCode: 0 });
  });

  test("have root make nothing in them", async () => {
    const { run } = startHost();
    const roots = openDir();
    const nested = await run(["true"], withMounts(mount(roots, "/a"), mount("/usr", "/a/new")));
    expect(nested.reason).toBe("no-mount");
    const image = inImage(root, { workingDir: "/a/new" });
    const entered = await run(["true"], { ...withMounts(mount(roots, "/a")), ...image });
    expect(entered.stderr).toMatch(/can't cd to \/a\/new/);
    expect(existsSync(`${roots}/new`)).toBe(false);
  });

  test("stall only their own task if they hang", async () => {
    const { run, spawn } = startHost();
    const stalled = spawn(["/data/program"], {
      ...withMounts(mount(await silentDisk(), "/data")),
      cwd: "/data/x",
    });
    expect((await run(["echo", "fine"], inImage(root))).stdout).toBe("fine\n");
    expect(stalled.heard("exited")).toBeUndefined();
    stalled.signal("SIGKILL");
    await stalled.gone();
  });

  test("an output file that cannot be opened is named", async () => {
    const exit = await startHost().run(["true"], { ...withMounts(), stdout: `${openDir()}/out` });
    expect(exit).toMatchObject({ reason: "no-output", message: expect.stringContaining("EACCES") });
  });
});
