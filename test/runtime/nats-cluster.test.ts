import { jetstreamManager } from "@nats-io/jetstream";
import { expect, onTestFinished, test } from "vitest";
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
