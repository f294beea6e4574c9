/** Schedules and notifications, as a user and an admin meet them. */
import { chmodSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../src/index.ts";
import { runCommand } from "../../src/services/wiring/notifier.ts";
import { save } from "../cli/support.ts";
import { clusterForTest, folderForTest, ROOT } from "../support/cluster.ts";
import { until } from "../support/wait.ts";
import { all, apiOf, isAlive, kill9, lines, pidOf } from "./support.ts";

const EVERY_SECOND = "* * * * * *";
const NOTE_TIME = ["--", "sh", "-c", "echo $ALLOT_SCHEDULED_AT $ALLOT_JOB_ID >> fired"];
const HOSTILE_NAME = "$(touch pwned) `touch pwned`\"'; Bcc: é";

test("a schedule of every second never fires twice for one time, though its scheduler is killed five times", async () => {
  const cluster = folderForTest();
  const log = join(cluster.cwd, "told");
  await cluster.ok(["up", "--cpus", "2", "--notify-command", `cat >> ${log}`]);
  const api = apiOf(cluster);
  const flags = ["--overlap", "allow", "--notify", "end"];
  await cluster.ok(["schedule", "add", "tick", EVERY_SECOND, ...flags, ...NOTE_TIME]);
  const fires = () => {
    const before = lines(cluster, "fired").length;
    return until(() => lines(cluster, "fired").length > before, "a run");
  };
  for (let kills = 0; kills < 5; kills++) {
    await fires();
    await kill9(cluster, pidOf(cluster, "framework"));
    await cluster.ok(["up"]);
    await all(api.listSchedules());
  }
  await fires();
  await cluster.ok(["schedule", "remove", "tick"]);
  const jobs = await all(api.listJobs());
  for (const { id } of jobs) expect((await api.waitJob(id)).state).toBe("succeeded");
  const times = lines(cluster, "fired").map((line) => line.split(" ")[0]);
  expect([times.length, new Set(times).size]).toEqual([jobs.length, jobs.length]);
  const told = () => new Set(lines(cluster, "told").map((line) => JSON.parse(line).job.id));
  await until(() => told().size === jobs.length, "each end to be told");
});

test("a schedule is its user's own, stops with their token, and is on hold after a restore", async () => {
  const cluster = await clusterForTest({ bus: "embedded" });
  expect(await cluster.run(["submit", "--notify", "end", "--", "true"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--notify-command"),
  });
  await cluster.ok(["schedule", "add", "tick", EVERY_SECOND, ...NOTE_TIME]);
  const { id, token } = await cluster.json(["token", "create", "--user", "daemon"]);
  const other = await connect({ url: cluster.url, token });
  onTestFinished(() => other.close());
  const [seen] = await other.schedules.list();
  expect(seen).toMatchObject({ name: "tick", command: [] });
  await expect(other.schedules.remove("tick")).rejects.toThrow(/has no schedule/);
  await expect(other.schedules.remove("tick", { user: seen.user })).rejects.toThrow(/an admin/);
  const add = (job) => other.schedules.add("tick", { cron: EVERY_SECOND }, job);
  await expect(add({ command: "true", role: "lab" })).rejects.toThrow(/may not use the role/);
  await add({ command: "true" });
  await cluster.ok(["token", "revoke", id]);
  const api = apiOf(cluster);
  const noteOf = async () => (await all(api.listSchedules("daemon")))[0].lastSkip?.reason;
  await until(async () => /no token/.test(await noteOf()), "a time to be skipped");
  await cluster.ok(["schedule", "remove", "tick", "--user", "daemon"]);

  const file = join(cluster.cwd, "backup.tar.gz");
  await cluster.ok(["backup", file]);
  await cluster.ok(["down"]);
  const fresh = folderForTest();
  expect(await fresh.ok(["restore", "--embedded", file])).toMatch(/1 schedule.*schedule release/);
  await fresh.ok(["up", "--cpus", "2"]);
  expect(await fresh.json(["schedule", "list"])).toMatchObject([{ onHold: true, nextAt: null }]);
  // A job that was on hold would keep the schedule from running.
  await fresh.ok(["job", "release", "--all"]);
  expect(await fresh.ok(["schedule", "release", "tick"])).toBe("released 1 schedule");
  await until(() => / \d{7}$/.test(lines(cluster, "fired").at(-1)), "a run with a new id");
});

test("the example for a webhook is tried again until it has told each event, in order", async () => {
  const heard = [];
  let posts = 0;
  const hook = createServer(async (request, response) => {
    const body = await json(request);
    if (posts++ === 0) return response.writeHead(503).end();
    heard.push(body);
    response.end();
  });
  await new Promise((resolve) => hook.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void hook.close());
  const cluster = folderForTest();
  save(cluster, "url", `http://127.0.0.1:${hook.address().port}/\n`);
  const command = `${process.execPath} ${ROOT}examples/notify/webhook.mjs ${cluster.cwd}/url`;
  await cluster.ok(["up", "--embedded", "--cpus", "2", "--notify-command", command]);
  const flags = ["--name", HOSTILE_NAME, "--notify", "begin,end,fail"];
  const id = await cluster.ok(["submit", ...flags, "--", "false"]);
  await until(() => heard.length === 2, "both events");
  expect(heard).toEqual([
    { event: "begin", job: expect.objectContaining({ id, name: HOSTILE_NAME }) },
    { event: "fail", job: await cluster.json(["job", "show", id]) },
  ]);
});

test("the example for mail keeps a job's name out of its headers", async () => {
  const folder = folderForTest();
  save(folder, "sendmail", `#!/bin/sh\n{ echo "$@"; cat; } > ${folder.cwd}/mail\n`);
  chmodSync(join(folder.cwd, "sendmail"), 0o755);
  const job = { id: "7", user: "ann", name: "x\nBcc: eve", state: "failed", counts: { failed: 1 } };
  const command = `PATH=${folder.cwd}:$PATH ${process.execPath} ${ROOT}examples/notify/mail.mjs lab`;
  const input = JSON.stringify({ event: "fail", job });
  expect(await runCommand(command, input, 60_000, new AbortController().signal)).toBeUndefined();
  const [head, body] = readFileSync(join(folder.cwd, "mail"), "utf8").split("\n\n");
  expect(head).toMatch(/^-i -- ann@lab\nTo: ann@lab\nSubject: allot job 7 has ended: failed\n/);
  expect(head).not.toContain("eve");
  expect(Buffer.from(body, "base64").toString()).toContain(job.name);
});

test("a command that hangs is killed with all that it started, and one that fails is quoted", async () => {
  const run = (command, ms) => runCommand(command, "{}", ms, new AbortController().signal);
  expect(await run("echo no route >&2; exit 3", 60_000)).toBe("ended with 3: no route");
  const [, pid] = /^took too long: (\d+)$/.exec(await run("sleep 600 & echo $! >&2; wait", 1000));
  await until(() => !isAlive(Number(pid)), "its child to end");
});
