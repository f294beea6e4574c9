import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { StoreRefused } from "../../src/host/files/store-client.ts";
import { withImages } from "../../src/host/images/images.ts";
import { digestOf, encodeManifest, hashOfChunk } from "../../src/images/manifest.ts";
import { memoryBus } from "../../src/runtime/embedded/memory-bus.ts";
import { silentLogger } from "../../src/runtime/log.ts";
import { tempDir } from "../support/wait.ts";

const CHUNK = 1000;

test("sent files pass from agent to agent, but only to one that has a task for them", async () => {
  const bytes = randomBytes(5 * CHUNK);
  const chunks = [0, 1, 2, 3, 4].map((at) =>
    hashOfChunk(bytes.subarray(at * CHUNK, (at + 1) * CHUNK)),
  );
  const sent = { digest: "secret", upload: "u", chunksPerBlob: 2 };
  const sizes = { bytes: bytes.length, diskBytes: 0, chunkBytes: CHUNK };
  const manifest = encodeManifest({ ...sizes, chunks, sent, env: {}, command: [] });
  const [root, bus] = [tempDir(), memoryBus()];
  const inner = { attach() {}, perform() {}, close: async () => {} };

  async function obtain(agentId: string, stored: "all" | "manifest" | "nothing") {
    const dir = `${root}/${agentId}`;
    mkdirSync(dir);
    const host = withImages(inner, { dir, agentId, bus, store: undefined, log: silentLogger });
    onTestFinished(() => host.close());
    async function* read(part) {
      if (stored !== "all" && stored !== part) throw new StoreRefused("not from the store");
      yield part === "manifest"
        ? manifest
        : bytes.subarray(2 * part * CHUNK, 2 * (part + 1) * CHUNK);
    }
    let isSame = false;
    await host.use(digestOf(manifest), read, async (path) => {
      isSame = readFileSync(path).equals(bytes);
    });
    return isSame;
  }

  expect(await obtain("first", "all")).toBe(true);
  expect(await obtain("second", "manifest")).toBe(true);
  await expect(obtain("without", "nothing")).rejects.toThrow("not from the store");
});
