import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { headers } from "@nats-io/transport-node";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { address, subjectFor } from "../../src/protocol/address.ts";
import { createLogger } from "../../src/runtime/log.ts";
import { MAX_PAYLOAD_BYTES, natsBus } from "../../src/runtime/nats/bus.ts";
import { replicasFor } from "../../src/runtime/nats/connection.ts";
import { natsJournal, readNatsJournal } from "../../src/runtime/nats/journal.ts";
import { encodePart, replay } from "../../src/runtime/nats/journal-format.ts";
import { natsLease } from "../../src/runtime/nats/lease.ts";
import { RESERVED_BYTES, ServerFiles } from "../../src/runtime/nats/server-files.ts";
import { StorageFull } from "../../src/runtime/ports.ts";
import { type NatsServer, startNatsServer } from "../support/nats-server.ts";
import { describeAsRoot, tempDir, until } from "../support/wait.ts";
import * as contract from "./contracts.ts";
import { client, faultyLink, ownServer } from "./nats-support.ts";

const { bytes, contents, open, pattern, text } = contract;
const ONE = { replicas: 1 };
const [a, b] = [address("agent", "a", "1"), address("agent", "b", "1")];

let server: NatsServer;
beforeAll(async () => {
  server = await startNatsServer();
});
afterAll(() => server?.stop());

function recordedLog() {
  const lines: string[] = [];
  return { lines, log: createLogger("test", { write: (line) => void lines.push(line) }) };
}

describe("connectNats", () => {
  test("logs in by option or by URL, and never repeats the password", async () => {
    const own = await ownServer({ user: "allot", pass: "s3cret/@" });
    const withLogin = (pass: string) => `nats://allot:${pass}@127.0.0.1:${own.port}`;
    expect(replicasFor(await client(own.url, { user: "allot", pass: "s3cret/@" }))).toBe(1);
    const { lines, log } = recordedLog();
    await client(withLogin("s3cret%2F%40"), { log });
    for (const url of [withLogin("s3cret-wrong"), "http://allot:s3cret@127.0.0.1:no"]) {
      lines.push(await client(url).then(String, String));
    }
    await own.kill();
    await until(() => lines.join().includes("lost NATS"), "the loss to be logged");
    expect(lines.join()).toMatch(/Authorization.*must look like/is);
    expect(lines.join()).not.toContain("s3cret");
  });

  test("replication is refused on servers before 2.10.27", () => {
    const clustered = (version: string) => ({ info: { cluster: "c", version } }) as never;
    for (const old of ["2.9.10", "2.10.9"]) {
      expect(() => replicasFor(clustered(old))).toThrow(/not safe.*2\.10\.27/);
      expect(() => natsJournal(clustered(old), "j", { replicas: 3 })).toThrow(old);
      expect(() => natsLease(clustered(old), { replicas: 3 })).toThrow(old);
    }
    for (const good of ["2.10.27", "2.11.0"]) expect(replicasFor(clustered(good))).toBe(3);
  });
});

describe("natsBus", () => {
  contract.busContract(async () => natsBus(await client(server.url)));

  test("drops what is oversized, incomplete or from nobody, and carries on", async () => {
    const connection = await client(server.url);
    const { lines, log } = recordedLog();
    const bus = natsBus(connection, log);
    const heard: string[] = [];
    bus.subscribe(a, (_, data) => heard.push(text(data)));
    bus.publish(a, b, new Uint8Array(MAX_PAYLOAD_BYTES + 1));
    for (const part of ["x 0 9", "x 6 9", "nonsense", "y 0 2"]) {
      const header = headers();
      header.set("Allot-Part", part);
      connection.publish(subjectFor(a, b), "abc", { headers: header });
    }
    connection.publish(`allot.${a}.what.is.this`, "abc");
    bus.publish(a, b, bytes("fine"));
    await until(() => heard.length, "the good message");
    expect(heard).toEqual(["fine"]);
    expect(lines).toEqual([expect.stringContaining(`over ${MAX_PAYLOAD_BYTES} bytes`)]);
  });
});

