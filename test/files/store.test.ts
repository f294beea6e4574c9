import { createHash, randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { buffer } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { removeExpired } from "../../src/files/expiry.ts";
import { resultName, sentName } from "../../src/files/names.ts";
import { Quotas } from "../../src/files/quotas.ts";
import { storeSent } from "../../src/files/store.ts";
import { withSentFiles } from "../../src/host/files/sending.ts";
import { StoreClient, StoreRefused } from "../../src/host/files/store-client.ts";
import { withImages } from "../../src/host/images/images.ts";
import { newPackName } from "../../src/host/output/pack.ts";
import { bytesOf } from "../../src/images/store.ts";
import { fileBlobs } from "../../src/runtime/embedded/file-blobs.ts";
import { silentLogger } from "../../src/runtime/log.ts";
import { jobView, stage } from "../gateway/stage.ts";
import { symlink, tarOf } from "../images/support.ts";
import { tempDir, until } from "../support/wait.ts";

const MIB = 2 ** 20;
const DAY_MS = 24 * 3600_000;
const digestOf = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
const result = (more = {}) =>
  resultName({ user: "ann", job: "1", component: "main", index: 0, ...more });
const namesIn = async (blobs) => (await blobs.list("")).map(({ name }) => name).sort();

/** A gateway, whose scheduler has ann's job 1 running its task 0 on agent `a`. */
async function site(options = {}) {
  const blobs = fileBlobs(tempDir());
  const handlers = {
    submit: () => ({ id: "1" }),
    listFilesInUse: () => ({ sent: [], collecting: [] }),
    vouchForUse: () => true,
    listAttempts: ({ only }) => ({
      job: jobView(),
      running: only.index === 0 ? [{ agentId: "a" }] : [],
    }),
  };
  const staged = await stage(handlers, { blobs, ...options });
  const agent = (id, bus = staged.bus) => {
    const client = new StoreClient(bus, id);
    onTestFinished(() => client.close());
    return client;
  };
  const call = (method, path, body?, user = "ann") =>
    fetch(staged.urls[0] + path, {
      method,
      body,
      headers: { authorization: `Bearer ${user}-token`, "content-type": "application/json" },
    });
  const upload = (tar, digest = digestOf(tar)) => call("PUT", `/v1/files/${digest}`, tar);
  return { ...staged, blobs, agent, call, upload };
}

describe("an agent", () => {
  test("writes only its own output, and the results of the tasks that it runs", async () => {
    const { agent, blobs } = await site();
    const [a, b] = [agent("a"), agent("b")];
    const put = (client, name) => client.put(name, bytesOf(Buffer.from("x")));
    const own = [result(), newPackName("a", "ann", 1)];
    for (const name of own) await put(a, name);
    const sent = sentName({ user: "ann", digest: digestOf("") }, "manifest");
    for (const name of [
      result({ user: "bob" }),
      newPackName("b", "ann", 1),
      sent,
      "images/x/0",
      `${result()}0`,
    ]) {
      await expect(put(a, name), name).rejects.toThrow(StoreRefused);
    }
    await expect(put(a, result({ index: 1 }))).rejects.toThrow(/does not run on this agent/);
    await expect(put(b, result())).rejects.toThrow(/does not run on this agent/);
    expect(await namesIn(blobs)).toEqual(own);
    for (const name of own) await expect(buffer(a.read(name))).rejects.toThrow(/no agent may read/);
  });

  test("moves a blob whole over a bus that drops and repeats", async () => {
    const { agent, blobs, bus } = await site();
    let count = 0;
    const publish = (...frame) => {
      if (++count % 5 === 0) return;
      for (const _ of [1, 2]) bus.publish(...frame);
    };
    const client = agent("a", { ...bus, publish });
    const bytes = randomBytes(MIB + 1);
    await client.put(result(), bytesOf(bytes));
    expect(bytes.equals(await buffer(await blobs.get(result())))).toBe(true);
    const name = sentName({ user: "ann", digest: digestOf("") }, "part");
    await blobs.put(name, bytesOf(bytes));
    expect(bytes.equals(await buffer(client.read(name)))).toBe(true);
  });

  test("asks for no chunk twice over a link that is only slow", async () => {
    const { agent, blobs, bus } = await site();
    const name = sentName({ user: "ann", digest: digestOf("") }, "part");
    await blobs.put(name, bytesOf(Buffer.alloc(1000)));
    let chunks = 0;
    const subscribe = (to, receive) =>
      bus.subscribe(to, (from, payload) => {
        if (payload.length < 1000) return receive(from, payload);
        chunks += 1;
        setTimeout(receive, 400, from, payload);
      });
    await buffer(agent("a", { ...bus, subscribe }).read(name));
    expect(chunks).toBe(1);
  });

  test("that breaks off leaves the last results as they were", async () => {
    const { agent, blobs } = await site();
    await agent("a").put(result(), bytesOf(Buffer.from("first")));
    async function* broken() {
      yield Buffer.alloc(MIB);
      throw new Error("unreadable");
    }
    await expect(agent("a").put(result(), broken())).rejects.toThrow("unreadable");
    expect(`${await buffer(await blobs.get(result()))}`).toBe("first");
  });
});

describe("what is sent", () => {
  test("is uploaded once, however many jobs and components send it", async () => {
    const { api, blobs, sent } = await site();
    const dir = `${tempDir()}/project`;
    mkdirSync(dir);
    writeFileSync(`${dir}/data`, "data");
    const labels = [];
    api.onTransfer = (transfer) => labels.push(transfer?.label);
    const part = { command: "true", send: [dir] };
    await api.submit({ components: { a: part, b: part } });
    const stored = await namesIn(blobs);
    await api.submit(part);
    expect(await namesIn(blobs)).toEqual(stored);
    expect(labels.filter(Boolean)).toEqual([
      "reading project",
      "sending project",
      "reading project",
    ]);
    const named = sent("submit").flatMap(({ spec }) => spec.components.flatMap(({ send }) => send));
    expect(named).toEqual(Array(3).fill(expect.stringMatching(/^sha256:/)));
    expect(new Set(named).size).toBe(1);
  });

  test.each([2 * MIB - 1536, 2 * MIB])(
    "in several blobs, %i bytes reach an agent whole",
    async (size) => {
      const { agent, blobs, bus } = await site();
      const content = randomBytes(size);
      const tar = await tarOf(["data", content]);
      const sent = { user: userInfo().username, digest: digestOf(tar) };
      await storeSent(
        { blobs, quotas: new Quotas({ blobs }), chunksPerBlob: 2 },
        sent,
        bytesOf(tar),
      );
      expect(await namesIn(blobs)).toHaveLength(1 + Math.ceil(tar.length / MIB));
      let given: string[] | undefined;
      const perform = ({ process }) => {
        given = process.prepared.sent;
      };
      const options = { dir: tempDir(), agentId: "a", bus, log: silentLogger };
      const archives = withImages({ attach() {}, perform, close: async () => {} }, options);
      const host = withSentFiles(archives, { ...options, store: agent("a"), archives });
      onTestFinished(() => host.close());
      const process = { framework: "f", task: "t", user: sent.user, send: [sent.digest] };
      host.perform({ type: "spawn", process });
      const [folder] = await until(() => given, "the files");
      expect(readFileSync(`${folder}/data`).equals(content)).toBe(true);
    },
  );

  test("serves only its own user's jobs", async () => {
    const { upload, call } = await site();
    const tar = await tarOf(["a", "a"]);
    await upload(tar);
    const submit = async (send, user) =>
      (await call("POST", "/v1/jobs", JSON.stringify({ command: "true", send }), user)).status;
    expect(await submit(digestOf(tar), "ann")).toBe(200);
    expect([await submit(digestOf(tar), "bob"), await submit("/etc", "ann")]).toEqual([400, 400]);
  });

  test.each([
    ["a ..", () => tarOf(["../a", "a"]), /would land outside/],
    ["an absolute name", () => tarOf(["/a", "a"]), /would land outside/],
    ["a way through a link", () => tarOf(["a", symlink("/tmp")], ["a/b", "b"]), /through a link/],
    ["no tar", async () => Buffer.alloc(2000, "text"), /cannot take these files/],
    [
      "a tar that is cut short",
      async () => (await tarOf(["a", randomBytes(9 * MIB)])).subarray(0, -2000),
      /cannot take/,
    ],
  ])("is refused for %s, and leaves nothing", async (_, make, why) => {
    const { upload, blobs } = await site();
    const answer = await upload(await make());
    expect([answer.status, await answer.text()]).toEqual([400, expect.stringMatching(why)]);
    expect(await namesIn(blobs)).toEqual([]);
  });

  test("is refused under another digest, past the quota, and on a disk that is low", async () => {
    let isLow = false;
    const { upload, blobs } = await site({ fileQuotaBytes: MIB, isDiskLow: () => isLow });
    const refusal = async (...args) => (await (await upload(...args)).json()).error.message;
    const small = await tarOf(["a", "a"]);
    expect(await refusal(small, digestOf(""))).toMatch(/do not match their digest/);
    expect(await refusal(await tarOf(["a", randomBytes(MIB)]))).toMatch(/quota of 1 MiB/);
    isLow = true;
    expect(await refusal(small)).toMatch(/nearly full/);
    expect(await namesIn(blobs)).toEqual([]);
  });
});

describe("old files", () => {
  const [needed, spare, broken] = ["needed", "spare", "broken"].map((text) => ({
    user: "ann",
    digest: digestOf(text),
  }));
  const inUse = async () => ({ sent: [["ann", needed.digest]], collecting: ["1"] });
  const kept = [result(), sentName(needed, "manifest")];

  /** A store in which all that is there now was stored so long ago. */
  async function aged(ageMs: number, names: string[]) {
    const real = fileBlobs(tempDir());
    for (const name of names) await real.put(name, bytesOf(Buffer.alloc(MIB)));
    const list = async (prefix) =>
      (await real.list(prefix)).map((blob) =>
        names.includes(blob.name) ? { ...blob, storedAt: Date.now() - ageMs } : blob,
      );
    return { ...real, list };
  }

  test("go after 14 days unless a job needs them, and a broken upload goes sooner", async () => {
    const others = [result({ job: "2" }), sentName(spare, "manifest")];
    const blobs = await aged(0, [...kept, ...others, sentName(broken, "u-0")]);
    const listed = await blobs.list("");
    const used = sentName(needed, "used");
    await removeExpired(blobs, listed, inUse, Date.now() + 13 * DAY_MS);
    expect(await namesIn(blobs)).toEqual([...kept, ...others, used].sort());
    const silent = () => Promise.reject(new Error("no scheduler"));
    await expect(removeExpired(blobs, listed, silent, Date.now() + 15 * DAY_MS)).rejects.toThrow();
    expect(await namesIn(blobs)).toHaveLength(5);
    await removeExpired(blobs, listed, inUse, Date.now() + 15 * DAY_MS);
    expect(await namesIn(blobs)).toEqual([...kept, used].sort());
  });

  test("that were sent and are not needed make room at the quota, and results never do", async () => {
    const arriving = sentName(broken, "u-0");
    const blobs = await aged(DAY_MS, [...kept, arriving, sentName(spare, "manifest")]);
    const quotas = new Quotas({ blobs, inUse, quotaBytes: 4 * MIB });
    const put = (more) => quotas.put(result(more), [Buffer.alloc(MIB)]);
    await put({ index: 1 });
    expect(await namesIn(blobs)).toEqual([...kept, arriving, result({ index: 1 })].sort());
    await expect(put({ index: 2 })).rejects.toThrow(/quota/);
    // A later attempt's take the place of the last, and another user has a quota apart.
    await put({ index: 1 });
    await put({ user: "bob" });
  });
});
