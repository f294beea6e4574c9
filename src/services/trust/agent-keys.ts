/** An agent's private keys. Its id is their hash, so no other machine can be admitted under it. */
import { createHash, createPublicKey, generateKeyPairSync, randomBytes } from "node:crypto";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { JoinRequest } from "../../protocol/joining.ts";
import { readStored, writeStored } from "../state/folder.ts";
import { agentKeysFormat } from "../state/formats.ts";
import { type Nkey, nkeyOf, SEED_BYTES } from "./nkeys.ts";

const ID_CHARS = 20;

export interface AgentKeys {
  readonly id: string;
  readonly busKey: Nkey;
  /** In PEM. */
  readonly tlsKey: string;
  readonly request: JoinRequest;
}

export function newTlsKey(): string {
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  return privateKey.export({ type: "pkcs8", format: "pem" }).toString();
}

export function agentIdOf({ busKey, tlsKey }: JoinRequest): string {
  return createHash("sha256").update(`${busKey} ${tlsKey}`).digest("hex").slice(0, ID_CHARS);
}

/** Makes them on first use. */
export function agentKeys(agentDir: string): AgentKeys {
  const path = join(agentDir, "keys.json");
  let stored = readStored(path, agentKeysFormat);
  if (!stored) {
    stored = { seed: randomBytes(SEED_BYTES).toString("hex"), tlsKey: newTlsKey() };
    mkdirSync(agentDir, { recursive: true, mode: 0o711 });
    writeStored(path, agentKeysFormat, stored);
  }
  const busKey = nkeyOf("user", Buffer.from(stored.seed, "hex"));
  const spki = createPublicKey(stored.tlsKey).export({ type: "spki", format: "der" });
  const request = { busKey: busKey.publicKey, tlsKey: spki.toString("base64") };
  return { id: agentIdOf(request), busKey, tlsKey: stored.tlsKey, request };
}