describe("natsLease", () => {
  contract.leaseContract(async () => {
    const connection = await client(server.url);
    await (await jetstreamManager(connection)).streams.delete("KV_allot_lease").catch(() => {});
    return () => natsLease(connection, ONE);
  });
});

describe("natsJournal", () => {
  let count = 0;
  contract.journalContract(async () => {
    const [connection, name] = [await client(server.url), `a.b *${count++}`];
    return () => natsJournal(connection, name, ONE);
  });

  test("can be read beside its writer", async () => {
    const connection = await client(server.url);
    const read = () => readNatsJournal(connection, "read");
    await contract.expectReadable(natsJournal(connection, "read", ONE), read);
  });

  test("a write whose acknowledgement is lost on a silent link is stored once", async () => {
    const link = await faultyLink(server.port);
    const journal = natsJournal(await client(link.url), "deaf", ONE);
    const { writer } = await open(journal, 1);
    link.deafen();
    expect(await writer.append(bytes("once"))).toBe("stored");
    expect(await writer.append(bytes("once"))).toBe("stored");
    expect((await contents(journal, 1)).entries).toEqual(["once", "once"]);
  });

  test("a full stream stores no part of an entry, and takes more when there is room", async () => {
    const connection = await client(server.url);
    const { streams } = await jetstreamManager(connection);
    const journal = natsJournal(connection, "full", ONE);
    const { writer } = await open(journal, 1);
    await writer.append(bytes("before"));
    await streams.update("allot_journal_full", { max_bytes: 1 << 20 });
    await expect(writer.append(pattern(2 << 20))).rejects.toThrow(StorageFull);
    await expect(writer.compact(pattern(2 << 20))).rejects.toThrow(StorageFull);
    await streams.update("allot_journal_full", { max_bytes: -1 });
    await writer.append(bytes("after"));
    const last = await open(journal, 1);
    expect([last.snapshot, last.entries.map(text)]).toEqual([null, ["before", "after"]]);
    await last.writer.compact(bytes("snapshot"));
    expect((await streams.info("allot_journal_full")).state.messages).toBe(1);
  });

  test("a write that the server keeps refusing fails with the reason, and stores nothing", async () => {
    const connection = await client(server.url);
    const journal = natsJournal(connection, "strict", ONE);
    const { writer } = await open(journal, 1);
    const { streams } = await jetstreamManager(connection);
    await streams.update("allot_journal_strict", { max_msg_size: 500 });
    await expect(writer.append(pattern(1000))).rejects.toThrow(/size exceeds/);
    await writer.append(bytes("small"));
    expect((await contents(journal, 1)).entries).toEqual(["small"]);
  });

  test("a server at its storage limit is full", async () => {
    const own = await ownServer({ jetstream: "max_file_store: 1MB" });
    const { writer } = await open(natsJournal(await client(own.url), "j", ONE), 1);
    await expect(writer.append(pattern(3 << 20))).rejects.toThrow(StorageFull);
  });

  test("an entry that landed after its writer gave it up is left out", () => {
    const entry = (payload: string, base: number) => {
      const part = { part: 0, parts: 1, term: 1, writer: "0".repeat(16), base };
      return encodePart({ ...part, kind: "entry", payload: bytes(payload) });
    };
    const messages = [entry("a", 0), entry("given up", 1), entry("b", 1), entry("c", 3)];
    expect(replay("s", 1, messages).entries.map(text)).toEqual(["a", "b", "c"]);
  });

  test("foreign messages lose no entry, stop no writer, and let no older term in", async () => {
    const connection = await client(server.url);
    const journal = natsJournal(connection, "foreign", ONE);
    const stray = async () => {
      for (const data of ['{"server":{}}', gzipSync("{}"), Uint8Array.of(255, 6), "", "\n"])
        await jetstream(connection).publish("allot-journal.foreign", data);
    };
    const { writer } = await open(journal, 2);
    for (const entry of ["a", "b"]) {
      await stray();
      expect(await writer.append(bytes(entry))).toBe("stored");
    }
    await stray();
    expect(await journal.open(1)).toBe("fenced");
    expect((await readNatsJournal(connection, "foreign")).term).toBe(2);
    const next = await open(journal, 3);
    expect(next.entries.map(text)).toEqual(["a", "b"]);
    await stray();
    expect(await writer.append(bytes("late"))).toBe("fenced");
    await next.writer.compact(bytes("snapshot"));
    expect(text((await open(journal, 3)).snapshot)).toBe("snapshot");
  });

  test("a foreign message between the parts of an entry does not break it", () => {
    const entry = { kind: "entry", parts: 2, term: 1, base: 0, writer: "00".repeat(8) } as const;
    const [first, second] = ["a", "b"].map((half, part) =>
      encodePart({ ...entry, part, payload: bytes(half) }),
    );
    expect(replay("s", 1, [first, bytes("{}"), second]).entries.map(text)).toEqual(["ab"]);
  });

  test("a missing message and a newer format are refused with their place", async () => {
    const connection = await client(server.url);
    const journal = natsJournal(connection, "bad", ONE);
    const { writer } = await open(journal, 1);
    for (const entry of ["a", "b"]) await writer.append(bytes(entry));
    await (await jetstreamManager(connection)).streams.deleteMessage("allot_journal_bad", 2, false);
    await expect(journal.open(1)).rejects.toThrow(/message 2 .* allot_journal_bad is missing/);
    await jetstream(connection).publish("allot-journal.bad", Uint8Array.of(2));
    await expect(journal.open(1)).rejects.toThrow(/message 5 .* has format 2/);
  });
});

