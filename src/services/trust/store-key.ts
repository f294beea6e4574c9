/**
 * The key of the batch journal. It is made when it is first needed, and then kept in the folder.
 * Masters' machines never send it to each other: each derives the same from what they all have.
 */
import { randomBytes, scryptSync } from "node:crypto";
import { join } from "node:path";
import { StoreKey, WrongKey } from "../../runtime/sealing.ts";
import { parseStored, readIfPresent } from "../../runtime/stored.ts";
import type { JoinedBus } from "../process/bus.ts";
import { type BusAccess, writeStored } from "../state/folder.ts";
import { storeKeyFormat } from "../state/formats.ts";
import { withLock } from "../state/processes.ts";
import { derive } from "./accounts.ts";

const KEY_BYTES = 32;

/** Where a new key's bytes come from. */
export type KeySource = () => Promise<Uint8Array>;

export const randomKey: KeySource = async () => randomBytes(KEY_BYTES);

export function keyOfSecret(secret: string): Uint8Array {
  return derive(secret, "store key");
}

/** On someone else's NATS, the masters have only that server and its password in common. */
export function sharedKey({ secret, password = "" }: BusAccess, joined: JoinedBus): KeySource {
  return async () => {
    if (secret !== undefined) return keyOfSecret(secret);
    const { natsSalt } = await import("../../runtime/nats/salt.ts");
    const salt = await natsSalt(joined.connection, joined.storeOptions());
    return scryptSync(password, salt, KEY_BYTES);
  };
}

export function keyPathIn(dir: string): string {
  return join(dir, "store.key");
}

/** Throws `StorageUnreadable` if the file holds no key. */
export function readStoreKey(path: string): StoreKey | undefined {
  const text = readIfPresent(path);
  if (text === undefined) return undefined;
  return new StoreKey(Buffer.from(parseStored(storeKeyFormat, text, path).key, "hex"), path);
}

/** `idInUse` is that of the journal's key, if it has one. No other key is ever made in its place. */
export async function obtainStoreKey(
  dir: string,
  source: KeySource,
  idInUse?: string,
): Promise<StoreKey> {
  const path = keyPathIn(dir);
  const known = readStoreKey(path);
  if (known !== undefined) return known;
  const bytes = await source();
  const key = new StoreKey(bytes, path);
  if ((idInUse ?? key.id) !== key.id) throw new WrongKey(idInUse as string, `${path} is missing`);
  return withLock(dir, "files", () => {
    const other = readStoreKey(path);
    if (other === undefined)
      writeStored(path, storeKeyFormat, { key: Buffer.from(bytes).toString("hex") });
    return other ?? key;
  });
}
