/** `image add` from Debian's docker-registry, through real skopeo. */
import { execFileSync, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { clusterForTest, type TestCluster } from "../support/cluster.ts";
import { freePorts } from "../support/nats-server.ts";
import { filesWith } from "../support/search.ts";
import { describeAsRoot, tempDir, until } from "../support/wait.ts";

const PASSWORD = "for-this-registry";

async function startRegistry(dir: string): Promise<string> {
  const address = `127.0.0.1:${(await freePorts(1))[0]}`;
  const [config, users] = [join(dir, "config.yml"), join(dir, "users")];
  execFileSync("htpasswd", ["-cbB", users, "ann", PASSWORD], { stdio: "ignore" });
  const storage = { filesystem: { rootdirectory: join(dir, "data") } };
  const auth = { htpasswd: { realm: "test", path: users } };
  writeFileSync(config, JSON.stringify({ version: "0.1", storage, auth, http: { addr: address } }));
  const registry = spawn("docker-registry", ["serve", config], { stdio: "ignore" });
  onTestFinished(() => void registry.kill("SIGKILL"));
  await until(async () => (await fetch(`http://${address}/v2/`)).status === 401, "the registry");
  return address;
}

/** As `docker save` writes it: busybox, with a command and a variable. */
function savedImage(dir: string): string {
  mkdirSync(join(dir, "root/bin"), { recursive: true });
  execFileSync("sh", ["-c", "cp /bin/busybox root/bin && tar -cf layer.tar -C root bin"], {
    cwd: dir,
  });
  const layer = createHash("sha256")
    .update(readFileSync(join(dir, "layer.tar")))
    .digest("hex");
  const config = { Env: ["WORD=pulled"], Cmd: ["/bin/busybox", "sh", "-c", 'echo "$WORD $PW"'] };
  const rootfs = { type: "layers", diff_ids: [`sha256:${layer}`] };
  const architecture = process.arch === "x64" ? "amd64" : process.arch;
  writeFileSync(
    join(dir, "config.json"),
    JSON.stringify({ architecture, os: "linux", config, rootfs }),
  );
  writeFileSync(join(dir, "manifest.json"), '[{"Config": "config.json", "Layers": ["layer.tar"]}]');
  execFileSync("tar", ["-cf", "saved.tar", "manifest.json", "config.json", "layer.tar"], {
    cwd: dir,
  });
  return join(dir, "saved.tar");
}

async function refusal(cluster: TestCluster, source: string, env = {}): Promise<string> {
  const { code, stderr } = await cluster.run(["image", "add", "none", source], { env });
  expect(code, stderr).toBe(2);
  return stderr;
}

describeAsRoot("an image in a registry", "it runs in a container", () => {
  test("is fetched with the user's login, and runs as it was built", async () => {
    const dir = tempDir();
    const [cluster, address] = await Promise.all([clusterForTest(), startRegistry(dir)]);
    cluster.env.REGISTRY_AUTH_FILE = join(dir, "auth.json");
    const skopeo = (...args: string[]) => execFileSync("skopeo", args, { env: cluster.env });
    const [saved, source] = [savedImage(dir), `docker://${address}/team/tool:1`];
    const credentials = ["--dest-tls-verify=false", `--dest-creds=ann:${PASSWORD}`];
    skopeo("copy", ...credentials, `docker-archive:${saved}`, source);

    expect(await refusal(cluster, source)).toMatch(/cannot fetch .*\n.*skopeo login/);
    skopeo("login", "--tls-verify=false", "-u", "ann", "-p", PASSWORD, address);
    expect(await refusal(cluster, `${source}0`)).toContain("manifest unknown");
    expect(await refusal(cluster, `${source} --help`)).toContain("invalid reference");
    expect(await refusal(cluster, source, { PATH: dir })).toContain("needs skopeo");
    writeFileSync(join(dir, "skopeo"), "", { mode: 0o644 });
    expect(await refusal(cluster, source, { PATH: dir })).toContain("needs skopeo");

    const pulled = await cluster.json(["image", "add", "tool", source]);
    expect((await cluster.json(["image", "add", "saved", saved])).digest).toBe(pulled.digest);
    await cluster.ok(["secret", "set", "pw"], { input: "hush" });
    expect(await cluster.ok(["run", "--image", "tool", "--secret", "PW=pw"])).toBe("pulled hush");

    const waits = ["--", "/bin/busybox", "sh", "-c", "echo up; exec /bin/busybox sleep 600"];
    const job = await cluster.ok(["submit", "--image", "tool", "--secret", "PW=pw", ...waits]);
    await until(async () => (await cluster.ok(["logs", job])) === "up", "the container");
    const step = cluster.start(["exec", job, ...waits]);
    await until(step.stdout, "a step in it");
    expect(filesWith(cluster.dir, "PW=hush")).toEqual([]);

    expect((await cluster.json(["image", "list"])).map(({ name }) => name)).not.toContain("none");
    expect(readdirSync(cluster.env.TMPDIR as string)).toEqual([]);
    expect(filesWith(cluster.dir, PASSWORD)).toEqual([]);
  });
});
