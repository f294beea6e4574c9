import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { jetstreamManager } from "@nats-io/jetstream";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { fileBlobs } from "../../src/runtime/embedded/file-blobs.ts";
import { silentLogger } from "../../src/runtime/log.ts";
import { natsBlobs } from "../../src/runtime/nats/blobs.ts";
import { connectNats } from "../../src/runtime/nats/connection.ts";
import { ABANDONED_UPLOAD_MS } from "../../src/runtime/ports.ts";
import { startNatsServer } from "../support/nats-server.ts";
import { tempDir, until } from "../support/wait.ts";
import { client, ownServer } from "./nats-support.ts";

let server: Awaited<ReturnType<typeof startNatsServer>>;
let connection: Awaited<ReturnType<typeof connectNats>>;
beforeAll(async () => {
  server = await startNatsServer();
  connection = await connectNats({ servers: server.url, name: "test", log: silentLogger });
});
afterAll(async () => {
  await connection?.close();
  await server?.stop();
});

const bytesOf = (...chunks) => Readable.from(chunks.map((chunk) => Buffer.from(chunk)));

describe.each([
  ["files", () => fileBlobs(tempDir())],
  ["NATS", () => natsBlobs(connection, { replicas: 1 })],
])("blobs in %s", (_, open) => {
  test("keep any bytes under any name, until they are replaced or removed", async () => {
    const blobs = open();
    const [name, large] = ["a/../b *>é", randomBytes(3_000_000)];
    await blobs.put(name, bytesOf("first"));
    await blobs.put(name, bytesOf(large));
    await blobs.put("other", bytesOf());
    expect((await buffer(await blobs.get(name))).equals(large)).toBe(true);
    expect(await buffer(await blobs.get("other"))).toHaveLength(0);
    expect(await blobs.list("a/")).toEqual([
      { name, bytes: large.length, storedAt: expect.any(Number) },
    ]);
    for (const _ of [1, 2]) await blobs.remove(name);
    expect([await blobs.get(name), await blobs.list("a/")]).toEqual([null, []]);
  });

  test("store nothing of a value that breaks off", async () => {
    const blobs = open();
    await blobs.put("kept", bytesOf("whole"));
    async function* broken() {
      yield randomBytes(500_000);
      throw new Error("cut short");
    }
    await expect(blobs.put("kept", broken())).rejects.toThrow("cut short");
    expect(`${await buffer(await blobs.get("kept"))}`).toBe("whole");
  });
});

test.each([
  ["damaged", (text) => text.replace("precious", "spurious"), /checksum differs/],
  ["of a newer format", (text) => text.replace('"format":1', '"format":2'), /has format 2/],
])("a file that is %s is refused", async (_, spoil, problem) => {
  const dir = tempDir();
  await fileBlobs(dir).put("name", bytesOf("precious"));
  const path = join(dir, readdirSync(dir)[0]);
  writeFileSync(path, spoil(readFileSync(path, "latin1")), "latin1");
  await expect(buffer(await fileBlobs(dir).get("name"))).rejects.toThrow(problem);
});

const CHUNK = 128 << 10;
const ONE = { replicas: 1 };

describe("over NATS", () => {
  test("a reader that pauses is sent nothing more", async () => {
    const own = await client(server.url);
    const blobs = natsBlobs(own, ONE);
    await blobs.put("large", bytesOf(randomBytes(64 * CHUNK)));
    const before = own.stats().inBytes;
    const reader = (await blobs.get("large"))[Symbol.asyncIterator]();
    await reader.next();
    // Whatever the server had pushed would come before these answers.
    for (const _ of [1, 2, 3]) await blobs.list("none");
    expect(own.stats().inBytes - before).toBeLessThan(2 * CHUNK);
    await reader.return();
  });

  test("a ping waits behind two chunks at most, however many transfers there are", async () => {
    const own = await client(server.url);
    const blobs = natsBlobs(own, ONE);
    const data = randomBytes(4 * CHUNK);
    const names = Array.from({ length: 16 }, (_, at) => `many/${at}`);
    const request = own.request.bind(own);
    let [open, most] = [0, 0];
    own.request = async (subject, ...rest) => {
      if (!/\.C\.|DIRECT/.test(subject)) return request(subject, ...rest);
      most = Math.max(most, ++open);
      return request(subject, ...rest).finally(() => open--);
    };
    await Promise.all(names.map((name) => blobs.put(name, bytesOf(data))));
    const read = await Promise.all(names.map(async (name) => buffer(await blobs.get(name))));
    expect(read.every((each) => each.equals(data))).toBe(true);
    expect(most).toBe(2);
  });

  test("a blob that has lost a chunk cannot be read as whole", async () => {
    const blobs = natsBlobs(connection, ONE);
    await blobs.put("holed", bytesOf(randomBytes(3 * CHUNK)));
    const { streams } = await jetstreamManager(connection);
    const { last_seq } = (await streams.info("OBJ_allot_blobs")).state;
    await streams.deleteMessage("OBJ_allot_blobs", last_seq - 2, false);
    await expect(buffer(await blobs.get("holed"))).rejects.toThrow(/holed is damaged/);
  });
});

describe.each(["files", "NATS"])("a sweep of blobs in %s", (kind) => {
  test("removes what a dead uploader left, once that is old, and nothing else", async () => {
    const dir = tempDir();
    const own = kind === "NATS" && (await client((await ownServer()).url));
    const blobs = own ? natsBlobs(own, ONE) : fileBlobs(dir);
    const pieces = async () =>
      own
        ? (await (await jetstreamManager(own)).streams.info("OBJ_allot_blobs")).state.num_subjects
        : readdirSync(dir).length;
    await blobs.put("kept", bytesOf("whole"));
    const whole = await pieces();
    await blobs.put("removed", bytesOf("gone"));
    await blobs.remove("removed");
    const before = await pieces();
    async function* dying() {
      yield randomBytes(2 * CHUNK);
      await new Promise(() => {});
    }
    void blobs.put("broken", dying());
    await until(async () => (await pieces()) > before, "the upload to begin");
    await blobs.sweep(Date.now());
    expect(await pieces()).toBe(before + 1);
    await blobs.sweep(Date.now() + 2 * ABANDONED_UPLOAD_MS);
    expect(await pieces()).toBe(whole);
    expect(`${await buffer(await blobs.get("kept"))}`).toBe("whole");
  });
});
