/** Secrets and the key that guards them, on real clusters. test/batch/secrets.test.ts has the cases. */
import { copyFileSync, readFileSync, renameSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { connect } from "../../src/index.ts";
import { read, sh } from "../cli/support.ts";
import { clusterForTest, folderForTest } from "../support/cluster.ts";
import { backupHas, filesWith } from "../support/search.ts";

const [VALUE, OTHER, VARIABLE] = ["s3cr3t 'ö' $x", "0ther-s3cr3t", "in-the-env"];

test("a task gets its secret, which is in no file, backup or answer, and passes on no other", async () => {
  const cluster = await clusterForTest();
  const library = await connect({ url: cluster.url, token: cluster.token });
  await cluster.ok(["secret", "set", "pw"], { input: `${VALUE}\n` });
  await library.secrets.set("other", OTHER, { role: "root" });
  const script = `printf %s "$PW" > got
    allot run --secret X=pw -- sh -c 'printf %s "$X" > passed'
    allot submit --secret X=other -- true 2> refused
    allot secret list 2>> refused || true`;
  await cluster.ok([
    "run",
    "--cpus",
    "0.1",
    "--secret",
    "PW=pw",
    `--env=E=${VARIABLE}`,
    ...sh(script),
  ]);
  expect([read(cluster, "got"), read(cluster, "passed")]).toEqual([VALUE, VALUE]);
  expect(read(cluster, "refused")).toMatch(/job 1 has no secret other.*\n.*a job may only/);

  const headers = { authorization: `Bearer ${cluster.token}` };
  const ask = async (path, more = {}) =>
    (await fetch(cluster.url + path, { headers, ...more })).text();
  const answers = await Promise.all([
    ask("/v1/secrets/bad", { method: "PUT", body: VALUE }),
    ask("/v1/secrets/bad", { method: "PUT", body: JSON.stringify({ [VALUE]: 1 }) }),
    ask("/v1/secrets/bad", { method: "PUT", body: JSON.stringify({ value: `${VALUE}\0` }) }),
  ]);
  for (const answer of answers) expect(answer).toContain('"invalid"');
  for (const path of ["secrets", "jobs", "jobs/1/tasks", "audit"])
    answers.push(await ask(`/v1/${path}`));
  expect(answers.at(-1)).toContain('"setSecret"');
  expect(answers.join()).not.toContain("s3cr3t");
  expect(await library.secrets.list()).toMatchObject([
    { name: "other", role: "root", user: null },
    { name: "pw", role: null, user: "root", setBy: "root" },
  ]);
  await library.secrets.remove("other", { role: "root" });
  await library.close();

  await cluster.ok(["backup", "backup"]);
  for (const text of ["s3cr3t", VARIABLE]) {
    expect(filesWith(cluster.dir, text)).toEqual([]);
    expect(backupHas(join(cluster.cwd, "backup"), text)).toBe(false);
  }
  // The searches find what is there.
  expect(filesWith(join(cluster.dir, "nats"), "setSecret")).not.toEqual([]);
  expect(backupHas(join(cluster.cwd, "backup"), "setSecret")).toBe(true);
  expect(statSync(join(cluster.dir, "store.key")).mode & 0o777).toBe(0o600);
});

test("without its key a store stays shut and whole, and a backup gives back all else", async () => {
  const old = await clusterForTest({ bus: "embedded" });
  const [key, copy, backup] = [
    join(old.dir, "store.key"),
    join(old.cwd, "key"),
    join(old.cwd, "b"),
  ];
  await old.ok(["secret", "set", "pw"], { input: VALUE });
  const held = (...flags) => old.ok(["submit", "--hold", ...flags, ...sh('echo "$E"')]);
  const jobs = [await held(), await held("--secret", "E=pw"), await held(`--env=E=${VARIABLE}`)];
  await old.ok(["down"]);
  expect((await old.run(["backup", backup])).stderr).toContain(key);
  expect([filesWith(old.dir, "s3cr3t"), filesWith(old.dir, VARIABLE)]).toEqual([[], []]);

  renameSync(key, copy);
  for (const command of ["up", "repair"]) {
    const { code, stderr } = await old.run([command]);
    expect([code, stderr]).toEqual([1, expect.stringContaining("store.key is missing")]);
  }

  const keyless = folderForTest();
  const { stderr } = await keyless.run(["restore", backup, "--embedded"]);
  expect(stderr).toMatch(/1 secret and jobs' variables are not restored, and 1 unended job/);
  await keyless.ok(["up"]);
  expect(await keyless.json(["job", "release", "--all"])).toEqual({ released: 1 });
  expect((await keyless.run(["job", "release", jobs[2]])).stderr).toContain("variables were lost");
  await keyless.ok(["secret", "set", "pw"], { input: OTHER });
  await keyless.ok(["job", "release", jobs[1]]);
  expect(await keyless.ok(["logs", "--follow", jobs[1]])).toBe(OTHER);

  const whole = folderForTest();
  const wrong = await whole.run(["restore", backup, "--key", join(keyless.dir, "store.key")]);
  expect([wrong.code, wrong.stderr]).toEqual([2, expect.stringContaining("the backup needs")]);
  await whole.ok(["restore", backup, "--embedded", "--key", copy]);
  await whole.ok(["up"]);
  await whole.ok(["job", "release", "--all"]);
  const logs = jobs.slice(1).map((job) => whole.ok(["logs", "--follow", job]));
  expect(await Promise.all(logs)).toEqual([VALUE, VARIABLE]);
  expect(readFileSync(join(whole.dir, "store.key"))).not.toEqual(readFileSync(copy));

  copyFileSync(copy, key);
  expect(await old.json(["backup", "again"])).toMatchObject({ jobs: 3 });
});
