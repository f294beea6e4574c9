import { once } from "node:events";
import { chmodSync, cpSync, readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { basename } from "node:path";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { detectFeatures, findObstacles } from "../../src/host/container/features.ts";
import { findTools, whyOnlyRootIsDumped } from "../../src/host/container/tools.ts";
import { readText } from "../../src/host/system/processes.ts";
import { criuBinary } from "../support/criu.ts";
import { describeWith, tempDir, until } from "../support/wait.ts";
import { CONTAINER_NEEDS } from "./image.ts";
import { cgroupsNamed, inImage, openDir, rootForSuite, sh, startHost } from "./support.ts";

/** Counts in memory, on stdout and in open files of both writable places, until told to stop. */
const COUNTER = `exec 3>count 4>/tmp/count; i=0
  until [ -e stop ]; do i=$((i + 1)); echo $i; echo $i >&3; echo $i >&4; sleep 0.01; done
  cmp count /tmp/count && exit 7`;

const LIMIT_FILES = "/sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes";

const upTo = (last) => Array.from({ length: last }, (_, i) => `${i + 1}\n`).join("");

describeWith("a dump", CONTAINER_NEEDS, () => {
  const root = rootForSuite();
  const tools = { ...findTools() };
  const problems = [];
  const start = (more = {}) =>
    startHost({ tools, onDumpFailed: (problem) => problems.push(problem), ...more });
  beforeAll(() => {
    tools.criu = criuBinary();
  }, 300_000);

  const dumpable = (checkpointDir, prepared = {}) => ({
    ...inImage(root, {}, { checkpointDir, ...prepared }),
    checkpoints: { by: "dump" },
  });

  /** Returns a copy of the folder, as another agent would get it. */
  async function dump(task, checkpointDir) {
    task.perform("dump");
    await until(() => task.heard("gone") ?? task.heard("dumpFailed"), "the dump");
    expect(task.heard("exited")?.exit ?? problems.pop()).toEqual({ reason: "exit", exitCode: 75 });
    const copy = tempDir();
    cpSync(checkpointDir, copy, { recursive: true });
    return copy;
  }

  test.each([
    { user: whyOnlyRootIsDumped() ? "root" : "nobody", inits: [true, false, false] },
    { user: "root", inits: [false, true, true] },
  ])(
    "moves a counter of $user twice (init: $inits), with no step lost or repeated",
    async ({ user, inits }) => {
      let folder = tempDir();
      let seen = "";
      for (const [hop, hasInit] of inits.entries()) {
        const host = start({ tools: { ...tools, init: hasInit ? tools.init : undefined } });
        const more = { ...dumpable(folder, { folders: [openDir()] }), user };
        const task = host.spawn(sh(COUNTER), { ...more, resources: { cpus: 1000, mem: 64_000 } });
        await until(() => task.output().length > 10 || task.heard("exited"), "it to count");
        expect(task.heard("exited")).toBeUndefined();
        if (hop === 1) task.perform("freeze");
        if (hop < 2) folder = await dump(task, folder);
        else {
          writeFileSync(`${task.sandbox}/stop`, "");
          expect((await task.exited()).exit).toEqual({ reason: "exit", exitCode: 7 });
          expect(readText(`${task.sandbox}/count`)).toBe(seen + task.output());
        }
        await task.gone();
        expect(cgroupsNamed(`${basename(host.cgroups()[0])}-`)).toEqual([]);
        seen += task.output();
      }
      expect(seen).toBe(upTo(seen.split("\n").length - 1));
    },
  );

  test("restores a task under its memory limit", async () => {
    const { spawn } = start();
    const folder = tempDir();
    const script = `until [ -e go ]; do cat ${LIMIT_FILES} 2>/dev/null; sleep 0.02; done
      exec tail /dev/zero`;
    const resources = { cpus: 1000, mem: 48_000 };
    const first = spawn(sh(script), { ...dumpable(folder), resources });
    await first.line();
    const second = spawn(sh(script), { ...dumpable(await dump(first, folder)), resources });
    await second.shows(new RegExp(`\n${48 * 2 ** 20}\n`));
    writeFileSync(`${second.sandbox}/go`, "");
    expect((await second.exited()).exit.reason).toBe("out-of-memory");
  });

  test("that fails leaves the task running, thawed, and nothing in the folder", async () => {
    const server = createServer((socket) => socket.on("error", () => {})).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const { spawn } = start();
    const connected = once(server, "connection");
    const cases = [
      [`sleep 600 | nc 127.0.0.1 ${server.address().port} &`, dumpable, /TCP/i],
      ["fallocate -l 1100000000 /tmp/big;", dumpable, /more than 1 GiB/],
      ["", (folder) => ({ ...dumpable(folder), stdin: {} }), /client/],
      ["", () => ({}), /not a container/],
    ];
    if (whyOnlyRootIsDumped()) {
      cases.push([
        "",
        (folder) => ({ ...dumpable(folder), user: "nobody" }),
        /only root's containers/,
      ]);
    }
    for (const [first, more, problem] of cases) {
      const folder = tempDir();
      const task = spawn(sh(`${first} while :; do echo tick; sleep 0.01; done`), more(folder));
      await Promise.all([connected, task.line()]);
      task.perform("freeze");
      task.perform("dump");
      await until(() => task.heard("dumpFailed"), "the failure");
      expect([problems.pop(), readdirSync(folder)]).toEqual([expect.stringMatching(problem), []]);
      const { length } = task.output();
      await until(() => task.output().length > length + 20, "more ticks");
      task.signal("SIGKILL");
    }
  });

  test("gives way to a kill", async () => {
    const task = start().spawn(sh(COUNTER), dumpable(tempDir()));
    await task.line();
    task.perform("dump");
    task.signal("SIGKILL");
    await task.gone();
    expect(task.heard("exited").exit.exitCode).toBe(137);
  });

  test("is refused where it cannot be restored faithfully", async () => {
    const { spawn, run } = start();
    const folder = tempDir();
    const task = spawn(sh(COUNTER), dumpable(folder));
    await task.line();
    const copy = await dump(task, folder);
    const refuses = async (more, text) =>
      expect(await run(sh(COUNTER), { ...dumpable(copy), ...more })).toMatchObject({
        reason: "no-checkpoint",
        message: expect.stringContaining(text),
      });
    await refuses({ image: "sha256:other" }, "another image");
    await refuses({ user: "nobody" }, "its user had id 0");
    chmodSync(copy, 0o777);
    await refuses({}, "others than root can write");
    chmodSync(copy, 0o700);
    writeFileSync(`${copy}/pstree.img`, "damaged");
    await refuses({}, "CRIU");
    writeFileSync(`${copy}/allot-dump.json`, '{"format":2}');
    await refuses({}, "upgrade allot");
  });

  test("is a feature only where a trial works, and the verdict lasts until CRIU changes", async () => {
    const dir = tempDir();
    const options = { tools: { ...tools, criu: `${dir}/my-criu` }, cache: `${dir}/cache.json` };
    const install = (text) =>
      writeFileSync(options.tools.criu, `#!/bin/sh\n${text}`, { mode: 0o755 });
    install("exit 1");
    expect(await findObstacles(options)).toEqual({
      containers: null,
      dumps: expect.stringMatching(/criu/i),
    });
    install(`[ -e ${dir}/off ] || exec ${tools.criu} "$@"`);
    expect(await detectFeatures(options)).toEqual(["containers", "dumps"]);
    writeFileSync(`${dir}/off`, "");
    expect(await detectFeatures(options)).toEqual(["containers", "dumps"]);
    expect(await detectFeatures({ ...options, afresh: true })).toEqual(["containers"]);
    expect(await detectFeatures({ ...options, tools: { ...tools, runc: "/bin/false" } })).toEqual(
      [],
    );
  });
});
