import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { expect, test } from "vitest";
import { StorageUnreadable } from "../../src/protocol/stored-format.ts";
import { fileJournal, mendableFileJournal } from "../../src/runtime/embedded/file-journal.ts";
import { Mark } from "../../src/runtime/mark.ts";
import { StoreKey, sealing, sealingMendable, WrongKey } from "../../src/runtime/sealing.ts";
import { decodeEntry } from "../../src/runtime/shell/records.ts";
import { tempDir } from "../support/wait.ts";

const key = new StoreKey(Buffer.alloc(32, 1), "a.key");
const other = new StoreKey(Buffer.alloc(32, 2), "b.key");
const entry = (text: string) => Buffer.from(`\x01${text}`);

test.each([0, 1, 2 ** 20, 2 ** 21 + 7])(
  "%i bytes come back whole, and never look alike",
  (size) => {
    const plain = randomBytes(size);
    const [one, again] = [key.seal(plain), key.seal(plain)];
    expect(plain.equals(key.unseal(one))).toBe(true);
    expect(Buffer.from(one.subarray(-16)).equals(again.subarray(-16))).toBe(false);
  },
);

test("what is stored today opens for good", () => {
  const stored =
    "02a2bfbba4da959fb5a0d97f3c9f8535dfcacae21102335b0a4b537185e932a852fad712e722029ec6f6b628581b7c6151ae94b755d1";
  expect(Buffer.from(key.unseal(Buffer.from(stored, "hex")))).toEqual(entry("hush"));
});

test("a change of any byte but the first, or a cut, is refused", () => {
  const sealed = key.seal(entry("hush"));
  for (let at = 1; at < sealed.length; at++) {
    const changed = Uint8Array.from(sealed).with(at, sealed[at] ^ 1);
    expect(() => key.unseal(changed), `byte ${at}`).toThrow(StorageUnreadable);
    expect(() => key.unseal(sealed.subarray(0, at)), `${at} bytes`).toThrow(StorageUnreadable);
  }
});

test("a reader that knows no encryption asks to be upgraded", () => {
  expect(() => decodeEntry(key.seal(entry("hush")), "it")).toThrow("upgrade allot");
});

test("a wrong key is no damage to repair, but an entry that fails its check is", async () => {
  const dir = join(tempDir(), "journal");
  const { writer } = await fileJournal(dir).open(1);
  for (const one of [entry("plain"), key.seal(entry("sealed"))]) await writer.append(one);
  await writer.append(key.seal(entry("cut")).subarray(0, -1));
  await writer.close();
  const mendable = mendableFileJournal(dir, new Mark(`${dir}.mark`));

  await expect(sealing(fileJournal(dir), async () => other).open(1)).rejects.toThrow(WrongKey);
  await expect(sealingMendable(mendable, async () => other).inspect()).rejects.toThrow(WrongKey);
  const { entries, damage } = await sealingMendable(mendable, async () => key).inspect();
  expect(entries.map((one) => Buffer.from(one))).toEqual([entry("plain"), entry("sealed")]);
  expect(damage).toContain("damaged");
});
