import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { jetstreamManager } from "@nats-io/jetstream";
import { expect, onTestFinished, test } from "vitest";
import { natsBlobs } from "../../src/runtime/nats/blobs.ts";
import { replicasFor } from "../../src/runtime/nats/connection.ts";
import { natsJournal } from "../../src/runtime/nats/journal.ts";
import { natsLease } from "../../src/runtime/nats/lease.ts";
import { startNatsCluster } from "../support/nats-server.ts";
import { until } from "../support/wait.ts";
import { bytes, contents, open } from "./contracts.ts";
import { client } from "./nats-support.ts";

test("a cluster of three loses the journal's leader in mid-write, and nothing else", async () => {
  const cluster = await startNatsCluster();
  onTestFinished(cluster.stop);
  const connection = await client(cluster.urls);
  const replicas = replicasFor(connection);
  expect(replicas).toBe(3);
  const journal = natsJournal(connection, "j", { replicas });
  const lease = natsLease(connection, { replicas });
  const stale = await open(journal, 1);
  const { writer } = await open(journal, 2);
  expect(await stale.writer.append(bytes("stale"))).toBe("fenced");
  await until(async () => {
    await lease.claim(0, "first");
    return (await lease.read()).holder === "first";
  }, "a first claim");

  const acknowledged: string[] = [];
  let enough = Infinity;
  const writing = (async () => {
    while (acknowledged.length < enough) {
      const entry = `entry ${acknowledged.length}`;
      expect(await writer.append(bytes(entry))).toBe("stored");
      acknowledged.push(entry);
    }
  })();
  await until(() => acknowledged.length > 50, "some writes");
  const info = await (await jetstreamManager(connection)).streams.info("allot_journal_j");
  const leader = cluster.servers.find(({ name }) => name === info.cluster?.leader);
  expect(leader).toBeDefined();
  await leader?.kill();
  enough = acknowledged.length + 50;
  await writing;

  const { entries } = await contents(journal, 3);
  expect(entries).toEqual(acknowledged);
  const { revision, holder } = await until(() => lease.read(), "the lease to answer");
  expect(holder).toBe("first");
  const claims = await Promise.all(["x", "y", "z"].map((name) => lease.claim(revision, name)));
  expect(claims.filter((claim) => claim !== null)).toHaveLength(1);
});

test("blobs are listed, read and removed while their stream elects a new leader", async () => {
  const cluster = await startNatsCluster();
  onTestFinished(cluster.stop);
  const connection = await client(cluster.urls);
  const names = Array.from({ length: 40 }, (_, index) => `files/é?${100 + index}`);
  const writer = natsBlobs(connection, { replicas: 3 });
  const put = (name: string) => writer.put(name, Readable.from([bytes(name)]));
  await until(() => put("other").then(() => true), "a first blob");
  for (const name of names) await put(name);

  const info = await (await jetstreamManager(connection)).streams.info("OBJ_allot_blobs");
  const leader = cluster.servers.find(({ name }) => name === info.cluster?.leader);
  const survivor = await client(cluster.urls.filter((url) => url !== leader.url));
  await leader.kill();
  const blobs = natsBlobs(survivor, { replicas: 3 });
  const [listed, read] = await Promise.all([
    blobs.list("files/"),
    blobs.get(names[0]).then(text),
    blobs.remove("other"),
  ]);
  expect(listed.map(({ name }) => name).sort()).toEqual(names);
  expect(read).toBe(names[0]);
  expect(await blobs.get("other")).toBeNull();
});
