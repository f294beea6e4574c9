/** One of everything that a cluster stores. No job names a path, so each can run on any machine. */
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";
import { type Http, httpOf, list } from "./visible.ts";

export const SMALL = { cpus: 0.05, cwd: "sandbox", grace: "1s" };
const FOREVER = "echo up; exec sleep 1000000";
const SERVICE = { ...SMALL, command: FOREVER, service: true };
/** Stops for a checkpoint the first time, and prints what it saved the second. */
const SAVER =
  'cd "$ALLOT_CHECKPOINT_DIR"; [ -e note ] && exec cat note; ' +
  "trap 'echo saved by the release > note; exit 75' USR1; echo armed; while :; do sleep 0.1; done";

const node = (program: string) => ["node", "-e", program];
const ECHO = 'require("net").createServer((s) => s.on("error", () => {}).pipe(s))';
const CHATTER =
  'const s = require("net").connect(process.env.ALLOT_ADDR_ECHO_TCP.split(":")[1], "localhost");' +
  'setInterval(() => s.write("x"), 20); s.resume()';

/** The jobs of one round, by name. Those of the role `held` wait until its limit is lifted. */
export type Jobs = Record<string, string>;

export async function storeEverything(cluster: TestCluster, round: string) {
  const http = httpOf(cluster);
  const jobs: Jobs = {};
  const submit = async (name: string, job: object, as = http) => {
    const body = { name: `${name}-${round}`, ...("components" in job ? {} : SMALL), ...job };
    jobs[name] = (await as("POST", "/jobs", body, { "idempotency-key": body.name })).id;
    return jobs[name];
  };
  const tasks = (id: string) => list(http, `/jobs/${id}/tasks`);
  const reaches = (id: string, state: string, count = 1) =>
    until(
      async () => (await tasks(id)).filter((task) => task.state === state).length === count,
      `${count} tasks of job ${id} to be ${state}`,
    );
  const ends = (id: string) => http("GET", `/jobs/${id}?wait=60s`);
  const tools = { http, submit, tasks, reaches, ends, round };

  const secrets = await storeSettings(cluster, http, round);
  await storeWaiting(tools);
  await storeEnded(tools, httpOf(cluster, secrets.user));
  await storeApplications(tools);
  await reaches(await submit("running", { command: FOREVER }), "running");
  await reaches(await submit("running-retried", { command: FOREVER, retries: 5 }), "running");
  const partly = { command: `[ $ALLOT_TASK_INDEX -lt 3 ] || { ${FOREVER}; }`, array: "1-6%2" };
  await reaches(await submit("partly-done", partly), "succeeded", 2);
  await reaches(jobs["partly-done"], "running", 2);
  await http("POST", `/frameworks?name=spawned-${round}`, { ...SMALL, command: FOREVER });
  return { jobs, secrets };
}

async function storeSettings(cluster: TestCluster, http: Http, round: string) {
  await http("PATCH", `/roles/lab-${round}`, {
    weight: 3,
    guarantee: { cpus: 1, mem: "64M" },
    limit: { cpus: 4 },
    reclaimAfter: "1h",
    defaultMem: "64M",
    defaultTimeLimit: "1h",
    maxTimeLimit: "2d",
  });
  const token = async (rights: object) => http("POST", "/tokens", rights);
  const user = await token({ user: "daemon", roles: [`lab-${round}`] });
  const admin = await token({ user: "root", admin: true });
  const revoked = await token({ user: "nobody" });
  await http("DELETE", `/tokens/${revoked.id}`);
  // A refusal, for the audit log.
  await httpOf(cluster, user.token)("GET", "/tokens").catch(() => {});
  const signIn = () => http("POST", "/sign-in-codes");
  await http("POST", "/sessions", { code: (await signIn()).code });
  await signIn();
  // An embedded cluster refuses, and prints nothing.
  const invitation = (await cluster.run(["token", "create", "--agent"])).stdout;

  mkdirSync(join(cluster.cwd, "root"), { recursive: true });
  writeFileSync(join(cluster.cwd, "root/file"), `image ${round}\n`);
  for (const name of [`base-${round}`, "removed"]) await cluster.ok(["image", "add", name, "root"]);
  await http("DELETE", "/images/removed");

  const built = ["index.mjs", "index.js"].map((name) => join(dirname(cluster.bin), name));
  const library = built.find(existsSync);
  // It exits without a word, so the master keeps it for its failover timeout.
  const scheduler =
    `const cluster = await (await import(${JSON.stringify(library)})).connect();` +
    `const framework = { name: "own-${round}", failoverTimeout: "20d" };` +
    "await cluster.framework(framework, { registered: () => process.exit(), offers() {} });";
  execFileSync(process.execPath, ["--input-type=module", "-e", scheduler], { env: cluster.env });
  await until(
    async () => JSON.stringify(await http("GET", "/frameworks")).includes(`own-${round}`),
    "the framework",
  );
  return { user: user.token, admin: admin.token, revoked: revoked.token, invitation };
}

