/**
 * The keys in a master's folder. Until the first rotation they are bus.json's secret, ca.pem and
 * ca.key. From then on keys.json says which they are, and the other files follow it.
 */
import { join } from "node:path";
import type { Generations } from "../../protocol/joining.ts";
import type { Stored } from "../../protocol/stored-format.ts";
import {
  generationHandedOut,
  keyInUse,
  type Rotation,
  trustedKeys,
} from "../../statecharts/rotation.ts";
import { ServiceError } from "../settings/options.ts";
import { readBusAccess, readCa, readPem, readStored, writeStored } from "../state/folder.ts";
import { agentTokensFormat, keysFormat } from "../state/formats.ts";
import type { BusKeys } from "./accounts.ts";
import type { Authority } from "./certificates.ts";

/** What is the same on every master's machine, besides bus.json. Some may not exist. */
export const SHARED_KEY_FILES = ["ca.pem", "ca.key", "keys.json", "agent-tokens.json", "store.key"];

export type StoredKeys = Stored<typeof keysFormat>;

const UNROTATED = { generation: 0, state: "steady" } as const;

export function readKeys(dir: string): StoredKeys {
  return readStored(join(dir, "keys.json"), keysFormat) ?? {};
}

export function writeKeys(dir: string, keys: StoredKeys): void {
  writeStored(join(dir, "keys.json"), keysFormat, keys);
}

export function isRotating(dir: string): boolean {
  const { bus, ca } = readKeys(dir);
  return [bus, ca].some((rotation) => rotation !== undefined && rotation.state !== "steady");
}

export function generationsIn({ bus, ca }: StoredKeys): Generations {
  return {
    bus: generationHandedOut("bus", bus ?? UNROTATED),
    ca: generationHandedOut("ca", ca ?? UNROTATED),
  };
}

export function busRotationOf(dir: string, keys = readKeys(dir)): Rotation<string> {
  return keys.bus ?? { ...UNROTATED, newest: firstSecretOf(dir) };
}

/** Undefined for a cluster without TLS. */
export function caRotationOf(dir: string, keys = readKeys(dir)): Rotation<Authority> | undefined {
  if (keys.ca) return keys.ca;
  const cert = readCa(dir);
  if (cert === undefined) return undefined;
  return { ...UNROTATED, newest: { cert, key: readPem(dir, "ca.key"), links: [] } };
}

/** The one that signs now. */
export function authorityOf(dir: string, keys = readKeys(dir)): Authority {
  const rotation = caRotationOf(dir, keys);
  if (rotation) return keyInUse(rotation);
  throw new ServiceError("usage", `${dir} has no certificate: it was not made by "allot init".`);
}

/** What ca.pem holds, or is about to. */
export function trustedAuthorities(dir: string, { ca } = readKeys(dir)): string | undefined {
  if (ca === undefined) return readCa(dir);
  return trustedKeys(ca)
    .map(({ cert }) => cert)
    .join("");
}

function firstSecretOf(dir: string): string {
  const secret = readBusAccess(dir)?.secret;
  if (secret !== undefined) return secret;
  throw new ServiceError("failed", `${dir}/bus.json is missing, or holds no secret.`);
}

export function busKeysOf(dir: string, keys = readKeys(dir)): BusKeys {
  const rotation = busRotationOf(dir, keys);
  return { first: firstSecretOf(dir), inUse: keyInUse(rotation), trusted: trustedKeys(rotation) };
}

/** The ids of those whose agents the bus lets in, as this master last knew them. */
export function readAgentTokens(dir: string): string[] {
  return readStored(join(dir, "agent-tokens.json"), agentTokensFormat)?.ids ?? [];
}

export function writeAgentTokens(dir: string, ids: readonly string[]): void {
  writeStored(join(dir, "agent-tokens.json"), agentTokensFormat, { ids: [...ids] });
}
