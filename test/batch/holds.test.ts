import { expect, test } from "vitest";
import { restoreTable, snapshotTable } from "../../src/frameworks/batch/stored/snapshot.ts";
import { cluster } from "../actors/support.ts";
import { appsCluster, shop } from "../apps/support.ts";

test("a job on hold starts nothing, says why, and runs once it is released", () => {
  const c = cluster([2]);
  const job = c.sleep(1, { hold: true });
  c.runFor(5000);
  expect([c.runsOf(job), c.why(job).codes]).toEqual([[], ["on-hold"]]);
  expect(c.plan({ hold: true }).codes).toEqual(["on-hold"]);
  for (const _ of [1, 2]) expect(c.change("releaseJob", job).onHold).toBeUndefined();
  c.runFor(5000);
  expect(c.change("releaseJob", job).state).toBe("succeeded");
  expect(() => c.change("holdJob", job)).toThrow(/has ended/);
});

test.for([10, 0.002])("a hold lets tasks of %d s end, and starts no more", (seconds) => {
  const c = cluster([2]);
  const job = c.sleep(seconds, { array: "1-100000" });
  c.runFor(1000);
  expect(c.change("holdJob", job).onHold).toBe(true);
  c.runFor(11_000);
  const before = c.counts(job);
  expect(before).toMatchObject({ running: 0, cancelled: 0, succeeded: c.runsOf(job).length });
  expect(before.succeeded).toBeLessThan(1500);
  c.runFor(11_000);
  expect(c.counts(job)).toEqual(before);
  c.change("releaseJob", job);
  c.runFor(500);
  expect(c.runsOf(job).length).toBeGreaterThan(before.succeeded);
});

test("a hold is in every snapshot, also of jobs that are packed ahead", () => {
  const c = cluster([]);
  const [born, held, freed] = [{ hold: true }, {}, { hold: true }].map((job) => c.sleep(1, job));
  c.change("holdJob", held);
  c.change("releaseJob", freed);
  const { table } = c.process("batch-1").actor.state.scheduler;
  const { jobs } = restoreTable(snapshotTable(table), []);
  expect([born, held, freed].map((id) => jobs.get(Number(id)).isOnHold)).toEqual([
    true,
    true,
    false,
  ]);
});

test("releasing all of a user's leaves others', and those in roles that it may not use", () => {
  const c = cluster([]);
  const jobs = [["ann"], ["ann", "lab"], ["bob"]].map(([user, role]) =>
    c.sleep(1, { hold: true, ...(role && { role }) }, user),
  );
  const release = (only) => c.request({ type: "releaseJobs", only }).released;
  expect(release({ user: "ann", roles: ["ann"] })).toBe(1);
  expect(jobs.map((job) => c.job(job).onHold)).toEqual([undefined, true, true]);
  expect([release(undefined), release(undefined)]).toEqual([2, 0]);
});

test("an application on hold is neither placed, nor grown, nor rolled", () => {
  const c = appsCluster([8, 8]);
  const job = c.submit({ ...shop(), hold: true });
  c.runFor(5000);
  expect([c.runs.length, c.usedCpus()]).toEqual([0, 0]);
  expect(c.why(job)).toMatch(/^on-hold/);
  c.change("releaseJob", job);
  c.up(job, 4);
  c.change("holdJob", job);
  c.update(job, shop({ db: { env: { NEW: "1" } }, app: { count: 3 } }));
  c.runFor(20_000);
  expect(c.runs.map(({ goneAtMs }) => goneAtMs)).toEqual([null, null, null, null]);
  c.change("releaseJob", job);
  c.until(() => c.runsOf("db").length === 2);
  c.up(job, 5);
});

test("a service that dies while on hold starts again only once it is released", () => {
  const c = appsCluster([2]);
  const job = c.submit({ type: "transactional", service: true, command: ["crash", "2"] });
  c.until(() => c.runs.length === 1);
  c.change("holdJob", job);
  c.runFor(30_000);
  expect(c.runs).toHaveLength(1);
  c.change("releaseJob", job);
  c.until(() => c.runs.length === 2);
});
