/** Opens what make-fixtures.ts saved, with whichever release the cluster is set to run. */
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { gunzipSync } from "node:zlib";
import type { TestCluster } from "../support/cluster.ts";

export const BUSES = ["embedded", "nats"] as const;
export type Bus = (typeof BUSES)[number];

/** `BUS-folder.tar.gz`, `BUS-backup.tar.gz` or `BUS-expected.json.gz`. */
export function fixture(name: string): string {
  return fileURLToPath(new URL(`fixtures/${name}`, import.meta.url));
}

/** The ids of the jobs, the tokens, and what the release itself shows of the folder and the backup. */
export function expected(bus: Bus) {
  return JSON.parse(gunzipSync(readFileSync(fixture(`${bus}-expected.json.gz`))).toString());
}

/** With fresh times, as old output is collected; and free ports, as those may be taken by now. */
export function unpackFolder(cluster: TestCluster, bus: Bus): void {
  const archive = fixture(`${bus}-folder.tar.gz`);
  execFileSync("tar", ["-xzpmf", archive, "--no-same-owner", "-C", cluster.root]);
  for (const name of ["cluster.json", "bus.json"]) {
    const path = join(cluster.dir, name);
    if (!existsSync(path)) continue;
    writeFileSync(path, readFileSync(path, "utf8").replace(/(127\.0\.0\.1):\d+/g, "$1:0"));
  }
}

/** Each backup goes to the other bus, as a backup belongs to neither. */
export async function restoreBackup(cluster: TestCluster, bus: Bus): Promise<void> {
  const flags = bus === "nats" ? ["--embedded"] : [];
  await cluster.ok(["restore", fixture(`${bus}-backup.tar.gz`), ...flags]);
}

/** With no room nothing runs, so nothing changes meanwhile. An embedded cluster needs an agent. */
export async function upWithoutRoom(cluster: TestCluster): Promise<void> {
  const { bus } = JSON.parse(readFileSync(join(cluster.dir, "cluster.json"), "utf8"));
  const agents = ["--agents", bus === "embedded" ? "1" : "0"];
  await cluster.ok(["up", ...agents, ...agentFlags("0.001"), "--agent-lost-after", "1h"]);
}

export function agentFlags(cpus = "4"): string[] {
  return ["--cpus", cpus, "--mem", "4G", "--host", "localhost", "--any-user"];
}
