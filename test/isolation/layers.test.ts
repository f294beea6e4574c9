/** What no user can ask of a cluster, or only in a race: each is put to the layer itself. */

import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { createNodeFinder } from "../../src/host/attach/node.ts";
import { packing, unpacking } from "../../src/host/container/dump.ts";
import { whyOnlyRootIsDumped } from "../../src/host/container/tools.ts";
import { createExecutorHost } from "../../src/host/executor/executor-host.ts";
import { createUserFinder } from "../../src/host/launch/users.ts";
import { withCheckpoints } from "../../src/host/layers/checkpoints.ts";
import { TaskFolders } from "../../src/host/layers/task-folders.ts";
import { fileBlobs } from "../../src/runtime/embedded/file-blobs.ts";
import { silentLogger as log } from "../../src/runtime/log.ts";
import { CONTAINER_NEEDS } from "../host/image.ts";
import { inImage, openDir, rootForSuite, sh, specOf, startHost } from "../host/support.ts";
import { storeOver } from "../support/store.ts";
import { describeWith, tempDir, until } from "../support/wait.ts";
import { idOf, makeVault, SECRET } from "./support.ts";

const userNamed = createUserFinder(false);

describeWith("between Unix users", CONTAINER_NEEDS, () => {
  const root = rootForSuite();

  test("a checkpoint is restored only for the user who saved it", async () => {
    const [dir, blobs, inputs] = [openDir(), fileBlobs(tempDir()), []];
    const host = withCheckpoints(createExecutorHost({ dir, generation: 1, log }), {
      dir,
      store: storeOver(blobs),
      log,
    });
    onTestFinished(() => host.close());
    host.attach((input) => inputs.push(input));
    const hear = (type, { task }) =>
      until(() => inputs.find((input) => input.type === type && input.task === task), type);
    const run = async (user, script, from?) => {
      const more = { user, checkpoints: { by: "signal", from } };
      const process = specOf(sh(`cd $ALLOT_CHECKPOINT_DIR; ${script}`), more);
      host.perform({ type: "spawn", process });
      await hear("gone", process);
      return hear("exited", process);
    };
    const { framework, task } = await run("daemon", "echo 42 >n; exit 75");
    host.perform({ type: "storeCheckpoint", framework, task });
    const { name } = await hear("checkpointStored", { task });
    expect((await run("daemon", "exit $(cat n)", name)).exit.exitCode).toBe(42);
    expect((await run("bin", "exit $(cat n)", name)).exit).toEqual({
      reason: "no-checkpoint",
      message: expect.stringContaining("another user's"),
    });
  });

  test("a folder that becomes a link while it is being removed takes nothing else with it", async () => {
    const [dir, ref] = [openDir(), { framework: "f", task: "t" }];
    const folders = new TaskFolders(dir, "folders");
    const held = fs.openSync(folders.make(ref, userNamed("bin")), "r");
    onTestFinished(() => fs.closeSync(held));
    const [sub, other] = [`/proc/self/fd/${held}/sub`, `${dir}/other`];
    const count = (folder) => fs.readdirSync(folder).length;
    for (const folder of [sub, other]) {
      fs.mkdirSync(folder);
      for (let name = 0; name < 1000; name++) fs.writeFileSync(`${folder}/${name}`, "");
    }
    folders.remove(ref);
    try {
      while (count(sub) === 1000) await new Promise(setImmediate);
      fs.renameSync(sub, `${dir}/away`);
      fs.symlinkSync(other, sub);
    } catch (error) {
      // The removal has won the race.
      expect(error.code).toBe("ENOENT");
    }
    await until(() => count(`${dir}/folders`) === 0 || count(`${dir}/away`) === 0, "the removal");
    expect(count(other)).toBe(1000);
  });

  test("a terminal and an input are closed to others", async () => {
    const { spawn, run } = startHost();
    for (const stdin of [{}, { terminal: { rows: 24, columns: 80 } }]) {
      const script = 'echo $(stat -Lc "%U %a" /dev/stdin) /proc/$$/fd/0 $(tty | grep /); exec cat';
      const line = await spawn(sh(script), { user: "daemon", stdin }).line();
      const [owner, mode, ...paths] = line.split(" ");
      expect([owner, mode]).toEqual(["daemon", "600"]);
      const tries = sh('for f; do (: >>"$f") || echo refused; done', ...paths);
      expect((await run(tries, { user: "bin" })).stdout).toBe("refused\n".repeat(paths.length));
      expect((await run(tries, { user: "daemon" })).stdout).toBe("");
    }
  });

  test("a container's program is looked at with its user's permissions", async () => {
    const folder = makeVault(`${openDir()}/vault`).path;
    fs.writeFileSync(`${folder}/script`, "#!/hidden/words", { mode: 0o700 });
    const start = (user) =>
      host.run([`${folder}/script`], { ...inImage(root, {}, { folders: [folder] }), user });
    const host = startHost();
    expect((await start("root")).message).toContain("/hidden/words");
    expect((await start("bin")).message).toBe(`${folder}/script: permission denied`);
  });

  test("a readiness command in a container cannot pass options to runc", async () => {
    const { spawn, host } = startHost();
    const task = spawn(["sleep", "600"], { ...inImage(root), user: "bin" });
    const within = async (...argv) => {
      const [program, ...args] = await until(() => host.commandWithin(task.ref, argv), "it");
      return spawnSync(program, args, { encoding: "utf8" }).stdout.trim();
    };
    expect(await within("id", "-u")).toBe(idOf("bin"));
    expect(await within("--user=0", "id", "-u")).not.toBe("0");
  });

  test("a dump's files are packed and unpacked as their user", () => {
    const bin = userNamed("bin").other;
    const bundle = tempDir();
    const vault = makeVault(`${openDir()}/vault`);
    const asRoot = (script) => spawnSync("sh", ["-c", script], { cwd: bundle }).status === 0;
    const anew = "rm -rf sandbox tmp; mkdir -p dump sandbox tmp; chown bin: sandbox tmp";
    asRoot(`${anew}; mkdir sandbox/d; echo 42 >sandbox/d/file; chown -R bin: sandbox`);
    expect([packing(bin), anew, unpacking(bin)].map(asRoot)).toEqual([true, true, true]);
    expect(fs.statSync(`${bundle}/sandbox/d/file`)).toMatchObject({ uid: bin.uid, size: 3 });

    // Without the folder's own entry, as if the link had come just after it.
    asRoot(`tar -cf dump/sandbox.tar -C sandbox d/file; ${anew}; ln -s ${vault.inner} sandbox/d`);
    expect([asRoot(unpacking(bin)), vault.isIntact()]).toEqual([false, true]);

    fs.linkSync(vault.file, `${bundle}/sandbox/hard`);
    expect(asRoot(packing(bin))).toBe(false);
    expect(fs.readFileSync(`${bundle}/dump/sandbox.tar`, "latin1")).not.toContain(SECRET);
  });

  test("CRIU is given other users' containers only if the administrator says so", () => {
    expect(whyOnlyRootIsDumped({})).toContain("ALLOT_CRIU_ANY_USER");
    expect(whyOnlyRootIsDumped({ ALLOT_CRIU_ANY_USER: "1" }) ?? "").not.toContain("ALLOT_CRIU");
  });

  test("shipped programs get a copy of a Node that their user cannot reach", async () => {
    const own = `${tempDir()}/node`;
    fs.writeFileSync(own, "#!/bin/sh\necho ran", { mode: 0o755 });
    const findNode = createNodeFinder(openDir(), own);
    const { uid, gid } = userNamed("bin").other;
    const start = (path) => spawnSync(path, { uid, gid, cwd: "/", encoding: "utf8" });
    expect(start(own).error.code).toBe("EACCES");
    expect(start(await findNode(userNamed("bin"))).stdout).toBe("ran\n");
    expect(await findNode(userNamed("root"))).toBe(own);
  });
});
