/**
 * A cluster's folder. Tasks of other Unix users pass through it to their sandboxes, so it can be
 * entered but not listed, and all else in it is its owner's alone.
 */
import { randomBytes } from "node:crypto";
import { chmodSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { codeOf } from "../../protocol/errors.ts";
import { replaceFileSync } from "../../runtime/files.ts";
import { readIfPresent } from "../../runtime/stored.ts";
import {
  type AgentOptions,
  SETTINGS_FILE,
  ServiceError,
  type UpOptions,
} from "../settings/options.ts";
import { withLock } from "./processes.ts";

const FORMAT_VERSION = 1;

/** What `up` was last given. */
export type Settings = UpOptions & { agents: number; masters: number; port: number };
const count = z.int().nonnegative();
const settingsSchema: z.ZodType<Settings> = z.looseObject({
  agents: count,
  masters: count.positive(),
  port: count,
});

export const DEFAULT_SETTINGS: Settings = { agents: 1, masters: 1, port: 0 };

const clusterSchema = z.looseObject({
  bus: z.enum(["nats", "embedded"]),
  /** False where someone else runs the NATS server. */
  ownsNats: z.boolean(),
  /** Set by `init`, which wrote its nats.conf: the machine that the folder is for. */
  host: z.string().optional(),
  /** The URL that each master last served, by name. */
  gateways: z.record(z.string(), z.string()),
  settings: settingsSchema,
});
export type ClusterFile = z.infer<typeof clusterSchema>;

const accessSchema = z.object({
  servers: z.array(z.string()),
  /** The cluster's, from which all its users' keys derive. Other servers take a password. */
  secret: z.string().optional(),
  user: z.string().optional(),
  password: z.string().optional(),
});
export type BusAccess = z.infer<typeof accessSchema>;

/** How an agent was last started: its executor reads this, and so does `down` to revive it. */
export type AgentFile = AgentOptions & {
  /** Set where it was told to use another than the folder's. */
  readonly bus?: BusAccess | undefined;
};
const agentSchema: z.ZodType<AgentFile> = z.looseObject({ bus: accessSchema.optional() });

export function newSecret(): string {
  return randomBytes(24).toString("hex");
}

/** Tells a process from every other that had its name. */
export function newInstance(): string {
  return randomBytes(6).toString("hex");
}

export function readStored<Value>(path: string, schema: z.ZodType<Value>): Value | undefined {
  const text = readIfPresent(path);
  if (text === undefined) return undefined;
  const refuse = (problem: string): ServiceError =>
    new ServiceError("failed", `${path} ${problem}`);
  let value: { version?: unknown } | null;
  try {
    value = JSON.parse(text);
  } catch {
    // The parser's own message quotes the file, which may hold a password.
    throw refuse("is damaged: it is not JSON. Restore it from a backup.");
  }
  if (typeof value?.version === "number" && value.version > FORMAT_VERSION) {
    throw refuse(`has the newer format ${value.version}. Upgrade allot to use it.`);
  }
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  throw refuse(`is damaged at "${issue?.path.join(".")}": ${issue?.message}.`);
}

export function writeStored(path: string, value: object): void {
  replaceFileSync(path, `${JSON.stringify({ version: FORMAT_VERSION, ...value }, null, 2)}\n`);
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

export function logFile(dir: string, kind: string, name: string): string {
  return join(
    privateFolder(dir, "logs"),
    name.startsWith(kind) ? `${name}.log` : `${kind}.${name}.log`,
  );
}

export function readCluster(dir: string): ClusterFile | undefined {
  return readStored(join(dir, "cluster.json"), clusterSchema);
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
      .map((name) => cluster.gateways[name]);
    writeStored(join(dir, "cluster.json"), { ...cluster, urls });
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
  return readStored(join(dir, "bus.json"), accessSchema);
}

export function writeBusAccess(dir: string, access: BusAccess): void {
  writeStored(join(dir, "bus.json"), access);
}

export function readAgentFile(dir: string, name: string): AgentFile {
  return readStored(join(dir, "settings", `${name}.json`), agentSchema) ?? {};
}

export function writeAgentFile(dir: string, name: string, agent: AgentFile): void {
  writeStored(join(privateFolder(dir, "settings"), `${name}.json`), agent);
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
