import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { runningServices } from "../../src/services/state/processes.ts";
import { makeRoot } from "../host/image.ts";
import { allotBin, folderForTest, ROOT } from "../support/cluster.ts";
import { describeWith, until } from "../support/wait.ts";

/** It loads what a pool needs, and the program for its workers, only once it is told to go on. */
const LONG_LIVED = `
import { once } from "node:events";
import { AllotError, connect } from "./dist/index.mjs";

const cluster = await connect();
console.error("connected");
await once(process.stdin.resume(), "end");
const pool = await cluster.functions({ module: process.argv[2], workers: 1 });
const refusal = await cluster.functions({ module: "missing.mjs" }).catch((error) => error);
console.log(await pool.call("double", 21), refusal instanceof AllotError);
await pool.close();
await cluster.close();
`;

describeWith("an upgrade in place", ["root", "runc", "busybox"], () => {
  test("what runs needs none of the files that it was started from", async () => {
    const cluster = folderForTest();
    const { cwd, env } = cluster;
    const dist = join(cwd, "dist");
    const install = () => cpSync(dirname(allotBin()), dist, { recursive: true });
    install();
    symlinkSync(join(ROOT, "node_modules"), join(cwd, "node_modules"));
    writeFileSync(join(cwd, "package.json"), '{ "type": "module" }');
    writeFileSync(join(cwd, "main.js"), LONG_LIVED);
    execFileSync(
      process.execPath,
      [join(dist, "allot.js"), "up", "--cpus", "2", "--masters", "2"],
      {
        env,
        stdio: "pipe",
      },
    );
    const functions = join(ROOT, "test/frameworks-library/fixtures/functions.mjs");
    const program = spawn(process.execPath, ["main.js", functions], { cwd, env });
    const printed = text(program.stdout);
    await once(program.stderr, "data");
    // Through the other master, so that the first has yet to load what stores an image.
    const root = makeRoot(join(cwd, "rootfs"));
    const other = { ALLOT_URL: cluster.urls[1], ALLOT_TOKEN: cluster.token };
    await cluster.ok(["image", "add", "tools", root], { env: other });

    // No file of the next release need have a name in common with this one's.
    rmSync(dist, { recursive: true });
    program.stderr.pipe(process.stderr);
    program.stdin.end();
    const image = await cluster.run(["image", "add", "more", root]);
    expect.soft(image.code, image.stderr).toBe(0);
    const container = await cluster.run(["run", "--image", "tools", "--", "echo", "inside"]);
    expect.soft(container.stdout, container.stderr).toBe("inside\n");
    expect.soft(await (await fetch(cluster.url)).text()).toContain("<html");
    expect.soft(await printed).toBe("42 true\n");

    // An executor is a new process, so its agent tries until there is a release to start it from.
    const executor = runningServices(cluster.dir).find(({ kind }) => kind === "executor");
    process.kill(executor.pid, "SIGKILL");
    await until(() => /Cannot find module .*service\.js/.test(cluster.logs(100)), "a failed start");
    install();
    expect(await cluster.ok(["run", "--", "echo", "again"])).toBe("again");
  });
});
