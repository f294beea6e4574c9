/**
 * Has the release write test/upgrade/fixtures. As root, with nats-server 2.9 (whose files later
 * servers read) and ss:  npx tsx test/upgrade/make-fixtures.ts [embedded|nats]
 *
 * The keys and tokens in them are made here, and open nothing else.
 */
import { execFileSync } from "node:child_process";
import { cpSync, lstatSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { ROOT, TestCluster } from "../support/cluster.ts";
import { releaseBin } from "../support/release.ts";
import { until } from "../support/wait.ts";
import {
  agentFlags,
  BUSES,
  type Bus,
  fixture,
  restoreBackup,
  unpackFolder,
  upWithoutRoom,
} from "./fixtures.ts";
import { httpOf, list, outputOf, storedState } from "./visible.ts";
import { SMALL, storeEverything } from "./workload.ts";

/** These name the machine's paths and processes, and mean nothing after a reboot. */
const LEFT_OUT = ["state/logs", "state/run", "state/nats.conf", "state/agents/*/executors/*"];
/** One after another, they fill an agent's journal until it takes a snapshot. */
const LONG_ARRAY = { ...SMALL, name: "long-array", command: ["true"], array: "1-2100%1" };

async function withCluster<Result>(use: (cluster: TestCluster) => Promise<Result>) {
  const cluster = new TestCluster();
  cluster.bin = releaseBin();
  try {
    return await use(cluster);
  } catch (error) {
    console.error(cluster.logs(5));
    throw error;
  } finally {
    await cluster.close();
  }
}

/** A restore writes a snapshot of every journal. So one round ends in those, and one in records. */
async function write(cluster: TestCluster, bus: Bus) {
  const busFlags = bus === "embedded" ? ["--embedded"] : [];
  await cluster.ok(["up", ...busFlags, ...agentFlags(), "--agents", "3"]);
  await httpOf(cluster)("DELETE", "/agents/agent-3");
  const first = await storeEverything(cluster, "1");
  await cluster.ok(["backup", "first"]);
  await cluster.ok(["down"]);
  renameSync(cluster.dir, join(cluster.root, "first"));
  await cluster.ok(["restore", "first", ...busFlags]);
  renameSync(join(cluster.root, "first/agents"), join(cluster.dir, "agents"));

  await cluster.ok(["up", ...agentFlags(), "--agents", "2"]);
  const http = httpOf(cluster);
  await http("POST", "/agents/agent-2/drain", {});
  await cluster.ok(["wait", (await http("POST", "/jobs", LONG_ARRAY)).id]);
  await http("POST", "/agents/agent-2/resume");
  const second = await storeEverything(cluster, "2");
  await http("POST", "/agents/agent-2/drain", { deadline: "20d" });

  const ended = (await list(http, "/jobs")).filter(
    ({ state, name }) => !["pending", "running"].includes(state) && name !== LONG_ARRAY.name,
  );
  const output = await outputOf(
    http,
    ended.map(({ id }) => id),
  );
  await settled(http);
  rmSync(fixture(`${bus}-backup.tar.gz`), { force: true });
  await cluster.ok(["backup", fixture(`${bus}-backup.tar.gz`)]);
  // One folder is of a cluster that was stopped, and the other as a power cut would leave it.
  if (bus === "embedded") await cluster.ok(["down"]);
  const copy = join(cluster.root, "copy");
  const isFile = (path: string) => !lstatSync(path).isSocket();
  cpSync(cluster.dir, join(copy, "state"), { recursive: true, filter: isFile });
  const excluded = LEFT_OUT.map((pattern) => `--exclude=${pattern}`);
  const archive = fixture(`${bus}-folder.tar.gz`);
  execFileSync("tar", ["-czf", archive, "--numeric-owner", ...excluded, "-C", copy, "state"]);
  return {
    rounds: [first, second],
    output,
    writtenAt: new Date().toISOString(),
    root: cluster.root,
  };
}

/** Until two looks in a row show the same jobs. */
async function settled(http): Promise<void> {
  const look = async () => JSON.stringify((await storedState(http)).jobs);
  const isStill = async (first: string) => first === (await look());
  await until(async () => isStill(await look()), "the jobs to settle");
}

function shownAfter(open: (cluster: TestCluster) => unknown, token: string) {
  return withCluster(async (cluster) => {
    await open(cluster);
    await upWithoutRoom(cluster);
    await settled(httpOf(cluster, token));
    return storedState(httpOf(cluster, token));
  });
}

for (const bus of BUSES.filter((one) => one === (process.argv[2] ?? one))) {
  const { root, ...written } = await withCluster((cluster) => write(cluster, bus));
  const { admin } = written.rounds[1].secrets;
  const folder = await shownAfter((cluster) => unpackFolder(cluster, bus), admin);
  const backup = await shownAfter((cluster) => restoreBackup(cluster, bus), admin);
  const text = JSON.stringify({ ...written, folder, backup }, null, 1);
  writeFileSync(fixture(`${bus}-expected.json.gz`), gzipSync(text));
  for (const name of ["folder.tar.gz", "backup.tar.gz", "expected.json.gz"]) {
    const bytes = gunzipSync(readFileSync(fixture(`${bus}-${name}`)));
    const leak = [root, ROOT, "/sys/fs"].find((local) => bytes.includes(local));
    if (leak) throw new Error(`${bus}-${name} holds ${leak}`);
  }
}
