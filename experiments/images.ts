/** An image reaches many real agents over slow links: from one source, and through the tree. */
import { createHash, randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { hexOf } from "../src/images/manifest.ts";
import type { Image, Task } from "../src/protocol/views.ts";
import { agentFolder, logFile } from "../src/services/state/folder.ts";
import { barChart } from "../src/simulator/charts.ts";
import { makeRoot } from "../test/host/image.ts";
import { type Testbed, withTestbed } from "./images/testbed.ts";
import { addressOf, HUB, until } from "./placement/network.ts";
import { type Experiment, wholeFlag } from "./support/experiment.ts";
import { greatest } from "./support/statistics.ts";
import { figure, tableOf } from "./support/table.ts";

const HTTP_PORT = "8000";
const KILLED_AT_PART = 1 / 3;

interface Options {
  readonly agents: number;
  readonly rate: number;
  readonly size: number;
}

interface Row {
  readonly way: string;
  /** How many agents it reached. */
  readonly reached: number;
  readonly seconds: number;
  /** What the source sent, in sizes of the image. */
  readonly copies: number;
  /** The longest chain of agents, at the end. */
  readonly levels: number;
}

interface Result {
  readonly megabits: number;
  readonly imageBytes: number;
  readonly rows: Row[];
  /** How many times faster the tree is. */
  readonly gain: number;
}

/** Busybox, and noise that a task can check. */
async function addImage({ dir, allot }: Testbed, name: string, mib: number): Promise<Image> {
  const root = join(dir, name);
  mkdirSync(root);
  makeRoot(root);
  const noise = randomBytes(mib * 2 ** 20);
  writeFileSync(join(root, "noise"), noise);
  writeFileSync(join(root, "sum"), `${createHash("sha256").update(noise).digest("hex")}  /noise\n`);
  return JSON.parse(await allot("image", "add", name, root, "--json"));
}

/** The best that one source can do: bare downloads, with nothing scheduled, unpacked or started. */
async function fromOneSource(testbed: Testbed, bytes: number): Promise<Row> {
  const { dir, network, hosts, run, sentBytes } = testbed;
  const served = join(dir, "served");
  mkdirSync(served);
  writeFileSync(join(served, "image"), randomBytes(bytes));
  const at = `${addressOf(HUB)}:${HTTP_PORT}`;
  network.start(HUB, "httpd", ["busybox", "httpd", "-f", "-p", at, "-h", served]);
  await until("the web server", () => run(HUB, "ss", "-Hltn", `sport = ${HTTP_PORT}`));
  const before = await sentBytes();
  const startMs = performance.now();
  const curl = ["curl", "-fsS", "-o", "/dev/null", "-w", "%{size_download}", `http://${at}/image`];
  const sizes = await Promise.all(hosts.map((host) => run(host, ...curl)));
  return {
    way: "One source",
    reached: sizes.filter((size) => Number(size) === bytes).length,
    seconds: (performance.now() - startMs) / 1000,
    copies: ((await sentBytes()) - before) / bytes,
    levels: 1,
  };
}

function linesOf(path: string): Record<string, unknown>[] {
  const lines = readFileSync(path, "utf8").split("\n").slice(0, -1);
  return lines.filter((line) => line.startsWith("{")).map((line) => JSON.parse(line));
}

/** From the executors' logs. The parent of a host that reads from the store is the hub. */
function treeOf({ state, hosts }: Testbed, digest: string): Map<number, number> {
  const logs = hosts.map((host) => linesOf(logFile(state, "executor", `agent-${host}`)));
  const hostOf = (id: unknown): number =>
    1 + logs.findIndex((lines) => lines.some((line) => line.agentId === id));
  return new Map(
    logs.flatMap((lines, at) => {
      const last = lines.findLast((line) => line.digest === digest && "part" in line);
      return last ? [[at + 1, hostOf(last.from)] as const] : [];
    }),
  );
}

/** Kills a child of the root that has children, with its executor, in mid-transfer. */
async function killInnerAgent(testbed: Testbed, { digest, bytes }: Image): Promise<void> {
  const { dir, state, hosts } = testbed;
  const partOn = (host: number): number => {
    const archive = join(agentFolder(state, `agent-${host}`), "images", `${hexOf(digest)}.tar.gz`);
    return (statSync(archive, { throwIfNoEntry: false })?.size ?? 0) / bytes;
  };
  const victim = await until("an inner agent with a part of the image", () => {
    const tree = treeOf(testbed, digest);
    const isInner = (host: number): boolean =>
      tree.get(tree.get(host) ?? HUB) === HUB && [...tree.values()].includes(host);
    return hosts.find((host) => isInner(host) && partOn(host) >= KILLED_AT_PART);
  });
  const name = `agent-${victim}`;
  for (const log of [join(dir, `${name}.log`), logFile(state, "executor", name)]) {
    process.kill(Number(linesOf(log).at(-1)?.pid), "SIGKILL");
  }
  if (partOn(victim) === 1) throw new Error("the image came before the kill: raise --size");
}

/** From the submission until every living agent has run a container that checks the image. */
async function throughTree(testbed: Testbed, image: Image, kills: boolean): Promise<Row> {
  const { dir, hosts, allot, sentBytes } = testbed;
  const job = { image: image.name, command: ["sha256sum", "-c", "/sum"], count: hosts.length };
  writeFileSync(join(dir, "job.json"), JSON.stringify(job));
  const before = await sentBytes();
  const id = await allot("submit", "job.json");
  if (kills) await killInnerAgent(testbed, image);
  const held = (host: number): boolean => {
    const path = join(agentFolder(testbed.state, `agent-${host}`), "images", hexOf(image.digest));
    return statSync(path, { throwIfNoEntry: false }) !== undefined;
  };
  const living = hosts.length - Number(kills);
  await until("the image", () => hosts.filter(held).length >= living, 1_800_000);
  const done = await until("the tasks", async () => {
    const tasks: Task[] = JSON.parse(await allot("task", "list", id, "--json"));
    const failed = tasks.find(({ state }) => state === "failed");
    if (failed) throw new Error(`a task failed: ${failed.message ?? failed.reason}`);
    const succeeded = tasks.filter(({ state }) => state === "succeeded");
    return succeeded.length >= living && succeeded;
  });
  const copies = ((await sentBytes()) - before) / image.bytes;
  const { submittedAt } = JSON.parse(await allot("job", "show", id, "--json"));
  const endMs = greatest(done.map(({ endedAt }) => Date.parse(endedAt ?? "")));
  const tree = treeOf(testbed, image.digest);
  const levelOf = (host: number): number => (host === HUB ? 0 : 1 + levelOf(tree.get(host) ?? HUB));
  return {
    way: kills ? "Tree, an inner agent killed" : "Tree",
    reached: new Set(done.map(({ agent }) => agent)).size,
    seconds: (endMs - Date.parse(submittedAt)) / 1000,
    copies,
    levels: greatest(hosts.map(levelOf)),
  };
}

export const images: Experiment<Options, Result> = {
  name: "images",
  about: "how fast an image reaches real agents over slow links (needs root)",
  flags: [
    wholeFlag("--agents <n>", "each in a network namespace", 15, 4),
    wholeFlag("--rate <mbit>", "of every link, each way, in Mbit/s", 8),
    wholeFlag("--size <mib>", "of the noise in the image, beside busybox", 6),
  ],
  run: ({ agents, rate, size }) =>
    withTestbed({ agents, megabits: rate }, async (testbed) => {
      const first = await addImage(testbed, "first", size);
      const second = await addImage(testbed, "second", size);
      const tree = await throughTree(testbed, first, false);
      const killed = await throughTree(testbed, second, true);
      const plain = await fromOneSource(testbed, first.bytes);
      const gain = plain.seconds / tree.seconds;
      return { megabits: rate, imageBytes: first.bytes, rows: [plain, tree, killed], gain };
    }),
  tables: ({ rows, megabits, imageBytes }) => [
    tableOf(rows, {
      [`${figure(imageBytes / 2 ** 20, 1)} MiB at ${megabits} Mbit/s`]: (row) => row.way,
      "Agents reached": (row) => figure(row.reached),
      Time: (row) => `${figure(row.seconds, 1)} s`,
      "Times faster": (row) => figure((rows[0]?.seconds ?? 0) / row.seconds, 1),
      "Copies from the source": (row) => figure(row.copies, 2),
      Levels: (row) => figure(row.levels),
    }),
  ],
  plot: ({ rows }) =>
    barChart({
      title: "Until the last agent has the image",
      xLabel: "",
      yLabel: "seconds",
      categories: rows.map(({ way }) => way),
      bars: [{ name: "Time", values: rows.map(({ seconds }) => seconds) }],
    }),
};
