import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { withHeldImages } from "../../src/host/images/images.ts";
import { blobName, hexOf } from "../../src/images/manifest.ts";
import { until } from "../support/wait.ts";
import { site, tarOf } from "./support.ts";

/** Each takes about 200 KiB, packed and unpacked together. */
const noise = () => tarOf(["noise", randomBytes(100_000)]);
const TWO_IMAGES = { cacheBytes: 500_000 };
const folderOf = (agent, digest) => join(agent.dir, "images", hexOf(digest));

test("an image is fetched once, however many tasks wait, and is kept until it is removed", async () => {
  const { add, agent } = site();
  const digest = await add(await noise());
  const first = agent();
  const tasks = await Promise.all([1, 2, 3].map(() => first.run(digest)));
  expect(new Set(tasks.map(({ image }) => image.rootDir)).size).toBe(1);
  expect(first.sources()).toEqual(["the store"]);
  await first.close();
  const second = agent();
  expect((await second.run(digest)).image).toEqual(tasks[0].image);
  expect(second.lines).toEqual([]);
  rmSync(folderOf(second, digest), { recursive: true });
  expect(existsSync((await second.run(digest)).image.rootDir)).toBe(true);
});

test("a full cache evicts what was used longest ago, and never what is in use", async () => {
  const { add, agent } = site();
  const [a, b, c] = [await add(await noise()), await add(await noise()), await add(await noise())];
  const one = agent("one", TWO_IMAGES);
  const held = () => [a, b, c].map((digest) => existsSync(folderOf(one, digest)));
  const onA = [await one.run(a), await one.run(a)];
  const onB = await one.run(b);
  onA[0].end();
  expect((await one.run(c)).exit).toMatchObject({
    reason: "no-image",
    message: expect.stringContaining("images in use fill the agent's cache of 488.3 KiB"),
  });
  onB.end();
  (await one.run(c)).end();
  expect(held()).toEqual([true, false, true]);
  onA[1].end();
  (await one.run(a)).end();
  await one.run(b);
  expect(held()).toEqual([true, true, false]);
  expect(readdirSync(join(one.dir, "images"))).toHaveLength(4);
});

test("a task ends with the cause if its image cannot be had, and leaves nothing", async () => {
  const { add, agent, blobs } = site();
  const [large, lost] = [await add(await noise()), await add(await noise())];
  await blobs.remove(blobName(lost, 0));
  const small = agent("small", { cacheBytes: 1000 });
  const usual = agent("usual");
  expect((await small.run(large)).exit.message).toContain("more than the agent's cache");
  expect((await usual.run(lost)).exit.message).toContain("no longer stores it");
  expect((await usual.run("../../x")).exit.message).toContain("not an image's digest");
  expect([small, usual].flatMap(({ dir }) => readdirSync(join(dir, "images")))).toEqual([]);
});

test("after a crash, what may be incomplete is fetched again, and a newer format is left", async () => {
  const { add, agent } = site();
  const [unsynced, newer] = [await add(await noise()), await add(await noise())];
  const first = agent();
  await Promise.all([first.run(unsynced), first.run(newer)]);
  await first.close();
  const record = (digest) => join(folderOf(first, digest), "record.json");
  writeFileSync(record(unsynced), '{"format":1,"unsyncedIn":"an earlier boot"}');
  writeFileSync(record(newer), '{"format":2}');
  mkdirSync(join(first.dir, "images/scrap-1/root"), { recursive: true });
  writeFileSync(join(first.dir, `images/${"0".repeat(64)}.tar.gz`), "");

  const second = agent();
  expect((await second.run(newer)).exit.message).toContain("upgrade allot");
  expect((await second.run(unsynced)).image).toBeDefined();
  expect(second.sources()).toEqual(["the store"]);
  expect(readFileSync(record(newer), "utf8")).toBe('{"format":2}');
  expect(readdirSync(join(first.dir, "images"))).toHaveLength(4);
});

test("the agent is told what the cache holds, at its start and when that changes", async () => {
  const { add, agent } = site();
  const [a, b] = [await add(await noise()), await add(await noise())];
  const one = agent("one", { cacheBytes: 300_000 });
  (await one.run(a)).end();
  const told: string[] = [];
  const host = withHeldImages({ attach() {}, perform() {}, async close() {} }, one);
  onTestFinished(() => host.close());
  host.attach((input) => input.type === "images" && told.push(input.digests.join()));
  await one.run(b);
  await until(() => told.at(-1) === b, "the news");
  expect(told[0]).toBe(a);
});

test("an agent that meets no image neither joins the group nor opens a port", async () => {
  const { add, agent, bus } = site();
  const subscribed: string[] = [];
  const idle = agent("idle", { bus: { ...bus, subscribe: (to) => subscribed.push(to) } });
  await idle.run(undefined);
  await agent("busy").run(await add(await noise()));
  expect([idle.spawned.size, subscribed, idle.lines]).toEqual([1, [], []]);
});
