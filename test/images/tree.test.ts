import { createHmac, randomBytes } from "node:crypto";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { Copy } from "../../src/host/images/copy.ts";
import { nearestFirst } from "../../src/host/images/network.ts";
import { RoutingTable } from "../../src/host/images/routing.ts";
import { PartServer, receiveParts, TICKET_MS } from "../../src/host/images/transfer.ts";
import { blobName, hexOf, secretOfManifest } from "../../src/images/manifest.ts";
import { address } from "../../src/protocol/address.ts";
import { decodeImageMessage, encodeImageMessage } from "../../src/protocol/images.ts";
import { storeOver } from "../support/store.ts";
import { seed, until } from "../support/wait.ts";
import { site, tarOf } from "./support.ts";

/** Two blobs, of which the store holds back the second until `open`. */
async function gatedSite() {
  const made = site();
  const noise = randomBytes(1_200_000);
  const digest = await made.add(await tarOf(["noise", noise]));
  const reads: string[] = [];
  let open = () => {};
  const gate = new Promise<void>((resolve) => (open = resolve));
  const get = async (name) => {
    if (name === blobName(digest, 1)) await gate;
    reads.push(name.split("/").at(-1));
    return made.blobs.get(name);
  };
  const agent = (id) => {
    const one = made.agent(id, { store: storeOver({ get }) });
    const archive = join(one.dir, "images", `${hexOf(digest)}.tar.gz`);
    const hasFirstBlob = () =>
      until(() => statSync(archive).size === 2 ** 20, `${id}'s first blob`);
    const gets = async () => {
      const { image, exit } = await one.run(digest);
      expect(exit).toBeUndefined();
      expect(readFileSync(join(image.rootDir, "noise")).equals(noise)).toBe(true);
    };
    return { ...one, archive, hasFirstBlob, gets };
  };
  return { ...made, digest, reads, open, agent };
}

/** Starts them in the order of their names, and waits until each has been fed all there is so far. */
async function halfway(count) {
  const made = await gatedSite();
  const agents = [..."abcdefg".slice(0, count)].map(made.agent);
  const done: Promise<void>[] = [];
  for (const one of agents) {
    done.push(one.gets());
    // That of an agent that is killed fails.
    done.at(-1)?.catch(() => {});
    await until(() => one.lines.length > 0, "the agent to join");
  }
  for (const one of agents) await one.hasFirstBlob();
  return { ...made, agents, done };
}

test("agents form a balanced tree, forward while they receive, and read the store once", async () => {
  const { agents, done, open, reads } = await halfway(7);
  open();
  await Promise.all(done);
  expect(agents.map((one) => one.sources().join()).join(" ")).toBe("the store a a b b c c");
  expect(reads.toSorted()).toEqual(["0", "1", ...agents.map(() => "manifest")]);
});

test("children go round a parent that dies, and go on where they were", async () => {
  const { agents, done, open, reads } = await halfway(7);
  await agents[1].close();
  await until(() => agents[3].sources()[1] && agents[4].sources()[1], "new parents");
  open();
  await Promise.all(done.toSpliced(1, 1));
  expect(agents[3].lines.findLast((line) => "part" in line)?.part).toBe(17);
  expect(reads.toSorted()).toEqual(["0", "1", ...agents.map(() => "manifest")]);
});

test("when the root dies, one child takes its place at the store", async () => {
  const { agents, done, open } = await halfway(3);
  await agents[0].close();
  await until(() => agents[1].sources()[1] && agents[2].sources()[1], "new parents");
  open();
  await Promise.all(done.slice(1));
  expect([agents[1].sources(), agents[2].sources()]).toEqual([
    ["a", "the store"],
    ["a", "b"],
  ]);
});

test("a later request is served by a holder, even one that has restarted", async () => {
  const { agent, open, reads } = await gatedSite();
  open();
  const holder = agent("a");
  await holder.gets();
  await holder.close();
  await agent("a").gets();
  const late = agent("b");
  await late.gets();
  expect([late.sources(), reads]).toEqual([["a"], ["manifest", "0", "1", "manifest"]]);
});

