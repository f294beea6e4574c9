/** On a file system in a file. A copy of that file holds just what a power loss would leave. */
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { natsJournal } from "../../src/runtime/nats/journal.ts";
import { ServerFiles } from "../../src/runtime/nats/server-files.ts";
import { joinBus } from "../../src/services/process/bus.ts";
import { runningServices, signal, waitForExit } from "../../src/services/state/processes.ts";
import { folderForTest } from "../support/cluster.ts";
import { natsServerBinary } from "../support/nats-binary.ts";
import { freePorts, startNatsIn } from "../support/nats-server.ts";
import { describeWith, tempDir } from "../support/wait.ts";
import { bytes, contents, open, pattern } from "./contracts.ts";
import { client, ownServer } from "./nats-support.ts";

function disk(size = "256M") {
  const folder = tempDir();
  const [image, copy, dir] = ["image", "copy", "disk"].map((name) => join(folder, name));
  mkdirSync(dir);
  execFileSync("mkfs.ext4", ["-q", "-m0", image, size]);
  const mount = (file) => execFileSync("mount", ["-o", "loop,commit=600", file, dir]);
  const unmount = () => void execFileSync("umount", ["--lazy", dir]);
  mount(image);
  onTestFinished(unmount);
  return {
    dir,
    flush: () => execFileSync("sync", ["-f", dir]),
    /** `kill` ends the processes that use it. */
    async losePower(kill) {
      execFileSync("cp", ["--sparse=always", image, copy]);
      await kill();
      unmount();
      mount(copy);
    },
  };
}

/** As the first release's `init` wrote it where it found 2.9. */
async function initAsBefore(cluster, dir: string) {
  const [port, natsPort] = await freePorts(2);
  const ports = ["--port", `${port}`, "--nats-port", `${natsPort}`];
  await cluster.ok(["init", join(dir, "made"), "--host", "localhost", ...ports]);
  cluster.useFolder(join(dir, "made", "localhost"));
  const path = join(cluster.dir, "nats.conf");
  const text = readFileSync(path, "utf8");
  writeFileSync(path, text.replace(/^jetstream.*/m, 'jetstream { store_dir: "nats" }'));
  return natsPort;
}

describeWith("on a disk of its own", ["root", "mkfs.ext4"], () => {
  test.for(["up, with the server on PATH", "init, with no sync_interval for 2.10"])(
    "acknowledged jobs survive a power loss: %s",
    async (how) => {
      const { dir, flush, losePower } = disk();
      const cluster = folderForTest();
      cluster.useFolder(join(dir, "state"));
      if (how.startsWith("init")) {
        const newer = dirname(natsServerBinary({ replicated: true }));
        cluster.env.PATH = `${newer}${delimiter}${cluster.env.PATH}`;
        await initAsBefore(cluster, dir);
        flush();
      }
      await cluster.ok(["up", "--agents", "0"]);
      const id = await cluster.ok(["submit", "--", "true"]);
      await cluster.ok(["role", "set", "astro", "--weight", "3"]);
      const services = runningServices(cluster.dir);
      expect(services.map(({ kind }) => kind)).toContain("nats");
      await losePower(async () => {
        for (const service of services) signal(service, "SIGKILL");
        expect(await waitForExit(services, 60_000)).toEqual([]);
      });
      await cluster.ok(["up"]);
      expect(await cluster.json(["job", "list"])).toMatchObject([{ id }]);
      expect(await cluster.ok(["role", "list"])).toContain("astro");
    },
  );

  test("a journal survives one across new blocks, and just after a snapshot", async () => {
    const { dir, losePower } = disk();
    const server = await ownServer({ storeDir: dir, binary: natsServerBinary() });
    const options = { replicas: 1, files: new ServerFiles(dir, () => false) };
    const journal = natsJournal(await client(server.url), "j", options);
    const { writer } = await open(journal, 1);
    await writer.append(pattern(14 << 20));
    await writer.compact(bytes("snapshot"));
    await losePower(server.kill);
    await server.start();
    expect(await contents(journal, 1)).toEqual({ snapshot: "snapshot", entries: [] });
  });

  test("a store of over half its disk takes writes after a restart", async () => {
    const { dir } = disk("128M");
    const cluster = folderForTest();
    const port = await initAsBefore(cluster, dir);
    const kill = await startNatsIn(cluster.dir, port);
    onTestFinished(kill);
    const { connection, close } = await joinBus(cluster.dir, "test");
    onTestFinished(close);
    const { writer } = await open(natsJournal(connection, "filler", { replicas: 1 }), 1);
    await writer.append(pattern(64 << 20));
    await kill();
    await cluster.ok(["up", "--agents", "0"]);
    expect(await cluster.ok(["submit", "--", "true"])).toBe("1");
  });
});

test("a server that syncs by itself costs a service no look at its files", async () => {
  await expect(new ServerFiles(tempDir(), () => true).sync("absent")).resolves.toBeUndefined();
  await expect(new ServerFiles(tempDir(), () => false).sync("absent")).rejects.toThrow(/not in/);
});
