import { readdirSync, readFileSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readFileJournal } from "../../src/runtime/embedded/file-journal.ts";
import { keyPathIn, readStoreKey } from "../../src/services/trust/store-key.ts";
import { clusterForTest } from "../support/cluster.ts";

function find(dir: string, pattern: RegExp): string {
  const names = readdirSync(dir, { recursive: true, encoding: "utf8" });
  return join(dir, names.find((name) => pattern.test(name)) ?? `nothing like ${pattern}`);
}

test("an emptied block stops `up`, and after a repair no id is given again", async () => {
  const cluster = await clusterForTest({ bus: "nats", agents: 0 });
  await cluster.ok(["submit", "--", "true"]);
  await cluster.ok(["token", "create", "--user", "daemon"]);
  expect(await cluster.ok(["repair"])).toBe("nothing is damaged");
  await cluster.ok(["down"]);
  for (const expected of ["2000000", "4000000"]) {
    const block = find(join(cluster.dir, "nats"), /journal_batch\/msgs\/\d+\.blk$/);
    truncateSync(block);
    const refused = await cluster.run(["up"]);
    expect(refused.code).not.toBe(0);
    expect(refused.stderr).toMatch(/streams\/allot_journal_batch.*allot repair/);
    expect(await cluster.ok(["repair"])).toMatch(/kept 0 jobs.*\n.*1 token.*allot token release/);
    await cluster.ok(["up"]);
    expect(await cluster.ok(["submit", "--", "true"])).toBe(expected);
    await cluster.ok(["down"]);
  }
});

test("a repair keeps what came before the damage, on hold, and a copy of all", async () => {
  const cluster = await clusterForTest({ bus: "embedded" });
  await cluster.ok(["run", "--", "true"]);
  const waiting = await cluster.ok(["submit", "--require", "name=later", "--", "true"]);
  await cluster.ok(["submit", "--hold", "--name", "the-lost-one", "--", "true"]);
  await cluster.ok(["down"]);
  const [jobs, agents] = [/^journals\/batch\/journal\.\d+$/, /^agents.*\/journal\.\d+$/].map(
    (pattern) => find(cluster.dir, pattern),
  );
  const key = readStoreKey(keyPathIn(cluster.dir));
  const { entries } = await readFileJournal(join(cluster.dir, "journals/batch"));
  const lost = entries.find((entry) => Buffer.from(key.unseal(entry)).includes("the-lost-one"));
  truncateSync(jobs, readFileSync(jobs).indexOf(lost) + 12);
  truncateSync(agents, statSync(agents).size - 20);
  const damaged = readFileSync(jobs);
  const refused = await cluster.run(["up"]);
  expect(refused.stderr).toContain(`${jobs} has lost its end`);
  expect((await cluster.run(["backup", "saved"])).stderr).toContain("allot repair");

  const repair = await cluster.json(["repair"]);
  expect(repair).toMatchObject({ cluster: { jobs: 2, held: { jobs: 1 } }, agents: ["agent-1"] });
  expect(readFileSync(find(repair.copy, /^batch\/journal\.\d+$/))).toEqual(damaged);
  await cluster.ok(["up"]);
  expect(await cluster.json(["job", "list"])).toMatchObject([
    { id: waiting, onHold: true },
    { state: "succeeded" },
  ]);
  expect(await cluster.ok(["job", "release", waiting, waiting])).toContain("is released");
  expect(await cluster.ok(["run", "--", "echo", "works"])).toBe("works");
});
