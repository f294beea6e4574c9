import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { makeRoot } from "../host/image.ts";
import { clusterForTest, ROOT } from "../support/cluster.ts";
import { describeWith, until } from "../support/wait.ts";
import { tarOf } from "./support.ts";

/** Has a podman of its own save one image in both formats. */
function saveWithPodman(dir: string, root: string) {
  const own = ["root", "runroot", "tmpdir"].flatMap((flag) => [`--${flag}`, join(dir, flag)]);
  const settings = ["--storage-driver=vfs", "--cgroup-manager=cgroupfs", "--events-backend=none"];
  const podman = (args, input?) =>
    execFileSync("podman", [...own, ...settings, ...args], { input, stdio: "pipe" });
  const changes = ["ENV WHO=podman", "WORKDIR /srv", 'CMD ["sh","-c","echo $WHO; cat greeting"]'];
  const tar = execFileSync("tar", ["-cC", root, "."], { maxBuffer: Infinity });
  podman(["import", ...changes.flatMap((it) => ["--change", it]), "-", "localhost/tools"], tar);
  for (const format of ["docker", "oci"]) {
    const file = join(dir, `${format}.tar`);
    podman(["save", "--format", `${format}-archive`, "-o", file, "localhost/tools"]);
  }
}

describeWith("images in a cluster", ["root", "runc", "podman", "busybox"], () => {
  test("what podman saved runs, spreads between agents, and draws later tasks", async () => {
    const cluster = await clusterForTest({ agents: 2 });
    const rootfs = join(cluster.cwd, "rootfs");
    mkdirSync(rootfs);
    saveWithPodman(cluster.cwd, makeRoot(rootfs));
    const [docker, oci] = await Promise.all(
      ["docker", "oci"].map((name) => cluster.json(["image", "add", name, `${name}.tar`])),
    );
    expect(docker.digest).toBe(oci.digest);

    const runOn = (name) => cluster.ok(["run", "--image", "oci", "--require", `name=${name}`]);
    expect(await runOn("agent-2")).toBe("podman\nhello from the image");
    await until(async () => (await cluster.json(["image", "list"]))[0].agents === 1, "a holder");
    const whereItRuns = ["run", "--image", "docker", "--", "sh", "-c", "echo $ALLOT_AGENT"];
    expect(await cluster.ok(whereItRuns)).toBe("agent-2");
    expect(await runOn("agent-1")).toBe("podman\nhello from the image");
    const log = readFileSync(join(cluster.dir, "logs/executor.agent-1.log"), "utf8");
    expect(log).toContain("fetching an image");
    expect(log).not.toContain("the store");

    writeFileSync(join(cluster.cwd, "bad.tar"), await tarOf(["../x", "1"]));
    const refused = await cluster.run(["image", "add", "bad", "bad.tar"]);
    expect(refused.code).toBe(2);
    expect(refused.stderr).toContain('the entry "../x" would land outside the image');

    const page = readFileSync(join(ROOT, "docs/images.md"), "utf8");
    const commands = /```sh\n(.*?)\n```/s.exec(page)?.[1]?.split("\n") ?? [];
    expect(commands.length).toBeGreaterThan(0);
    for (const command of commands) await cluster.ok(command.split(" ").slice(1));
  }, 180_000);
});
