import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { fileBlobs } from "../../src/runtime/embedded/file-blobs.ts";
import { silentLogger } from "../../src/runtime/log.ts";
import { natsBlobs } from "../../src/runtime/nats/blobs.ts";
import { connectNats } from "../../src/runtime/nats/connection.ts";
import { startNatsServer } from "../support/nats-server.ts";
import { tempDir } from "../support/wait.ts";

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
