/** Run by `.ci/with-podman`, which builds the image from the Dockerfile. */
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { GenericContainer, Wait } from "testcontainers";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { ROOT } from "../support/cluster.ts";
import { until } from "../support/wait.ts";

const FILE = join(ROOT, "deploy/compose.yaml");
const { services } = parse(readFileSync(FILE, "utf8"), { merge: true });
const started = new Map();

/** A service as Compose would start it, except that all share one network stack. */
class Service extends GenericContainer {
  constructor(name: string, hostname: string) {
    super(process.env.ALLOT_TEST_IMAGE as string);
    const service = services[name];
    const sharedWith = started.get(service.pid?.replace("service:", ""));
    Object.assign(this.hostConfig, {
      CgroupParent: process.env.ALLOT_TEST_CGROUP_PARENT,
      Binds: service.volumes,
      Init: service.init,
      Privileged: service.privileged,
      PidMode: sharedWith && `container:${sharedWith.getId()}`,
    });
    Object.assign(this.createOpts, { StopSignal: service.stop_signal, User: service.user });
    const endsByItself = ["init", "join"].includes(name);
    this.withHostname(hostname)
      .withNetworkMode("host")
      .withExtraHosts([{ host: "head", ipAddress: "127.0.0.1" }])
      .withCommand(service.command.map((word: string) => word.replaceAll("$$", "$")))
      .withEnvironment(service.environment ?? {})
      .withWorkingDir(service.working_dir ?? "/")
      .withWaitStrategy(endsByItself ? Wait.forOneShotStartup() : Wait.forAll([]));
  }
}

async function allot(...args: string[]): Promise<string> {
  const { exitCode, stdout, stderr } = await started.get("master").exec(["allot", ...args]);
  if (exitCode !== 0) throw new Error(`allot ${args.join(" ")}: exit ${exitCode}\n${stderr}`);
  return stdout.trim();
}

test("Compose accepts the file", () => {
  const args = ["-f", FILE, "config", "--services"];
  const listed = execFileSync("docker-compose", args, { encoding: "utf8" });
  expect(listed.trim().split("\n").sort()).toEqual(Object.keys(services).sort());
});

test("its containers make a cluster, and a stopped agent's task moves to the other", async () => {
  for (const name of Object.keys(services)) {
    const service = services[name];
    for (let copy = 1; copy <= (service.deploy?.replicas ?? 1); copy++) {
      const hostname = service.deploy ? `${name}-${copy}` : name;
      const container = await new Service(name, hostname).start();
      started.set(hostname, container);
      onTestFinished(async () => {
        if (started.has(hostname)) await container.stop({ timeout: 0 });
      });
    }
  }
  const json = async (...args: string[]) => JSON.parse(await allot(...args, "--json"));
  await until(async () => (await json("agent", "list")).length === 2, "both agents");
  expect(await json("status")).toMatchObject({ bus: "nats", url: "https://head:7070" });
  for (const { isolation } of await json("agent", "list")) expect(isolation).toMatch(/^cgroup/);
  const who = ["--cwd", "sandbox", "--", "sh", "-c", "echo $(id -un) $(hostname)"];
  const gang = await allot("run", "--gang", "2", "--max-per-agent", "1", ...who);
  expect(gang.split("\n").sort()).toEqual(["node agent-1", "node agent-2"]);

  const job = await allot("submit", "--cwd", "sandbox", "--", "sleep", "600");
  const runningOn = (other?: string) =>
    until(async () => {
      const [{ state, agent }] = await json("task", "list", job);
      return state === "running" && agent !== other && agent;
    }, "the task to run");
  const first = await runningOn();
  await started.get(first).stop({ timeout: 60_000 });
  started.delete(first);
  expect(await runningOn(first)).toMatch(/^agent-[12]$/);
});
