import { execSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFailed, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { allotBin, folderForTest, ROOT } from "../support/cluster.ts";
import { freePorts, NATS_ENV, natsServerBinary } from "../support/nats-server.ts";
import { describeWith, tempDir, until } from "../support/wait.ts";

const DEPLOY = join(ROOT, "deploy");

function run(program: string, args: string[]) {
  const { status, stdout, stderr } = spawnSync(program, args, { encoding: "utf8" });
  return { status, said: `${stdout}${stderr}` };
}

describeWith("the units", ["systemd-analyze"], () => {
  test("pass systemd's check", () => {
    const dir = tempDir();
    const units = readdirSync(join(DEPLOY, "systemd")).filter((name) => name.endsWith(".service"));
    for (const name of units) {
      // The check looks for each program, and this one is not installed.
      const unit = readFileSync(join(DEPLOY, "systemd", name), "utf8").replace(
        "ExecStart=allot",
        `ExecStart=${allotBin()}`,
      );
      writeFileSync(join(dir, name), unit);
    }
    expect(units).toHaveLength(4);
    const paths = units.map((name) => join(dir, name.replace("@", "@batch")));
    const checked = run("systemd-analyze", ["verify", "--recursive-errors=no", ...paths]);
    expect(checked).toEqual({ status: 0, said: "" });
  });
});

test.each([
  { version: "2.10.27", config: "cluster {", threads: "1" },
  { version: "2.10.27", config: "jetstream {", threads: "" },
  { version: "2.12.10", config: "cluster {", threads: "" },
])("the unit gives NATS $version with $config the thread limit $threads", (given) => {
  const cwd = tempDir();
  writeFileSync(join(cwd, "nats.conf"), `${given.config}\n}\n`);
  const server = `#!/bin/sh\n[ $1 = -v ] && echo nats-server: v${given.version} || echo "$*:$GOMAXPROCS"`;
  writeFileSync(join(cwd, "nats-server"), server, { mode: 0o755 });
  const unit = readFileSync(join(DEPLOY, "systemd/allot-nats.service"), "utf8");
  const [, command] = /^ExecStart=(.*)$/m.exec(unit);
  const env = { PATH: `${cwd}:${process.env.PATH}` };
  expect(execSync(command, { cwd, env, encoding: "utf8" })).toBe(`-c nats.conf:${given.threads}\n`);
});

test("every service comes back after a reboot, and tasks may lock memory", () => {
  const { services } = parse(readFileSync(join(DEPLOY, "compose.yaml"), "utf8"), { merge: true });
  const once = Object.keys(services).filter((name) => services[name].restart !== "unless-stopped");
  expect(once).toEqual(["init", "join"]);
  const unit = readFileSync(join(DEPLOY, "systemd/allot-agent.service"), "utf8");
  expect(unit).toMatch(/^LimitMEMLOCK=infinity$/m);
});

describeWith("the alerts", ["promtool"], () => {
  const rules = parse(readFileSync(join(DEPLOY, "alerts.yaml"), "utf8")).groups[0].rules;

  test("each fire when they should, and none on a healthy cluster", () => {
    const cases = join(ROOT, "test/deploy/alerts.yaml");
    expect(run("promtool", ["test", "rules", cases])).toMatchObject({ status: 0 });
    const fired = parse(readFileSync(cases, "utf8"))
      .tests.flatMap((one) => one.alert_rule_test ?? [])
      .map(({ alertname }) => alertname);
    expect(new Set(fired)).toEqual(new Set(rules.map(({ alert }) => alert)));
  });

  test("use only metrics that there are", () => {
    const manual = readFileSync(join(ROOT, "docs/monitoring.md"), "utf8");
    const used = rules.flatMap(({ expr }) => expr.match(/allot_\w+/g) ?? []);
    expect(used.length).toBeGreaterThan(0);
    expect(used.filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
  });
});

test("three servers of nats.conf carry a cluster, and can lose one", async () => {
  const cluster = folderForTest();
  await cluster.ok(["init", "made", "--host", "localhost"]);
  const ports = await freePorts(6);
  const password = { ALLOT_NATS_PASSWORD: "for-this-test" };
  const routes = ports.slice(3).map((port, at) => [`ROUTE_${at + 1}`, `nats://localhost:${port}`]);
  const logs = ["", "", ""];
  onTestFailed(() => console.error(logs.join("\n")));
  const servers = [0, 1, 2].map((at) => {
    const cwd = tempDir();
    for (const name of ["ca.pem", "cert.pem", "cert.key"]) {
      cpSync(join(cluster.cwd, "made/localhost", name), join(cwd, name));
    }
    const env = {
      ...NATS_ENV,
      NODE_NAME: `nats-${at + 1}`,
      NODE_LISTEN: `127.0.0.1:${ports[at]}`,
      NODE_ROUTE_LISTEN: `127.0.0.1:${ports[3 + at]}`,
      ...Object.fromEntries(routes),
      ...password,
    };
    const args = ["-c", join(DEPLOY, "nats.conf")];
    const server = spawn(natsServerBinary({ replicated: true }), args, { cwd, env });
    server.stderr.on("data", (chunk) => (logs[at] += chunk));
    const closed = once(server, "close");
    onTestFinished(async () => {
      server.kill("SIGKILL");
      await closed;
    });
    return server;
  });
  await until(() => logs.every((log) => log.includes("Server is ready")), "the servers to listen");

  const authority = join(cluster.cwd, "made/ca.pem");
  Object.assign(
    cluster.env,
    { ALLOT_NATS_USER: "allot", NODE_EXTRA_CA_CERTS: authority },
    password,
  );
  const urls = ports.slice(0, 3).map((port) => `tls://localhost:${port}`);
  await cluster.ok(["up", "--nats", urls.join(",")]);
  expect(await cluster.ok(["run", "--", "echo", "three"])).toBe("three");
  servers[0].kill("SIGKILL");
  expect(await cluster.ok(["run", "--", "echo", "two"])).toBe("two");
  await cluster.ok(["down"]);
});