test("a holder gives a ticket only to an agent that was given the manifest", async () => {
  const { agent, open, bus, blobs, digest } = await gatedSite();
  open();
  await agent("a").gets();
  const self = address("images", "b");
  const answers = [];
  bus.subscribe(self, (_, payload) => answers.push(decodeImageMessage(payload)));
  const secret = secretOfManifest(await buffer(await blobs.get(blobName(digest, "manifest"))));
  const proofOf = (key, agentId) => createHmac("sha256", key).update(agentId).digest("base64");
  for (const proof of [
    undefined,
    proofOf(digest, "b"),
    proofOf(secret, "c"),
    proofOf(secret, "b"),
  ]) {
    const ask = { type: "ask", digest, sinceMs: 0, insists: true, proof } as const;
    bus.publish(address("images", "a"), self, encodeImageMessage(ask));
  }
  await until(() => answers.length === 4, "the answers");
  expect(answers.map(({ pass }) => pass !== null)).toEqual([false, false, false, true]);
});

test("a damaged chunk is never kept: the rest comes from elsewhere", async () => {
  const { agent, open } = await gatedSite();
  open();
  const holder = agent("a");
  await holder.gets();
  writeFileSync(holder.archive, readFileSync(holder.archive).fill(0, 200_000, 200_100));
  const late = agent("b");
  await late.gets();
  expect(late.sources()).toEqual(["a", "the store"]);
  expect(late.lines).toContainEqual(
    expect.objectContaining({ problem: "its chunk 4 does not match its digest" }),
  );
});

async function server() {
  const { add, blobs, dir } = site();
  const digest = await add(await tarOf(["file", "text"]));
  const [manifest, archive] = await Promise.all(
    (["manifest", 0] as const).map(async (part) => buffer(await blobs.get(blobName(digest, part)))),
  );
  writeFileSync(join(dir, "archive"), archive);
  const parts = new PartServer(() => new Copy(digest, join(dir, "archive"), manifest));
  onTestFinished(() => parts.close());
  const endpoint = { host: "127.0.0.1", port: await parts.listen("127.0.0.1") };
  const read = (ticket) => buffer(receiveParts({ ticket, endpoint }, 1, AbortSignal.any([])));
  return { parts, digest, archive, endpoint, read };
}

test("a ticket is needed, works once and briefly, and only two agents get one", async () => {
  const { parts, digest, archive, read } = await server();
  const [first, second, third] = ["a", "b", "c"].map((id) => parts.ticketFor(id, digest, 2));
  expect([parts.ticketFor("a", digest, 2), third]).toEqual([first, undefined]);
  expect(await read("0".repeat(64))).toHaveLength(0);
  expect(await read(first)).toEqual(archive);
  expect(await read(first)).toHaveLength(0);
  const later = vi.spyOn(performance, "now").mockReturnValue(performance.now() + TICKET_MS + 1);
  onTestFinished(() => later.mockRestore());
  expect(await read(second)).toHaveLength(0);
});

test("measuring holders finds those that are gone", async () => {
  const [gone, alive] = [await server(), await server()];
  gone.parts.close();
  const routes = Object.entries({ gone, alive }).map(([agent, it]) => ({ ...it, agent }));
  const { near, dead } = await nearestFirst(routes, undefined);
  expect([near, dead].map((list) => list.map(({ agent }) => agent))).toEqual([["alive"], ["gone"]]);
});

test("whatever the order of the news, the trees are binary and as shallow as can be", () => {
  const endpoint = { host: "127.0.0.1", port: 1 };
  const times = fc.array(fc.nat(20), { minLength: 1, maxLength: 40 });
  const property = fc.property(times, fc.nat(3), (sinces, holders) => {
    const receivers = sinces.map((sinceMs, at) => ({ agent: `r${at}`, sinceMs, endpoint }));
    const table = new RoutingTable();
    for (const route of receivers) table.note("d", route);
    for (let at = 0; at < holders; at++) table.note("d", { agent: `h${at}`, endpoint });
    const parents = new Map(
      receivers.map((it) => [it.agent, table.choices("d", it).parent?.agent]),
    );
    const childrenOf = (agent) => [...parents.values()].filter((it) => it === agent).length;
    const levelOf = (agent) => (agent === undefined ? 0 : 1 + levelOf(parents.get(agent)));
    const roots = Math.min(receivers.length, holders === 0 ? 1 : 2 * holders);
    expect(childrenOf(undefined)).toBe(roots);
    expect(Math.max(...receivers.map(({ agent }) => childrenOf(agent)))).toBeLessThanOrEqual(2);
    expect(Math.max(...receivers.map(({ agent }) => levelOf(agent)))).toBe(
      Math.ceil(Math.log2(receivers.length / roots + 1)),
    );
  });
  fc.assert(property, { seed: seed() });
});
