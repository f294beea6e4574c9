/**
 * Encryption of a journal's entries and snapshots. Each is a format byte, the id of its key, a
 * random nonce, the tag, and then its bytes in AES-256-GCM. A busy journal would use up GCM's own
 * random nonces in weeks, so each item has a key of its own, derived from the longer nonce.
 */
import { createCipheriv, createDecipheriv, createHmac, randomFillSync } from "node:crypto";
import { StorageUnreadable } from "../protocol/stored-format.ts";
import { messageOf } from "./log.ts";
import type { Journal, JournalContents, MendableJournal } from "./ports.ts";

/** In the place of the format byte of shell/records.ts, so the first release asks to be upgraded. */
const SEALED = 2;
const [ID_AT, NONCE_AT, TAG_AT, BODY_AT] = [1, 9, 33, 49];
const IV = Buffer.alloc(12);
/** So that a huge snapshot is copied once, and not twice. */
const SLICE_BYTES = 1 << 20;

export class StoreKey {
  /** It tells keys apart, and gives nothing away. */
  readonly id: string;
  /** Where it was read from. */
  readonly place: string;
  readonly #bytes: Uint8Array;

  constructor(bytes: Uint8Array, place: string) {
    this.#bytes = bytes;
    this.place = place;
    this.id = this.#derive("id").toString("hex", 0, NONCE_AT - ID_AT);
  }

  seal(plain: Uint8Array): Uint8Array {
    const sealed = Buffer.allocUnsafe(BODY_AT + plain.length);
    sealed[0] = SEALED;
    sealed.write(this.id, ID_AT, "hex");
    randomFillSync(sealed, NONCE_AT, TAG_AT - NONCE_AT);
    const cipher = createCipheriv("aes-256-gcm", this.#derive(sealed.subarray(0, TAG_AT)), IV);
    transform(cipher, plain, sealed.subarray(BODY_AT));
    sealed.set(cipher.getAuthTag(), TAG_AT);
    return sealed;
  }

  /** What the first release wrote is not encrypted, and comes back as it is. */
  unseal(stored: Uint8Array): Uint8Array {
    const id = keyIdOf(stored);
    if (id === undefined) return stored;
    if (id !== this.id) throw new WrongKey(id, `${this.place} holds the key ${this.id}`);
    try {
      const plain = Buffer.allocUnsafe(stored.length - BODY_AT);
      const cipher = createDecipheriv("aes-256-gcm", this.#derive(stored.subarray(0, TAG_AT)), IV);
      transform(
        cipher.setAuthTag(stored.subarray(TAG_AT, BODY_AT)),
        stored.subarray(BODY_AT),
        plain,
      );
      return plain;
    } catch {
      throw new StorageUnreadable(
        "the batch journal is damaged: an entry fails its encryption's check",
      );
    }
  }

  #derive(purpose: string | Uint8Array): Buffer {
    return createHmac("sha256", this.#bytes).update(purpose).digest();
  }
}

/** No damage, so a repair must not accept it. */
export class WrongKey extends StorageUnreadable {
  constructor(id: string, problem: string) {
    const remedy = "Put the right store.key there, from another master's machine or from your copy";
    super(`the batch journal is encrypted with the key ${id}, but ${problem}. ${remedy}.`);
  }
}

function transform(
  cipher: { update(bytes: Uint8Array): Buffer; final(): Buffer },
  from: Uint8Array,
  into: Uint8Array,
): void {
  for (let at = 0; at < from.length; at += SLICE_BYTES)
    into.set(cipher.update(from.subarray(at, at + SLICE_BYTES)), at);
  cipher.final();
}

/** Undefined for what is not encrypted. */
function keyIdOf(stored: Uint8Array | null | undefined): string | undefined {
  if (stored?.[0] !== SEALED) return undefined;
  return Buffer.from(stored.subarray(ID_AT, NONCE_AT)).toString("hex");
}

type Contents = Omit<JournalContents, "term">;

function keyIdOfJournal({ snapshot, entries }: Contents): string | undefined {
  return keyIdOf(snapshot ?? entries[0]) ?? keyIdOf(entries.at(-1));
}

export function unsealed<Whole extends Contents>(contents: Whole, key: StoreKey): Whole {
  const { snapshot, entries } = contents;
  return {
    ...contents,
    snapshot: snapshot && key.unseal(snapshot),
    entries: entries.map((entry) => key.unseal(entry)),
  };
}

/** It is given the id of the key that the journal has been written with, if it has. */
export type KeyFor = (idInUse?: string) => Promise<StoreKey>;

export function sealing(journal: Journal, keyFor: KeyFor): Journal {
  return {
    async open(term) {
      const opened = await journal.open(term);
      if (opened === "fenced") return opened;
      const { writer } = opened;
      try {
        const key = await keyFor(keyIdOfJournal(opened));
        return {
          ...unsealed(opened, key),
          writer: {
            append: (entry) => writer.append(key.seal(entry)),
            compact: (snapshot, erases) => writer.compact(key.seal(snapshot), erases),
            close: () => writer.close(),
          },
        };
      } catch (error) {
        await writer.close();
        throw error;
      }
    },
  };
}

/** The same for tools. What cannot be decrypted with the right key is damage. */
export function sealingMendable(journal: MendableJournal, keyFor: KeyFor): MendableJournal {
  return {
    async inspect() {
      const found = await journal.inspect();
      const id = keyIdOfJournal(found);
      if (id === undefined) return found;
      const key = await keyFor(id);
      let snapshot: Uint8Array | null = null;
      const entries: Uint8Array[] = [];
      try {
        snapshot = found.snapshot && key.unseal(found.snapshot);
        for (const entry of found.entries) entries.push(key.unseal(entry));
        return { ...found, snapshot, entries };
      } catch (error) {
        if (error instanceof WrongKey) throw error;
        return { ...found, snapshot, entries, damage: messageOf(error) };
      }
    },
    copyTo: (dir) => journal.copyTo(dir),
    reset: async (snapshot) => journal.reset((await keyFor()).seal(snapshot)),
  };
}