test("the bus, the journal and the lease carry on after the server is killed", async () => {
  const own = await ownServer();
  const connection = await client(own.url);
  const [bus, lease] = [natsBus(connection), natsLease(connection, ONE)];
  const journal = natsJournal(connection, "j", ONE);
  let heard = 0;
  bus.subscribe(a, () => heard++);
  const revision = await lease.claim(0, "m");
  const { writer } = await open(journal, 1);
  const abandoned = await open(natsJournal(connection, "other", ONE), 1);
  await writer.append(bytes("before"));

  await own.kill();
  const during = writer.append(bytes("during"));
  const givenUp = abandoned.writer.append(bytes("never"));
  await abandoned.writer.close();
  await expect(lease.read()).rejects.toThrow();
  expect(await givenUp).toBe("fenced");
  await own.start();

  expect(await during).toBe("stored");
  expect((await contents(journal, 1)).entries).toEqual(["before", "during"]);
  expect(await lease.read()).toEqual({ revision, holder: "m" });
  bus.publish(a, b, bytes("again"));
  await until(() => heard, "the subscription to be back");
});

describeAsRoot("natsJournal on a full disk", "it mounts a small tmpfs", () => {
  test("stops short of filling the server's disk, and carries on when there is room", async () => {
    const storeDir = tempDir();
    execFileSync("mount", ["-t", "tmpfs", "-o", `size=${2 * RESERVED_BYTES}`, "tmpfs", storeDir]);
    onTestFinished(() => void execFileSync("umount", ["--lazy", storeDir]));
    const own = await ownServer({ storeDir });
    const files = new ServerFiles(storeDir, () => false);
    const journal = natsJournal(await client(own.url), "j", { replicas: 1, files });
    const { writer } = await open(journal, 1);
    const filler = join(storeDir, "filler");
    expect(() => writeFileSync(filler, pattern(2 * RESERVED_BYTES))).toThrow(/ENOSPC/);
    await expect(writer.append(pattern(100_000))).rejects.toThrow(StorageFull);
    rmSync(filler);
    expect(await writer.append(bytes("after"))).toBe("stored");
    expect((await contents(journal, 1)).entries).toEqual(["after"]);
  });
});
