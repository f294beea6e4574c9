/** Two Unix users, each with a token, on one cluster whose agent is root. */
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { connect } from "../../src/index.ts";
import { CONTAINER_NEEDS, makeRoot } from "../host/image.ts";
import { Scheduler } from "../mesos/client.ts";
import { startTestCluster, type TestCluster } from "../support/cluster.ts";
import { describeWith, until } from "../support/wait.ts";
import { idOf, makeVault, SECRET } from "./support.ts";

const fixture = (name) => new URL(`./fixtures/${name}.mjs`, import.meta.url);
const WAIT = "while :; do sleep 0.1; done";

async function outputOf(job): Promise<string> {
  let text = "";
  for await (const { bytes } of job.logs()) text += Buffer.from(bytes);
  return text;
}

const linesOf = async (job) =>
  (await until(async () => /^.*\n$/s.exec(await outputOf(job)), "output"))[0].trim().split("\n");

async function run(user, file) {
  const job = await user.submit({ cpus: 0.1, ...file });
  await job.wait();
  for await (const task of job.tasks()) return { ...task, output: await outputOf(job) };
}

describeWith("two Unix users", CONTAINER_NEEDS, () => {
  let local: TestCluster;
  let [ann, bob, ghost] = [];
  const tokens = {};
  const vaultNamed = (name) => makeVault(join(local.root, name));

  beforeAll(async () => {
    // So that whatever is closed was closed on purpose.
    const umask = process.umask(0);
    local = await startTestCluster({ cpus: 4, flags: ["--mesos-port", "0"] }).finally(() =>
      process.umask(umask),
    );
    const logIn = async (user) => {
      tokens[user] = await local.ok(["token", "create", "--user", user]);
      return connect({ url: local.url, token: tokens[user] });
    };
    const root = makeRoot(join(local.cwd, "rootfs"));
    fs.copyFileSync(`${root}/opt/box/busybox`, `${root}/srv/id`);
    fs.chmodSync(`${root}/srv/id`, 0o6755);
    execFileSync("mknod", ["-m", "666", `${root}/srv/zero`, "c", "1", "5"]);
    for (const name of ["dev", "etc", "tmp"]) fs.symlinkSync(`/sandbox/${name}`, `${root}/${name}`);
    [ann, bob, ghost] = await Promise.all([
      logIn("daemon"),
      logIn("bin"),
      logIn("no-such-user"),
      local.ok(["image", "add", "odd", root]),
    ]);
  });

  afterAll(async () => {
    await Promise.all([ann?.close(), bob?.close(), ghost?.close()]);
    await local?.close();
  });

  test("neither can read the other's files or the cluster's, or use the other's socket", async () => {
    const service = { cpus: 0.1, service: true };
    const tell = (paths) => `echo mine >file; echo "$PWD/file\n${paths.join("\n")}"; ${WAIT}`;
    const web = tell(["$ALLOT_ADDR_FILE", "/proc/$$/environ", "/proc/$$/fd/1"]);
    const saver = `cd $ALLOT_CHECKPOINT_DIR; ${tell(["/proc/$$/cwd/file"])}`;
    const [pool, ...jobs] = await Promise.all([
      ann.functions({ module: fixture("worker"), workers: 1, cpus: 0.1 }),
      ann.submit({ command: saver, cpus: 0.1, onPreempt: "checkpoint" }),
      ann.submit({
        type: "transactional",
        components: {
          db: { ...service, command: WAIT, ports: ["sql"] },
          web: { ...service, command: web, calls: ["db"] },
        },
      }),
    ]);
    const anns = (await Promise.all(jobs.map(linesOf))).flat();
    const socket = await pool.call("socket");
    expect([anns.length, await pool.call("uid")]).toEqual([6, Number(idOf("daemon"))]);

    const found = execFileSync("find", [local.dir, "-type", "f"], { encoding: "utf8" });
    // The scripts in `bin` only start allot, for tasks that call their cluster.
    const own = found.split("\n").filter((path) => path && !path.includes("/agent-1/bin/"));
    const all = [...new Set([...anns, ...own])];
    expect(all).toContain(join(local.dir, "token"));
    const script = 'for f; do (: <"$f" || : >>"$f") 2>/dev/null && echo "$f"; done; true';
    const opened = async (user, paths) =>
      (await run(user, { command: ["bash", "-c", script, "bash", ...paths] })).output;
    // The whole path is too long for a socket.
    const call = `process.chdir(path.dirname(process.argv[1]));
      net.connect("socket", () => process.exit()).on("error", (error) => console.log(error.code))`;
    const connects = async (user) =>
      (await run(user, { command: [process.execPath, "-e", call, socket] })).output;
    const [byAnn, byBob, refused] = await Promise.all([
      opened(ann, anns),
      opened(bob, all),
      connects(bob),
    ]);
    expect([byAnn, byBob, refused]).toEqual([`${anns.join("\n")}\n`, "", "EACCES\n"]);
    expect(await connects(ann)).toBe("");
    const contained = ["sh", "-c", 'for f; do ls "$f" 2>/dev/null; done; true', "sh"];
    const { output } = await run(bob, { image: "odd", command: [...contained, ...all, "/srv/id"] });
    expect(output).toBe("/srv/id\n");
    await Promise.all([pool.close(), ...jobs.map((job) => job.cancel())]);
  });

  test("a spawned framework and its executor run as their user", async () => {
    const executors = { own: fixture("worker") };
    const spawned = await bob.spawnFramework({ module: fixture("scheduler"), executors });
    expect(await linesOf(await bob.job(spawned.job))).toEqual([`${idOf("bin")} ${idOf("bin")}`]);
    await bob.stopFramework(spawned.name);
  });

  /** How each of `tasks` ends. The framework then goes, with the offers that it holds. */
  async function throughMesos(user, tasks) {
    const scheduler = new Scheduler((await bob.status()).mesosUrl, tokens[user]);
    await scheduler.subscribe({ user: "root" });
    await scheduler.launch([await scheduler.offer()], tasks);
    const endOf = (id) =>
      scheduler.statuses(id).find(({ state }) => !/STARTING|RUNNING/.test(state));
    const ends = await Promise.all(Object.keys(tasks).map((id) => until(() => endOf(id), id)));
    await scheduler.call("TEARDOWN");
    return ends;
  }

  test("a Mesos task runs, and has its files fetched, as its token's user", async () => {
    const fetching = (value) => ({ command: { value: "true", uris: [{ value }] } });
    const ends = await throughMesos("bin", {
      user: `test "$(id -u) $(id -G)" = "${idOf("bin")} ${idOf("bin", "-G")}"`,
      open: fetching("/etc/passwd"),
      closed: fetching(join(local.dir, "token")),
      read: `cat ${join(local.dir, "token")}`,
    });
    expect(ends.map(({ state }) => state)).toEqual(
      ["FINISHED", "FINISHED", "FAILED", "FAILED"].map((state) => `TASK_${state}`),
    );
  });

  test("a user whom the machine does not know runs nothing, by any way", async () => {
    const firstEnd = (job) =>
      until(async () => {
        for await (const { reason } of job.tasks()) return reason;
      }, "an attempt to end");
    const spawned = await ghost.spawnFramework({ module: fixture("scheduler") });
    const [container, framework, pool] = await Promise.all([
      run(ghost, { image: "odd", command: ["id"] }),
      firstEnd(await ghost.job(spawned.job)),
      ghost.functions({ module: fixture("worker"), workers: 1, cpus: 0.1 }).catch(String),
    ]);
    await ghost.stopFramework(spawned.name);
    const [mesos] = await throughMesos("no-such-user", { any: "true" });
    expect([container.reason, framework]).toEqual(["no-user", "no-user"]);
    expect([pool, mesos.message]).toEqual(Array(2).fill(expect.stringContaining("no-such-user")));
  });

  test("--stdout is opened as the user, in a container too", async () => {
    const vault = vaultNamed("outputs");
    const own = join(local.root, "own");
    fs.mkdirSync(own);
    fs.chownSync(own, Number(idOf("bin")), 0);
    fs.symlinkSync(vault.file, `${own}/link`);
    fs.symlinkSync(vault.inner, `${own}/folder`);
    fs.writeFileSync(`${local.root}/roots`, SECRET, { mode: 0o644 });
    fs.linkSync(`${local.root}/roots`, `${own}/hard`);
    execFileSync("mkfifo", ["-m", "666", `${own}/fifo`]);
    for (const image of [undefined, "odd"]) {
      const names = ["link", "folder/new", "hard", "fifo", `fine-${image}`];
      const ends = names.map((name) =>
        run(bob, { image, command: ["id"], stdout: `${own}/${name}` }),
      );
      const reasons = (await Promise.all(ends)).map(({ state, reason }) => `${state} ${reason}`);
      expect(reasons.slice(0, -1)).toEqual(Array(4).fill("failed no-output"));
      expect(fs.readFileSync(`${own}/fine-${image}`, "utf8")).toContain(`uid=${idOf("bin")}`);
    }
    expect([vault.isIntact(), fs.readFileSync(`${own}/hard`, "utf8")]).toEqual([true, SECRET]);
  });

  test("an image gives no privilege, and its links move no mount", async () => {
    const command = `id -G; /srv/id -u; stat -c %a /srv/id; ls /srv | xargs
      awk '/^Cap/ && $2 !~ /^0+$/ || /^NoNewPrivs/ { print $1 $2 }' /proc/self/status
      awk '$5 ~ /^.(sandbox|tmp|dev$|etc.hosts)/ { print $5, $6 ~ /nosuid/ }' /proc/self/mountinfo
      ls -A /sandbox`;
    const { output } = await run(bob, { image: "odd", command });
    expect(output.trim().split("\n")).toEqual([
      ...[idOf("bin", "-G"), idOf("bin"), "755", "greeting id", "NoNewPrivs:1"],
      ...["/dev 1", "/tmp 1", "/sandbox 1", "/etc/hosts 1"],
    ]);
  });

  test("a readiness command runs as the user, and only where the user can go", async () => {
    const vault = vaultNamed("readiness");
    const own = join(local.root, "checks");
    fs.mkdirSync(own);
    fs.chownSync(own, Number(idOf("bin")), 0);
    fs.writeFileSync(`${own}/file`, "own\n");
    fs.symlinkSync(own, `${own}/here`);
    const service = { cpus: 0.1, service: true, command: WAIT };
    const check = (name) => `echo $(id -u) $(cat file) >>${own}/${name}; false`;
    const job = await bob.submit({
      type: "transactional",
      components: {
        moved: { ...service, cwd: `${own}/here`, ready: { command: check("moved") } },
        clock: { ...service, cwd: own, ready: { command: check("clock") } },
      },
    });
    const tries = (name) => fs.readFileSync(`${own}/${name}`, "utf8").trim().split("\n");
    await until(() => tries("moved")[0], "a try");
    fs.symlinkSync(vault.inner, `${own}/there`);
    fs.renameSync(`${own}/there`, `${own}/here`);
    const { length } = await until(() => tries("clock"), "the other's try");
    await until(() => tries("clock").length > length + 2, "more tries");
    expect(new Set(tries("moved"))).toEqual(new Set([`${idOf("bin")} own`]));
    await job.cancel();
  });

  test("a checkpoint carries links as links, and nothing that its user cannot read", async () => {
    const vault = vaultNamed("checkpoints");
    const saver = (first) => ({
      cpus: 0.1,
      onPreempt: "checkpoint",
      command: `cd $ALLOT_CHECKPOINT_DIR
        if [ $ALLOT_ATTEMPT != 1 ]; then find . -mindepth 1 -printf '%P %y %u\\n' | sort; exit; fi
        ${first}; trap 'exit 75' USR1; pwd; ${WAIT}`,
    });
    const links = `ln -s ${vault.file} file; ln -s ${vault.path} folder; mkfifo fifo; echo >own`;
    const jobs = await Promise.all([bob.submit(saver(links)), bob.submit(saver("echo >own"))]);
    const [, [folder]] = await Promise.all(jobs.map(linesOf));
    // As its user could, where fs.protected_hardlinks is off.
    fs.linkSync(vault.file, `${folder}/hard`);
    await local.ok(["agent", "drain", "agent-1"]);
    const isOff = async (job) => (await job.show()).counts.pending === 1;
    await until(async () => (await isOff(jobs[0])) && isOff(jobs[1]), "both to make way");
    await local.ok(["agent", "resume", "agent-1"]);
    await Promise.all(jobs.map((job) => job.wait()));
    const found = (await Promise.all(jobs.map(outputOf))).map((text) =>
      text.match(/^\w+ \w \w+$/gm),
    );
    expect(found).toEqual([["fifo p bin", "file l bin", "folder l bin", "own f bin"], null]);
    await until(() => fs.readdirSync(join(folder, "..")).length === 0, "the folders to go");
    expect(vault.isIntact()).toBe(true);
  });
});