async function storeWaiting({ http, submit, tasks, reaches, round }) {
  const role = `held-${round}`;
  const saver = await submit("checkpointed", { role, command: SAVER, onPreempt: "checkpoint" });
  await until(async () => (await http("GET", `/jobs/${saver}/logs`)).includes("armed"), "a trap");
  await http("PATCH", `/roles/${role}`, { limit: { cpus: 0.001 } });
  const [{ agent }] = await tasks(saver);
  await http("POST", `/agents/${agent}/drain`, {});
  await reaches(saver, "pending");
  await http("POST", `/agents/${agent}/resume`);

  const first = await submit("waiting", { role, command: "echo $WORD", env: { WORD: "waited" } });
  await http("PATCH", `/jobs/${first}`, { priority: 5, timeLimit: "10m" });
  await submit("dependent", { command: "echo after", after: [first] });
  await submit("waiting-array", { role, command: "echo $ALLOT_TASK_INDEX", array: "1-5:2%1" });
  await submit("waiting-gang", { role, command: "true", count: 2, gang: true });
  await submit("waiting-script", { role, script: '#!/bin/sh\necho "$1"\n', args: ["script"] });
  await submit("waiting-app", { role, type: "big-data", command: "echo placed" });
  await submit("impossible", {
    command: "true",
    image: `base-${round}`,
    gpus: 1,
    resources: { licence: 1 },
    require: { rack: ["a", "b"] },
    prefer: { disk: ["ssd"] },
    maxPerAgent: 1,
    ports: { fixed: 8080 },
    stdout: "out-{job}.txt",
  });
}

async function storeEnded({ http, submit, reaches, ends, round }, asUser: Http) {
  const failed = await submit("failed", { command: "echo oops >&2; exit 3", retries: 1 });
  const retried = await submit("retried", { command: "[ $ALLOT_ATTEMPT = 2 ]" });
  const cancelled = await submit("cancelled", { command: FOREVER });
  const step = (command: string, rest = {}) => ({ ...SMALL, command, ...rest });
  const ids = [
    failed,
    cancelled,
    await submit("succeeded", { command: ["echo", "héllo"], mem: "64M", ports: ["web"] }),
    await submit("of-a-user", { command: "echo mine", role: `lab-${round}` }, asUser),
    await submit("timed-out", { command: FOREVER, timeLimit: "200ms" }),
    await submit("never-ran", { command: "true", after: [failed] }),
    await submit("after-any", { command: "true", afterAny: [failed] }),
    await submit("mixed-array", { command: "exit $((ALLOT_TASK_INDEX % 2))", array: "1-4,10" }),
    await submit("lines", { command: ["echo", "{}"], entries: ["a b", "c"], replace: "{}" }),
    await submit("gang", { command: "echo $ALLOT_GANG_SIZE", count: 3, gang: true }),
    await submit("interactive", { command: "true", interactive: true }),
    await submit("pipeline", {
      components: { a: step("echo a"), b: step("echo b", { after: "a" }) },
    }),
  ];
  await reaches(cancelled, "running");
  await http("POST", `/jobs/${cancelled}/cancel`);
  await ends(retried);
  await http("POST", `/jobs/${retried}/retry`, {});
  for (const id of [retried, ...ids]) await ends(id);
}

async function storeApplications({ http, submit, tasks, reaches, ends, round }) {
  const shop = (webCommand: string) => ({
    type: "transactional",
    components: {
      setup: { ...SMALL, command: "echo set up" },
      db: { ...SERVICE, ports: ["sql"], ready: { command: "true" }, after: "setup" },
      web: { ...SERVICE, command: webCommand, calls: ["db"], ready: { command: "true" } },
    },
  });
  const updated = await submit("app-updated", shop(FOREVER));
  await reaches(updated, "running", 2);
  await http("PUT", `/jobs/${updated}`, {
    name: `app-updated-${round}`,
    ...shop(`: 2; ${FOREVER}`),
  });
  const isRolled = (task) => task.state === "running" && task.attempts === 2;
  await until(async () => (await tasks(updated)).some(isRolled), "the update");

  const scaled = await submit("app-scaled", { type: "big-data", components: { pool: SERVICE } });
  for (const count of [3, 2]) {
    await http("POST", `/jobs/${scaled}/scale`, { component: "pool", count });
    await reaches(scaled, "running", count);
  }

  const broken = { ...SMALL, command: "exit 4", retries: 1 };
  const components = { broken, next: { ...SMALL, command: "true", after: "broken" } };
  await ends(await submit("app-failed", { type: "big-data", components }));
  await ends(await submit("app-succeeded", { type: "big-data", command: "echo done", count: 2 }));
  const limping = { type: "big-data", components: { broken, fine: SERVICE } };
  await reaches(await submit("app-partly-failed", limping), "failed");

  const listen = node(`${ECHO}.listen(process.env.ALLOT_PORT_TCP)`);
  const auto = await submit("app-auto", {
    type: "auto",
    components: {
      echo: { ...SERVICE, command: listen, ports: ["tcp"], ready: { tcp: "tcp" } },
      chatter: { ...SERVICE, command: node(CHATTER), calls: ["echo"] },
    },
  });
  const isJudged = async () =>
    JSON.stringify(await http("GET", `/jobs/${auto}`)).includes("transactional");
  await until(isJudged, "a verdict");
  await http("POST", `/jobs/${auto}/cancel`);
  await ends(auto);
}
