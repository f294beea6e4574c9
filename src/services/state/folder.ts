/**
 * A cluster's folder. Tasks of other Unix users pass through it to their sandboxes, so it can be
 * entered but not listed, and all else in it is its owner's alone.
 */

import { randomBytes } from "node:crypto";
import { chmodSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf } from "../../protocol/errors.ts";
import type { Stored, StoredFormat } from "../../protocol/stored-format.ts";
import { replaceFileSync } from "../../runtime/files.ts";
import { Mark } from "../../runtime/mark.ts";
import { parseStored, readIfPresent } from "../../runtime/stored.ts";
import { asServiceError, SETTINGS_FILE, ServiceError } from "../settings/options.ts";
import { agentSettingsFormat, busFormat, clusterFormat } from "./formats.ts";
import { withLock } from "./processes.ts";

export type ClusterFile = Omit<Stored<typeof clusterFormat>, "urls">;
export type Settings = ClusterFile["settings"];
export type BusAccess = Stored<typeof busFormat>;
/** How an agent was last started: its executor reads this, and so does `down` to revive it. */
export type AgentFile = Stored<typeof agentSettingsFormat>;

export const DEFAULT_SETTINGS: Settings = { agents: 1, masters: 1, port: 0 };

export function newSecret(): string {
  return randomBytes(24).toString("hex");
}

/** Tells a process from every other that had its name. */
export function newInstance(): string {
  return randomBytes(6).toString("hex");
}

export function readStored<Value>(path: string, format: StoredFormat<Value>): Value | undefined {
  const text = readIfPresent(path);
  try {
    return text === undefined ? undefined : parseStored(format, text, path);
  } catch (error) {
    throw asServiceError(error);
  }
}

export function writeStored<Value>(
  path: string,
  format: StoredFormat<Value>,
  value: Value & object,
) {
  replaceFileSync(path, `${JSON.stringify(format.write(value), null, 2)}\n`);
}

export function privateFolder(dir: string, name: string): string {
  const path = join(dir, name);
  mkdirSync(path, { recursive: true, mode: 0o700 });
  return path;
}

export function prepareFolder(path: string): void {
  mkdirSync(path, { recursive: true });
  // A folder that holds other things keeps the mode that its owner gave it.
  if (readdirSync(path).every((name) => name === SETTINGS_FILE)) chmodSync(path, 0o711);
}

export function agentFolder(dir: string, name: string): string {
  prepareFolder(join(dir, "agents"));
  return join(dir, "agents", name);
}

/** Of one of the cluster's journals, wherever that is stored. */
export function markOf(dir: string, journal: string): Mark {
  return new Mark(join(dir, "marks", journal));
}

export function agentMark(agentDir: string): Mark {
  return new Mark(join(agentDir, "journal.mark"));
}

export function logFile(dir: string, kind: string, name: string): string {
  return join(
    privateFolder(dir, "logs"),
    name.startsWith(kind) ? `${name}.log` : `${kind}.${name}.log`,
  );
}

export function readCluster(dir: string): ClusterFile | undefined {
  return readStored(join(dir, "cluster.json"), clusterFormat);
}

export function requireCluster(dir: string): ClusterFile {
  const cluster = readCluster(dir);
  if (cluster) return cluster;
  throw new ServiceError(
    "no-cluster",
    `There is no cluster in ${dir}. Start one with "allot up" or "allot master start".`,
  );
}

/** Clients read `urls`, which follows `gateways`. */
export function updateCluster(
  dir: string,
  change: (stored: ClusterFile | undefined) => ClusterFile,
): Promise<ClusterFile> {
  return withLock(dir, "files", () => {
    const cluster = change(readCluster(dir));
    if (!readIfPresent(join(dir, "token"))?.trim()) {
      replaceFileSync(join(dir, "token"), `${newSecret()}\n`);
    }
    const urls = Object.keys(cluster.gateways)
      .sort()
      .flatMap((name) => cluster.gateways[name] ?? []);
    writeStored(join(dir, "cluster.json"), clusterFormat, { ...cluster, urls });
    return cluster;
  });
}

export function readToken(dir: string): string {
  return readFileSync(join(dir, "token"), "utf8").trim();
}

/** Undefined for a cluster without TLS. */
export function readCa(dir: string): string | undefined {
  return readIfPresent(join(dir, "ca.pem"));
}

export function readPem(dir: string, name: "ca.key" | "cert.pem" | "cert.key"): string {
  const path = join(dir, name);
  const text = readIfPresent(path);
  if (text?.includes("-----END ")) return text;
  throw new ServiceError("failed", `${path} is missing or damaged. Restore it from a backup.`);
}

export function readBusAccess(dir: string): BusAccess | undefined {
  return readStored(join(dir, "bus.json"), busFormat);
}

export function writeBusAccess(dir: string, access: BusAccess): void {
  writeStored(join(dir, "bus.json"), busFormat, access);
}

export function readAgentFile(dir: string, name: string): AgentFile {
  return readStored(join(dir, "settings", `${name}.json`), agentSettingsFormat) ?? {};
}

export function writeAgentFile(dir: string, name: string, agent: AgentFile): void {
  writeStored(join(privateFolder(dir, "settings"), `${name}.json`), agentSettingsFormat, agent);
}

/** Every agent that ever ran from this folder. */
export function agentNames(dir: string): string[] {
  try {
    return readdirSync(join(dir, "agents"));
  } catch (error) {
    if (codeOf(error) === "ENOENT") return [];
    throw error;
  }
}
