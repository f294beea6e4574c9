import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { StorageUnreadable } from "../../src/protocol/stored-format.ts";
import { fileJournal, readFileJournal } from "../../src/runtime/embedded/file-journal.ts";
import { fileLease } from "../../src/runtime/embedded/file-lease.ts";
import { decodeFile, encodeFile } from "../../src/runtime/embedded/journal-format.ts";
import { memoryBus } from "../../src/runtime/embedded/memory-bus.ts";
import { StorageFull } from "../../src/runtime/ports.ts";
import { describeAsRoot, tempDir } from "../support/wait.ts";
import * as contract from "./contracts.ts";

const { bytes, contents, open, pattern, text } = contract;

describe("memoryBus", () => contract.busContract(async () => memoryBus()));

describe("fileLease", () => {
  contract.leaseContract(async () => {
    const path = join(tempDir(), "new", "lease");
    return () => fileLease(path);
  });

  test.each([
    ['{"format":2}', /format 2/],
    ["{", /damaged/],
    ['{"format":1}', /damaged/],
  ])("refuses %s, and leaves it", async (stored, message) => {
    const path = join(tempDir(), "lease");
    writeFileSync(path, stored);
    await expect(fileLease(path).claim(0, "m")).rejects.toThrow(message);
    expect(readFileSync(path, "utf8")).toBe(stored);
  });
});

describe("fileJournal", () => {
  contract.journalContract(async () => {
    const dir = join(tempDir(), "new", "journal");
    return () => fileJournal(dir);
  });

  test("can be read beside its writer", async () => {
    const dir = join(tempDir(), "journal");
    await contract.expectReadable(fileJournal(dir), () => readFileJournal(dir));
  });

  const entries = ["first", "second", "last"].map(bytes);
  const whole = encodeFile({ term: 1, snapshot: bytes("snapshot"), entries });
  const lastAt = whole.indexOf("second") + "second".length;
  const zeros = Buffer.alloc(64);

  test("a last record that is cut or zeroed at any byte is dropped", () => {
    for (let at = lastAt; at < whole.length; at++) {
      const cut = whole.subarray(0, at);
      const holed = Buffer.from(whole).fill(0, lastAt, at + 1);
      for (const file of [cut, Buffer.concat([cut, zeros]), holed]) {
        expect(decodeFile(file, "j").entries.map(text)).toEqual(["first", "second"]);
      }
    }
  });

  test("a flipped bit anywhere before the last record is reported", () => {
    for (let bit = 0; bit < lastAt * 8; bit++) {
      const file = Buffer.concat([whole, zeros]);
      file[bit >> 3] ^= 1 << (bit & 7);
      expect(() => decodeFile(file, "j"), `bit ${bit}`).toThrow(StorageUnreadable);
    }
  });

  test("a damaged snapshot is not taken for a torn record", () => {
    const file = encodeFile({ term: 1, snapshot: bytes("snapshot"), entries: [] });
    expect(() => decodeFile(file.subarray(0, -1), "j")).toThrow(/snapshot fails/);
  });

  test("writing goes on after a torn record, and a crashed compaction is cleared away", async () => {
    const dir = tempDir();
    writeFileSync(join(dir, "journal.4"), whole.subarray(0, -1));
    writeFileSync(join(dir, "journal.4.draft"), "half");
    await (await open(fileJournal(dir), 1)).writer.append(bytes("x"));
    expect((await contents(fileJournal(dir), 1)).entries).toEqual(["first", "second", "x"]);
    expect(readdirSync(dir)).toHaveLength(1);
  });

  test.each([
    [whole.indexOf("second"), `is damaged at byte ${whole.indexOf("first") + 5}`],
    [8, "has format 2"],
  ])("a change at byte %i is refused with its place, and left alone", async (at, message) => {
    const dir = tempDir();
    const file = Buffer.from(whole).fill(2, at, at + 1);
    const path = join(dir, "journal.4");
    writeFileSync(path, file);
    await expect(fileJournal(dir).open(1)).rejects.toThrow(`${path} ${message}`);
    expect(readdirSync(dir)).toEqual(["journal.4"]);
    expect(readFileSync(path)).toEqual(file);
  });
});

describeAsRoot("fileJournal on a full disk", "it mounts a small tmpfs", () => {
  test("stores nothing, and carries on when there is room", async () => {
    const dir = tempDir();
    execFileSync("mount", ["-t", "tmpfs", "-o", "size=2m", "tmpfs", dir]);
    onTestFinished(() => void execFileSync("umount", ["--lazy", dir]));
    const journal = fileJournal(join(dir, "journal"));
    const fill = () => expect(() => writeFileSync(join(dir, "x"), pattern(2 << 20))).toThrow();
    const { writer } = await open(journal, 1);
    await writer.append(bytes("before"));
    fill();
    await expect(writer.compact(bytes("snapshot"))).rejects.toThrow(StorageFull);
    await expect(writer.append(pattern(1 << 20))).rejects.toThrow(StorageFull);
    rmSync(join(dir, "x"));
    expect(await writer.append(bytes("after"))).toBe("stored");
    fill();
    await expect(journal.open(2)).rejects.toThrow(StorageFull);
    rmSync(join(dir, "x"));
    expect(await contents(journal, 2)).toEqual({ snapshot: null, entries: ["before", "after"] });
  });
});
